"""The programs in examples/, which docs/guide.md links to, on real servers."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError

import psycopg
import pytest

from servers import DIRECT, ROOT, Port, wait_until

EXAMPLES, APPS = Path(__file__).parents[1] / "examples", Path(__file__).parent / "apps"


@pytest.fixture
def replica(spawn, path, tmp_path):
    """Runs a shell command beside a sidecar, and gives its process and the path of its log."""
    paths = os.pathsep.join([str(EXAMPLES), str(APPS), os.environ.get("PYTHONPATH", "")])
    shared = {"PYTHONPATH": paths, "PATH": path}

    def start(sidecar, name, command, env):
        env = env | shared | {"SIDELOCK_ADDR": sidecar.address}
        with open(tmp_path / name, "w") as log:
            process = spawn(["sh", "-c", command], env, cwd=tmp_path, stdout=log, stderr=log)
        return process, tmp_path / name

    return start


@pytest.fixture
def postgres(spawn, tmp_path, monkeypatch):
    """The variables that reach a new server, which has the table."""
    port, data = Port(), tmp_path / "postgres"
    # PostgreSQL does not run as root, and no other account may be able to read its installation.
    user = ["unshare", "--map-user=nobody"] if os.geteuid() == 0 else []
    subprocess.run([*user, "initdb", "--no-sync", "-A", "trust", "-U", "app", data], check=True)
    flags = ["-F", "-D", data, "-h", "127.0.0.1", "-p", str(port.number), "-k", ""]
    server = spawn([*user, "postgres", *flags], {})
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(port.number), "PGUSER": "app"}
    env |= {"PGDATABASE": "postgres", "PGSSLMODE": "disable", "PGGSSENCMODE": "disable"}
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)

    def has_the_table():
        try:
            with psycopg.connect() as db:
                return db.execute((EXAMPLES / "accounts.sql").read_text())
        except psycopg.OperationalError:
            assert server.poll() is None

    wait_until(has_the_table, "PostgreSQL")
    yield env
    # Its children have process groups of their own, and it has shared memory to give back.
    server.send_signal(signal.SIGQUIT)
    server.wait()


def test_deposits_add_up_and_postgres_refuses_a_former_holder(
    replica, new_sidecar, postgres, tmp_path
):
    ports, sidecar = [Port(), Port()], new_sidecar()
    for port, own in zip(ports, [sidecar, new_sidecar()], strict=True):
        replica(own, f"web{port.number}", f"uvicorn accounts:app --port {port.number}", postgres)
    for port in ports:
        port.wait_until_listening()

    def deposit(amount):
        url = f"http://{ports[amount % 2].address}/accounts/7/deposits?amount={amount}"
        try:
            return DIRECT.open(url, b"", timeout=60).status
        except HTTPError as refusal:
            return refusal.status

    def start_and_stall(amount):
        (tmp_path / f"stall-{amount}").touch()
        request = pool.submit(deposit, amount)
        wait_until((tmp_path / f"asked-{amount}").exists, "the request to read its balance")
        return request

    def resume(request, amount):
        (tmp_path / f"stall-{amount}").unlink()
        return request.result()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(deposit, range(1, 21))) == {204}

        # The former holder writes between its successor's read and write.
        former = start_and_stall(1000)
        sidecar.etcd.delete(*sidecar.tickets("account/7"))
        successor = start_and_stall(101)
        assert (resume(former, 1000), resume(successor, 101)) == (503, 204)

        # Without a successor, the write counts, and the caller must not be told to repeat it.
        alone = start_and_stall(50)
        sidecar.etcd.delete(*sidecar.tickets("account/7"))
        assert resume(alone, 50) == 204

    with psycopg.connect() as db:
        assert db.execute("SELECT balance FROM accounts").fetchall() == [(210 + 101 + 50,)]


def test_a_celery_task_never_overlaps_and_one_beat_runs(replica, new_sidecar, broker, tmp_path):
    page = (ROOT / "docs/guide.md").read_text()
    [beat] = re.findall(r"^exec sidelock elect .* celery .*", page, re.MULTILINE)
    worker = "celery --app sync worker --concurrency 2 --without-mingle --loglevel info"
    env, sidecar, saved = {"CELERY_BROKER_URL": broker}, new_sidecar(), tmp_path / "saved"
    saved.touch()
    _, worker_log = replica(new_sidecar(), "worker", worker, env)
    first, first_log = replica(sidecar, "beat0", f"{beat} --loglevel info", env)
    wait_until(lambda: "Sending due task" in first_log.read_text(), "a beat", limit=120)
    _, second_log = replica(sidecar, "beat1", f"{beat} --loglevel info", env)

    wait_until(lambda: "waiting" in second_log.read_text(), "the standby")
    wait_until(lambda: worker_log.read_text().count("'synced'") >= 2, "two runs", limit=120)
    assert "beat: Starting" not in second_log.read_text()
    first.terminate()
    wait_until(lambda: "Sending due task" in second_log.read_text(), "the next beat", limit=120)

    assert first.wait(30) is not None
    assert "'skipped'" in worker_log.read_text()
    pages = [tuple(map(int, line.split())) for line in saved.read_text().splitlines()]
    assert pages == sorted(pages) and len(pages) >= 8

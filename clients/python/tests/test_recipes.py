"""The programs in examples/, which docs/guide.md links to, on real servers."""

import os
import re
from pathlib import Path

import pytest

from servers import ROOT, wait_until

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

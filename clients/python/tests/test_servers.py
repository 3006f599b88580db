"""Real servers keep an unprotected counter exact through two sidecars, and leave no key."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from celery import Celery

from servers import DIRECT, Port, wait_until

APPS = Path(__file__).parent / "apps"
COUNT = 100
GUNICORN = "gunicorn counter:wsgi --workers=2 --timeout=120 --bind=127.0.0.1:{port}"
UVICORN = "uvicorn counter:asgi --lifespan=off --no-access-log --port={port}"


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


@pytest.fixture
def counter(tmp_path):
    (tmp_path / "counter").write_text("0")
    return tmp_path / "counter"


@pytest.fixture
def serve(spawn, new_sidecar, counter):
    """Starts a Python module with a sidecar of its own."""

    def serve(command, **env):
        sidecar = new_sidecar()
        env |= {"SIDELOCK_ADDR": sidecar.address, "COUNTER": str(counter)}
        spawn([sys.executable, "-m", *command.split()], env, cwd=APPS)
        return sidecar

    return serve


@pytest.mark.parametrize(
    "command",
    [
        slow(GUNICORN, id="sync"),
        slow(f"{GUNICORN} --threads=4", id="threads"),
        slow(f"{GUNICORN} --worker-class=gevent", id="gevent"),
        slow(f"{GUNICORN} --preload", id="preload"),
        pytest.param(f"{GUNICORN} --worker-class=gevent --preload", id="gevent-preload"),
        pytest.param(UVICORN, id="uvicorn"),
    ],
)
def test_a_web_server(serve, counter, command):
    ports = Port(), Port()
    sidecar, _ = (serve(command.format(port=port.number)) for port in ports)
    for port in ports:
        port.wait_until_listening()

    def add(number):
        DIRECT.open(f"http://{ports[number % 2].address}/", timeout=120).close()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(add, range(COUNT)))

    assert counter.read_text() == str(COUNT)
    wait_until(sidecar.is_empty, "no ticket to be left")


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["prefork", "gevent"])
def test_celery_with_tasks_that_overrun_their_time_limit(serve, broker, counter, pool):
    overruns = counter.with_name("overruns")
    overruns.touch()
    worker = f"celery --app tasks worker --pool {pool} --concurrency 3 --without-mingle --queues"
    sidecar, _ = (serve(f"{worker} q{n}", BROKER=broker, POOL=pool) for n in range(2))

    with Celery(broker=broker) as app:
        for number in range(COUNT):
            app.send_task("add", queue=f"q{number % 2}")
            if number % 10 < 2:
                app.send_task("overrun", [number // 10 % 2 * 0.2], queue=f"q{number % 2}")

    wait_until(lambda: len(overruns.read_text()) == COUNT // 5, "the overruns", limit=120)
    wait_until(lambda: counter.read_text() == str(COUNT), "an exact count")
    wait_until(sidecar.is_empty, "no ticket to be left")

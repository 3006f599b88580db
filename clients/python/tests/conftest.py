import os
import signal
import subprocess
import sys
import textwrap
import uuid
from contextlib import suppress

import pytest

from servers import CLEAN_ENV, Etcd, Port, Sidecar, setting, wait_until

PRELUDE = "import asyncio, os, signal, sys, threading, time, sidelock, sidelock.aio\n"


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    etcd = Etcd(tmp_path_factory.mktemp("etcd"))
    try:
        wait_until(etcd.is_ready, "etcd")
        yield etcd
    finally:
        etcd.kill()


@pytest.fixture
def new_sidecar(etcd, tmp_path):
    prefix, sidecars = f"{uuid.uuid4().hex[:8]}/", []

    def start():
        port = Port()
        sidecars.append(Sidecar(etcd, prefix, port.address, tmp_path / f"sidecar{len(sidecars)}"))
        sidecars[-1].port = port
        return sidecars[-1].start()

    yield start
    for sidecar in sidecars:
        sidecar.kill()


@pytest.fixture
def sidecar(new_sidecar):
    return new_sidecar()


@pytest.fixture
def spawn():
    """Starts a process group, which ends with the test."""
    started = []

    def start(command, env, **options):
        env = CLEAN_ENV | env
        started.append(subprocess.Popen(command, env=env, start_new_session=True, **options))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def dev_port(spawn):
    port = Port()
    spawn([setting("SIDELOCK"), "serve", "--dev", "--listen", port.address], {})
    port.wait_until_listening()
    return port


@pytest.fixture
def dev_address(dev_port):
    return dev_port.address


@pytest.fixture
def path(tmp_path):
    """A PATH for the commands of the manual: the binary as `sidelock`, and this Python's tools."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sidelock").symlink_to(setting("SIDELOCK"))
    return f"{tmp_path / 'bin'}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"


@pytest.fixture
def broker(spawn):
    port = Port()
    spawn(["redis-server", "--port", str(port.number), "--bind", "127.0.0.1", "--save", ""], {})
    port.wait_until_listening()
    return f"redis://{port.address}"


@pytest.fixture
def run(spawn, tmp_path):
    """Runs a program that must succeed, and gives the words that it printed."""

    def run(address, program, limit=120):
        with open(tmp_path / "output", "w+") as output:
            command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(program)]
            assert spawn(command, {"SIDELOCK_ADDR": address}, stdout=output).wait(limit) == 0
            output.seek(0)
            return output.read().split()

    return run

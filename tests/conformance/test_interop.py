"""Callers that use none of the clients."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle

import pytest

from driver import CLIENTS, JAVA, command_of, installed
from servers import PATIENCE, ROOT

pytestmark = pytest.mark.xdist_group("tools")

ROUNDS = 25


@contextmanager
def through_client(app):
    holder = app.hold("counter")
    yield holder.token
    holder.unlock()


@contextmanager
def straight_on_etcd(app):
    holder = app.lock("counter")
    holder.expect("granted")
    yield None
    holder.unlock()


@contextmanager
def through_curl(sidecar):
    def post(path, request):
        command = ["curl", "-fsS", "--noproxy", "*", "-d", json.dumps(request)]
        reply = subprocess.check_output(
            [*command, f"{sidecar.address}/v1/{path}"], timeout=PATIENCE
        )
        return json.loads(reply)

    grant = post("lock", {"name": "counter"})["grant"]
    yield int(grant["fencingToken"])
    assert post("unlock", {"handle": grant["handle"]})["wasHeld"]


@pytest.mark.needs("go", "java")
def test_every_client_curl_and_etcds_own_locks_keep_a_counter_exact(
    etcd, new_sidecar, new_driver, port, spare_port, tmp_path
):
    sidecars = [new_sidecar(each.address).start() for each in (port, spare_port)]
    prefix = sidecars[0].prefix
    mutex = [installed("go/bin/mutex"), etcd.url, f"{prefix}counter"]
    jars = f"{installed('java')}:{installed('java/jetcd/*')}"
    jetcd = [*JAVA, "-cp", jars, "Jetcd", etcd.url, prefix, "counter"]
    contenders = [
        *(
            partial(through_client, new_driver(command_of(client), sidecar.address))
            for client, sidecar in zip(CLIENTS, cycle(sidecars))
        ),
        *(partial(through_curl, sidecar) for sidecar in sidecars),
        *(partial(straight_on_etcd, new_driver(command)) for command in (mutex, jetcd)),
    ]
    counter, tokens = tmp_path / "counter", []
    counter.write_text("0")
    # Without a first turn each, the quick ones would be done before a JVM has started.
    for locked in contenders:
        with locked():
            pass

    def add(locked):
        for _ in range(ROUNDS):
            with locked() as token:
                seen = int(counter.read_text())
                time.sleep(0.01)  # Long enough for an overlap to lose an update.
                counter.write_text(str(seen + 1))
                tokens.extend([token] if token else [])

    with ThreadPoolExecutor(len(contenders)) as threads:
        list(threads.map(add, contenders))

    assert int(counter.read_text()) == ROUNDS * len(contenders)
    assert tokens == sorted(set(tokens))
    assert sidecars[0].tickets("counter") == {}


def test_plain_generated_python_stubs_take_renew_and_release_a_lock(sidecar, tmp_path, monkeypatch):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}/proto"]
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    subprocess.run([*protoc, *outputs, "sidelock/v1/lock.proto"], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    import grpc
    from sidelock.v1 import lock_pb2, lock_pb2_grpc

    with grpc.insecure_channel(sidecar.address) as channel:
        locks = lock_pb2_grpc.LockServiceStub(channel)

        grant = locks.Lock(lock_pb2.LockRequest(name="a"), PATIENCE).grant
        assert len(sidecar.tickets("a")) == 1

        renewed = locks.KeepAlive(lock_pb2.KeepAliveRequest(handle=grant.handle), PATIENCE).grant
        assert renewed.fencing_token == grant.fencing_token
        assert renewed.expire_time.ToNanoseconds() > grant.expire_time.ToNanoseconds()

        assert locks.Unlock(lock_pb2.UnlockRequest(handle=grant.handle), PATIENCE).was_held
        assert sidecar.tickets("a") == {}

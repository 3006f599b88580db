"""The client's own rules. Those with `client` hold for the fake and the real sidecar alike."""

import asyncio
import contextlib
import functools
import gc
import os
import pickle
import socket
import threading
import time
from datetime import timedelta
from urllib.parse import quote

import pytest

import sidelock
import sidelock.aio
from sidelock.testing import FakeSidecar

from relay import Relay
from servers import Port, wait_until


@pytest.fixture(params=["fake", "real"])
def address(request):
    if request.param == "real":
        yield request.getfixturevalue("dev_address")
    else:
        with FakeSidecar() as fake:
            yield fake.address


@pytest.fixture
def client(address):
    with sidelock.Client(address) as client:
        client.check("started", 1000)
        yield client


def is_taken(client, name="x", **options):
    try:
        with client.lock(name, wait=0, **options):
            return False
    except sidelock.BusyError:
        return True


def test_a_decorated_function_runs_locked_whether_plain_or_async(client, address):
    async def probe():
        await asyncio.sleep(0)
        return is_taken(client)

    assert client.lock("x")(lambda: is_taken(client))()
    assert asyncio.run(client.lock("x")(probe)())
    assert asyncio.run(sidelock.aio.Client(address).lock("x")(probe)())
    assert not is_taken(client)


def test_a_second_call_of_a_decorated_function_is_no_retry_of_the_first(client):
    work = client.lock("x", wait=0)(lambda inner: inner())

    with pytest.raises(sidelock.BusyError):
        work(lambda: work(pytest.fail))


def test_a_body_that_would_run_after_the_call_is_a_type_error(client):
    def generator():
        yield

    async def async_generator():
        yield

    async def coroutine():
        pass

    for function in (generator, async_generator):
        for each in (client, sidelock.aio.Client()):
            with pytest.raises(TypeError, match="unlocked"):
                each.lock("x")(function)
    hidden = functools.wraps(generator)(lambda: generator())
    for function in (hidden, contextlib.contextmanager(generator), lambda: coroutine()):
        with pytest.raises(TypeError, match="unlocked"):
            client.lock("x")(function)()


def test_modes_names_and_reentry(client):
    with client.lock("x", mode="semaphore", limit=2, extra_names=["y"]):
        assert not is_taken(client, mode="semaphore", limit=2)
        assert is_taken(client, mode="shared") and is_taken(client, "y")
    with client.lock("x", reentry_key="k") as outer:
        with client.lock("x", reentry_key="k") as inner:
            assert inner.fencing_token == outer.fencing_token
        assert client.check("x", outer.fencing_token)
    assert not client.check("x", outer.fencing_token)


def test_a_token_needs_a_wide_column_and_fits_a_double(client):
    with client.lock("x") as hold:
        assert 2**50 < hold.fencing_token < 2**53


def test_a_hold_keeps_its_token_through_a_new_ttl(client):
    with client.lock("x") as hold:
        hold.extend(timedelta(minutes=1))
        assert client.check("x", hold.fencing_token)
    with pytest.raises(sidelock.LostError):
        hold.extend(60)


def test_a_leader_is_seen(client):
    states = client.observe("e")
    assert next(states).state == "vacant"
    with client.campaign("e", "one") as lead:
        assert next(states).leader.value == b"one"
        lead.proclaim("two")
        assert next(states).leader == client.leader("e")
    assert next(states).state == "vacant"


def test_a_callback_that_throws_while_queued_leaves_nothing(client):
    def refuse(queued):
        raise KeyError(queued.name, queued.ahead, queued.holder_note)

    with client.lock("x", note="first"):
        with pytest.raises(KeyError) as error, client.lock("x", ttl=600, on_queued=refuse):
            pytest.fail("granted")
        assert error.value.args == ("x", 1, "first")
    with client.lock("x", wait=20):
        pass


def test_a_loss_sets_the_event_and_its_error_survives_pickling(client):
    with pytest.raises(sidelock.LostError) as loss, client.lock("x", max_hold=1) as hold:
        assert hold.lost.wait(30)
    assert pickle.loads(pickle.dumps(loss.value)).cause in ("max_hold", "expired")


def test_a_hold_lasts_while_the_app_has_it_and_no_longer(client):
    hold = client.lock("x", ttl=600).__enter__()
    gc.collect()
    assert is_taken(client)
    del hold
    wait_until(lambda: not is_taken(client), "the release")


def test_looking_at_a_block_does_not_end_it(client):
    block = client.lock("x")
    with block as hold:
        assert hasattr(block, "__exit__") and is_taken(client)
        hold.check()


def test_a_waiter_whose_event_loop_is_closed_keeps_nothing(client, address):
    loop = asyncio.new_event_loop()
    with client.lock("x"):
        queued = loop.create_future()
        block = sidelock.aio.Client(address).lock("x", ttl=600, on_queued=queued.set_result)
        task = loop.create_task(block.__aenter__())
        loop.run_until_complete(queued)
        loop.close()
    with client.lock("x", wait=20):
        assert not task.done()


def test_a_request_larger_than_every_window_is_refused_and_the_connection_lives(dev_address):
    client = sidelock.Client(dev_address)
    with client.lock("x", release_on_disconnect=True):
        for size in (20_000, 3_000_000):
            with pytest.raises(sidelock.SidelockError, match="note|larger"):
                is_taken(client, "y", note="n" * size)


def test_the_owner_is_sent_escaped_and_clipped(sidecar):
    with contextlib.closing(Relay(Port(), sidecar.port)) as relay:
        client = sidelock.Client(relay.address)
        is_taken(client)
        is_taken(client, owner="a\n" + "€" * 100)
        assert f"pid%20{os.getpid()}/{quote(threading.current_thread().name)}:".encode() in (
            relay.requests
        )
        assert b"a%0A" + b"%E2%82%AC" * 84 + b"\0" in relay.requests


@pytest.mark.parametrize("wait", [0, None])
def test_patience_bounds_a_call_without_quorum(sidecar, wait):
    client = sidelock.Client(sidecar.address, patience=1)
    with sidecar.etcd.frozen():
        started = time.monotonic()
        with pytest.raises(sidelock.UnavailableError), client.lock("x", wait=wait):
            pytest.fail("granted")
        assert 1 <= time.monotonic() - started < 5  # The sidecar itself says so after 5 s.


def test_patience_bounds_a_wait_on_a_frozen_sidecar(sidecar):
    client = sidelock.Client(sidecar.address, patience=2)
    with sidecar.taken("x"), contextlib.ExitStack() as stack:
        block = client.lock("x", on_queued=lambda _: stack.enter_context(sidecar.frozen()))
        with pytest.raises(sidelock.UnavailableError, match="does not answer"), block:
            pytest.fail("granted")


def test_an_error_names_a_peer_that_is_no_sidecar():
    def answer():
        with contextlib.suppress(OSError):
            while True:
                peers.append(server.accept()[0])
                peers[-1].sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        peers = []
        threading.Thread(target=answer, daemon=True).start()
        client = sidelock.Client(f"127.0.0.1:{server.getsockname()[1]}", patience=2)
        with pytest.raises(sidelock.UnavailableError, match="does not speak HTTP/2"):
            client.leader("x")
        server.shutdown(socket.SHUT_RDWR)

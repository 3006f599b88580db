"""The client's own rules. Those with `client` hold for the fake and the real sidecar alike."""

import asyncio
import contextlib
import functools
import gc
import pickle
import time
from datetime import timedelta

import pytest

import sidelock
import sidelock.aio
from sidelock.testing import FakeSidecar

from servers import wait_until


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


def test_an_owner_that_is_too_long_or_no_valid_text_is_mended(client):
    rival = client.lock("x", wait=0)(pytest.fail)
    with pytest.raises(sidelock.BusyError, match='owner "[?]€{85}"'):
        client.lock("x", owner="\ud800" + "€" * 100)(rival)()


@pytest.mark.parametrize(
    "options",
    [
        {"ttl": "10"},
        {"wait": True},
        {"wait": float("nan")},
        {"wait": 1e30},
        {"mode": 2},
        {"limit": -1},
        {"extra_names": b"ab"},
        {"extra_names": [1]},
        {"owner": 7},
        {"on_lost": "log"},
        {"on_queued": asyncio.sleep},
        {"tll": 10},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_wrong_option_fails_in_the_caller(options):
    with FakeSidecar() as fake, pytest.raises((TypeError, ValueError)):
        fake.client().lock("x", **options)(pytest.fail)()


def test_a_wrong_argument_fails_in_the_caller():
    with FakeSidecar() as fake:
        client = fake.client()
        for call in (
            lambda: sidelock.Client(7420),
            lambda: client.lock(None),
            lambda: client.campaign("e", None),
            lambda: client.check("x", "7"),
            lambda: client.leader(b"e"),
            lambda: next(client.observe(7)),
            lambda: fake.busy(7),
            lambda: fake.advance("1s"),
        ):
            with pytest.raises(TypeError, match="must be"):
                call()


def test_the_fake_advances_by_seconds_or_a_timedelta_and_never_back():
    with FakeSidecar() as fake:
        client = fake.client()
        assert not is_taken(client, min_hold=timedelta(hours=1))
        fake.advance(timedelta(minutes=59))
        assert is_taken(client)
        fake.advance(60)
        assert not is_taken(client)
        with pytest.raises(ValueError, match="back"):
            fake.advance(-1)


def test_a_hold_lasts_through_the_fakes_outage_and_a_failed_unlock_leaves_it_for_its_ttl():
    with FakeSidecar() as fake:
        with fake.client().lock("x", ttl=600) as hold:
            fake.unavailable()
            hold.check()
        assert fake.is_held("x")
        fake.advance(600)
        assert not fake.is_held("x")


def test_closing_a_client_leaves_another_of_the_same_sidecar_alone(client, address):
    other = sidelock.Client(address)
    with client.lock("kept", release_on_disconnect=True) as kept:
        with pytest.raises(sidelock.LostError), other.lock("x", release_on_disconnect=True):
            other.close()

        wait_until(lambda: not is_taken(client), "the closed client's hold to end")
        assert client.check("kept", kept.fencing_token)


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

"""How long a call goes on through an outage. The default would be 30 s, or 5 s with a wait."""

import time
from contextlib import contextmanager

import pytest

PATIENCE = 1000


@pytest.fixture
def connected(app, sidecar):
    app.hold("warm-up", patience=PATIENCE, wait=60_000).unlock()


@contextmanager
def in_about_the_patience():
    started = time.monotonic()
    yield
    assert 0.9 <= time.monotonic() - started < 4.5


def every_kind_of_call_is_unavailable(app):
    with in_about_the_patience():
        calls = [
            app.lock("a", patience=PATIENCE),
            app.lock("b", wait=0, patience=PATIENCE),
            app.start("campaign", "e", value="v", patience=PATIENCE),
            app.start("leader", "e", patience=PATIENCE),
            app.start("check_token", "a", token=1000, patience=PATIENCE),
        ]
        time.sleep(0.5)
        assert all(call.is_silent() for call in calls)
        for call in calls:
            call.expect("unavailable")


def test_patience_bounds_calls_to_a_sidecar_that_is_gone(app, sidecar, connected):
    sidecar.kill()

    every_kind_of_call_is_unavailable(app)


def test_patience_bounds_calls_while_etcd_is_out_of_reach(app, sidecar, connected):
    with sidecar.etcd.frozen():
        every_kind_of_call_is_unavailable(app)


def test_a_queued_call_outlasts_its_patience_until_the_sidecar_freezes(app, sidecar, connected):
    holder = app.hold("kept", ttl=120_000, release_on_disconnect=True, patience=PATIENCE)
    with sidecar.taken("a"):
        waiter = app.lock("a", patience=PATIENCE, on_queued=True)
        waiter.expect("queued")
        time.sleep(1.5)
        assert waiter.is_silent()

        with sidecar.frozen():
            waiter.expect("unavailable", limit=10)

        sidecar.wait_for_tickets("a", 1)
    # Finding that out did not break the connection.
    holder.unlock()


def test_patience_bounds_an_unlock(app, sidecar, connected):
    holder = app.hold("a", ttl=120_000, patience=PATIENCE)

    with sidecar.frozen(), in_about_the_patience():
        assert holder.send("unlock").next()[0] in ("ok", "unavailable")

"""What a client does when the sidecar, the connection or the app itself fails."""

import time
from contextlib import ExitStack

import pytest

from driver import CLIENTS, command_of

# These wait longest, so they run beside each client's other tests.
pytestmark = pytest.mark.xdist_group("faults")

# A hold with this ttl does not run out during a test.
LONG = 120_000


def test_a_call_waits_for_a_sidecar_that_is_still_starting(app, new_sidecar, port):
    waiter = app.lock("a")
    time.sleep(1)  # Time to fail a few attempts.
    assert waiter.is_silent()

    new_sidecar(port.address).start()

    waiter.granted().unlock()


def test_no_sidecar_is_unavailable_and_not_before_the_wait_ends(app, sidecar):
    app.hold("a").unlock()
    sidecar.kill()
    started = time.monotonic()

    app.lock("a", wait=1000).expect("unavailable", limit=20)

    assert time.monotonic() - started >= 1


def test_a_call_outlasts_an_outage_of_etcd(app, sidecar):
    with sidecar.etcd.frozen():
        waiter = app.lock("a", wait=60_000)
        time.sleep(5.5)  # The sidecar answers STORE_UNAVAILABLE after 5 s.
        assert waiter.is_silent()

    waiter.granted().unlock()


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_hold_survives_a_restart_of_the_sidecar(app, new_sidecar, port, stop):
    sidecar = new_sidecar(port.address).start("--drain-timeout=100ms")
    holder = app.hold("a", ttl=8000)

    getattr(sidecar, stop)()
    sidecar.start()

    app.lock("a", wait=8500).expect("busy")
    holder.send("check").expect("ok")
    holder.unlock()
    assert sidecar.tickets("a") == {}


def test_a_waiter_keeps_its_place_through_a_restart(app, sidecar):
    with sidecar.taken("a"):
        waiter = app.lock("a")
        sidecar.wait_for_tickets("a", 2)
        _, token = sidecar.tokens("a")
        sidecar.kill()
        sidecar.start()

    assert waiter.granted().token == token
    waiter.unlock()


def test_a_retry_asks_for_what_is_left_of_the_wait(app, sidecar, warm_relay):
    with sidecar.taken("a"):
        started = time.monotonic()
        waiter = app.lock("a", wait=3000, addr=warm_relay.address)
        entry = warm_relay.entry("a")
        entry.wait_for("queued")
        time.sleep(0.5)

        warm_relay.cut()

        waiter.expect("busy")
        assert time.monotonic() - started >= 3
    first, *_, retry = (it.lock.wait.ToMilliseconds() for it in entry.sent("lock"))
    assert retry <= first - 500


def test_a_retry_takes_over_a_grant_whose_reply_was_lost(app, sidecar, warm_relay):
    with warm_relay.stalled():
        waiter = app.lock("a", ttl=LONG, addr=warm_relay.address)
        token = warm_relay.entry("a").wait_for("granted").grant.fencing_token
        warm_relay.cut()

    assert waiter.granted().token == token
    waiter.unlock()


def test_a_removed_key_is_a_loss(stage):
    holder = stage.hold("a", ttl=LONG)

    stage.remove_key("a")

    assert holder.expect("lost") == "key_removed"
    holder.send("check").expect("was_lost")
    holder.send("unlock").expect("was_lost")


def test_a_frozen_sidecar_is_a_loss_before_the_successor_starts(
    app, sidecar, new_sidecar, spare_port
):
    other = new_sidecar(spare_port.address).start()
    holder = app.hold("a", ttl=2000)
    successor = app.lock("a", addr=other.address)
    sidecar.wait_for_tickets("a", 2)

    with sidecar.frozen():
        successor.granted()
        assert not holder.is_silent()

    holder.expect("lost")
    holder.send("unlock").expect("was_lost")
    successor.unlock()


def test_renewals_that_ran_out_in_a_buffer_do_not_revive_a_hold(app, sidecar, relay):
    holder = app.hold("a", ttl=1500, addr=relay.address)

    with ExitStack() as thaw_at_last:
        with app.frozen():
            holder.send("check")
            relay.wait_for_renewals(1)
            thaw_at_last.enter_context(sidecar.frozen())
            time.sleep(1.6)  # That renewal runs out, and nothing tells the app.

        assert sorted([holder.next()[0], holder.next()[0]]) == ["lost", "was_lost"]
    holder.send("unlock").expect("was_lost")


def test_a_grant_that_ran_out_during_a_pause_is_never_handed_out(app, sidecar):
    rival = f"{sidecar.prefix}a/rival"
    sidecar.etcd.put(rival)
    waiter = app.lock("a", max_hold=300)
    sidecar.wait_for_tickets("a", 2)

    with app.frozen():
        sidecar.etcd.delete(rival)
        sidecar.wait_for_tickets("a", 0)

    waiter.expect("was_lost")


def test_a_killed_app_frees_only_what_it_asked_to_release_on_disconnect(
    client, new_driver, sidecar
):
    doomed = new_driver(command_of(client), sidecar.address)
    doomed.hold("kept", ttl=LONG)
    doomed.hold("freed", ttl=LONG, release_on_disconnect=True)

    doomed.kill()

    sidecar.wait_for_tickets("freed", 0)
    assert len(sidecar.tickets("kept")) == 1


@pytest.mark.parametrize(
    "client",
    # A Rust guard keeps its connection open, so there is nothing to close.
    [pytest.param(c, marks=pytest.mark.xdist_group(c)) for c in CLIENTS if c != "rust"],
)
def test_closing_the_client_loses_its_holds_and_ends_its_waits(app, sidecar):
    address = f"http://{sidecar.address}/"  # Another spelling gets a client of its own.
    holder = app.hold("a", ttl=LONG, addr=address)
    waiter = app.lock("a", addr=address)
    sidecar.wait_for_tickets("a", 2)

    app.start("close", "", addr=address).expect("ok")

    holder.expect("lost")
    waiter.expect("unavailable", limit=10)
    holder.send("unlock").expect("was_lost")

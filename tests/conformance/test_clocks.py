"""A sidecar whose wall clock is not the app's."""

import time

from servers import wait_until

SKEWS = [-60, -8, 8, 60]
TTL = 1500


def test_a_lock_is_granted_at_once_or_after_a_wait_whatever_the_skew(app, sidecar, relay):
    for relay.skew in SKEWS:
        first = app.hold("a", ttl=4000, addr=relay.address)
        second = app.lock("a", ttl=4000, addr=relay.address, on_queued=True)
        second.expect("queued")
        first.unlock()

        second.granted().send("check").expect("ok")
        second.unlock()


def test_a_hold_outlives_its_ttl_on_a_skewed_clock_that_also_steps(app, sidecar, relay):
    relay.skew = -60
    holder = app.hold("a", ttl=TTL, addr=relay.address)

    for relay.skew in (-60, 8, -8):
        time.sleep(TTL / 1000)
        holder.send("check").expect("ok")

    holder.unlock()


def test_a_clock_that_is_ahead_does_not_stretch_a_delayed_renewal(app, sidecar, relay):
    relay.skew = 60
    holder = app.hold("a", ttl=TTL, addr=relay.address)

    with relay.stalled():
        relay.wait_for_grants(1)
        sidecar.kill()
        killed = time.monotonic()
        time.sleep(0.7)

    # Counted from its arrival, that renewal would still have half a second left.
    time.sleep(max(0, killed + TTL / 1000 + 0.05 - time.monotonic()))
    holder.send("check")
    assert sorted([holder.next()[0], holder.next()[0]]) == ["lost", "was_lost"]


def test_a_clock_that_is_ahead_does_not_revive_a_first_grant(app, sidecar, relay):
    relay.skew = 60
    app.hold("warm-up", addr=relay.address).unlock()

    with relay.stalled():
        seen = relay.grants
        waiter = app.lock("a", max_hold=500, addr=relay.address)
        wait_until(lambda: relay.grants > seen, "the grant")
        sidecar.wait_for_tickets("a", 0)

    waiter.expect("was_lost")

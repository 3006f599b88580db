"""A validity counts from when the client spoke, however late it arrives."""

import time

TTL = 1500


def test_a_delayed_renewal_is_not_stretched(app, sidecar, relay):
    holder = app.hold("a", ttl=TTL, addr=relay.address)

    with relay.stalled():
        relay.wait_for_renewals(1)
        sidecar.kill()
        killed = time.monotonic()
        time.sleep(0.7)

    # Counted from its arrival, that renewal would still have half a second left.
    time.sleep(max(0, killed + TTL / 1000 + 0.05 - time.monotonic()))
    holder.send("check")
    assert sorted([holder.next()[0], holder.next()[0]]) == ["lost", "was_lost"]


def test_a_grant_that_ran_out_on_its_way_is_never_handed_out(app, sidecar, warm_relay):
    with warm_relay.stalled():
        waiter = app.lock("a", max_hold=500, addr=warm_relay.address)
        warm_relay.entry("a").wait_for("lost")

    waiter.expect("was_lost")


def test_a_stale_grant_is_handed_out_once_it_is_renewed(app, sidecar, warm_relay):
    with warm_relay.stalled():
        waiter = app.lock("a", ttl=TTL, addr=warm_relay.address)
        entry = warm_relay.entry("a")
        entry.wait_for("valid", 3)

    waiter.granted().send("check").expect("ok")
    waiter.unlock()
    assert entry.actions() == ["lock", "release"]

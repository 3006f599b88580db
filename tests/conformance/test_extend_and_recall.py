"""New durations for a live hold, and an operator's request to give it up."""

import json

import pytest

from servers import DIRECT, PATIENCE, wait_until

# Nothing of this length runs out during a test.
LONG = 120_000


@pytest.fixture
def sidecar(new_sidecar, port):
    return new_sidecar(port.address).start("--allow-release")


def recall(sidecar, name):
    [token] = sidecar.tokens(name)
    request = json.dumps({"name": name, "fencingToken": token}).encode()
    DIRECT.open(f"http://{sidecar.address}/v1/recall", request, PATIENCE).close()


def test_a_longer_ttl_carries_a_hold_past_a_frozen_sidecar(app, sidecar):
    holder = app.hold("a", ttl=1500)

    holder.send("extend", f"ttl={LONG}").expect("ok")

    with sidecar.frozen():
        app.lock("b", patience=2000).expect("unavailable")
        holder.send("check").expect("ok")
    holder.unlock()


def test_a_min_hold_is_given_up_or_set_in_mid_hold(app, sidecar):
    for before, after in [(LONG, 0), (0, LONG)]:
        holder = app.hold("a", wait=0, min_hold=before)
        holder.send("extend", f"min_hold={after}").expect("ok")
        holder.unlock()

    app.lock("a", wait=0).expect("busy")


def test_a_bad_duration_costs_no_hold_and_a_good_one_revives_none(app, sidecar):
    holder = app.hold("a", ttl=LONG)
    assert "ttl" in holder.send("extend", "ttl=1").expect("refused")
    holder.send("check").expect("ok")

    sidecar.etcd.delete(*sidecar.tickets("a"))
    holder.expect("lost")

    holder.send("extend", f"ttl={LONG}").expect("was_lost")
    holder.send("unlock").expect("was_lost")


def test_a_grant_that_crosses_a_cancellation_starts_no_min_hold(app, sidecar, relay):
    app.hold("warm-up", addr=relay.address).unlock()
    with relay.stalled():
        relay.replies.clear()
        waiter = app.lock("a", ttl=LONG, min_hold=LONG, addr=relay.address, cancellable=True)
        wait_until(relay.handle, "the grant")

        waiter.send("cancel").expect("cancelled")

    sidecar.wait_for_tickets("a", 0)


def test_a_recalled_hold_keeps_its_name_until_the_work_has_stopped(app, sidecar):
    holder = app.hold("a", ttl=LONG, release_on_disconnect=True)

    recall(sidecar, "a")

    assert holder.expect("lost") == "recalled"
    app.lock("a", wait=300).expect("busy")
    holder.send("unlock").expect("was_lost")
    sidecar.wait_for_tickets("a", 0)


def test_a_grant_that_is_recalled_on_its_way_is_freed(app, sidecar, relay):
    app.start("leader", "warm-up", addr=relay.address).expect("vacant")
    with relay.stalled():
        relay.replies.clear()
        waiter = app.lock("a", ttl=LONG, addr=relay.address)
        wait_until(relay.handle, "the grant")
        ends = relay.ends
        recall(sidecar, "a")
        wait_until(lambda: relay.ends > ends, "the stream's end")

    # A grant that is recent enough is handed out without another question.
    if (answer := waiter.next()[0]) == "granted":
        waiter.expect("lost")
        answer = waiter.send("unlock").next()[0]
    assert answer == "was_lost"
    sidecar.wait_for_tickets("a", 0)

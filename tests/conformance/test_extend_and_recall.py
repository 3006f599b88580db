"""New durations for a live hold, and an operator's request to give it up."""

import json

import pytest

from servers import DIRECT, PATIENCE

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


def test_a_min_hold_is_given_up_or_set_in_mid_hold(stage):
    for before, after in [(LONG, 0), (0, LONG)]:
        holder = stage.hold("a", wait=0, min_hold=before)
        holder.send("extend", f"min_hold={after}").expect("ok")
        holder.unlock()

    stage.lock("a", wait=0).expect("busy")


def test_a_bad_duration_costs_no_hold_and_a_good_one_revives_none(stage):
    holder = stage.hold("a", ttl=LONG)
    assert "ttl" in holder.send("extend", "ttl=1").expect("refused")
    holder.send("check").expect("ok")

    stage.remove_key("a")
    holder.expect("lost")

    holder.send("extend", f"ttl={LONG}").expect("was_lost")
    holder.send("unlock").expect("was_lost")


def test_a_recalled_hold_keeps_its_name_until_the_work_has_stopped(app, sidecar):
    holder = app.hold("a", ttl=LONG, release_on_disconnect=True)

    recall(sidecar, "a")

    assert holder.expect("lost") == "recalled"
    app.lock("a", wait=300).expect("busy")
    holder.send("unlock").expect("was_lost")
    sidecar.wait_for_tickets("a", 0)


def test_a_grant_that_is_recalled_on_its_way_is_freed(app, sidecar, warm_relay):
    with warm_relay.stalled():
        waiter = app.lock("a", ttl=LONG, addr=warm_relay.address)
        entry = warm_relay.entry("a")
        entry.wait_for("granted")
        recall(sidecar, "a")
        entry.wait_for("lost")

    # A grant that is recent enough is handed out without another question.
    if (answer := waiter.next()[0]) == "granted":
        waiter.expect("lost")
        answer = waiter.send("unlock").next()[0]
    assert answer == "was_lost"
    sidecar.wait_for_tickets("a", 0)

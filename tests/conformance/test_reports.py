"""What a client tells the app about a queue, a loss and a token, and the sidecar about an owner."""

import pytest

from driver import CLIENTS


def test_only_a_call_that_waits_hears_that_it_is_queued_and_only_once(app, sidecar, relay):
    holder = app.hold("a", on_queued=True)
    waiter = app.lock("a", on_queued=True, addr=relay.address)
    assert waiter.expect("queued") == f"1 {sidecar.id}"

    relay.cut()
    relay.entry("a").wait_for("queued", 2)
    holder.unlock()

    waiter.granted().unlock()


def test_a_loss_by_the_clients_own_timer_is_expired(app, sidecar):
    holder = app.hold("a", ttl=1000)

    with sidecar.frozen():
        assert holder.expect("lost") == "expired"


@pytest.mark.parametrize(
    "client", [pytest.param(c, marks=pytest.mark.xdist_group(c)) for c in CLIENTS if c != "rust"]
)
def test_a_loss_by_closing_the_client_is_closed(app, sidecar):
    own_client = {"patience": 29_000}
    holder = app.hold("a", ttl=120_000, **own_client)

    app.start("close", "", **own_client).expect("ok")

    assert holder.expect("lost") == "closed"


def test_a_token_is_held_only_during_its_hold(stage):
    holder = stage.hold("a")
    stage.start("check_token", "a", token=holder.token).expect("held")
    stage.start("check_token", "b", token=holder.token).expect("not_held")

    holder.unlock()

    stage.start("check_token", "a", token=holder.token).expect("not_held")
    assert "name" in stage.start("check_token", "", token=holder.token).expect("refused")


def test_the_default_owner_names_the_process(app, relay):
    app.hold("a", addr=relay.address).unlock()
    app.start("campaign", "e", value="v", addr=relay.address).granted().unlock()

    process = f"pid {app.process.pid}/"
    assert [it.owner[: len(process)] for it in relay.sent("lock", "campaign")] == [process] * 2


def test_a_chosen_owner_is_cut_at_a_character(app, relay):
    marks = "job:7/a+b%(c)*~_.-é"
    for owner in (marks, "x" + "é" * 200):
        app.hold("a", owner=owner, addr=relay.address).unlock()

    assert [it.owner for it in relay.sent("lock")] == [marks, "x" + "é" * 127]

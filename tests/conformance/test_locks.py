"""Locks and their options, with nothing going wrong. Durations are milliseconds."""

import time

import pytest


def test_a_waiter_follows_the_holder_with_a_higher_token(app, sidecar):
    first = app.hold("a")
    second = app.lock("a")
    sidecar.wait_for_tickets("a", 2)
    assert second.is_silent()

    first.unlock()

    assert second.granted().token > first.token
    second.unlock()
    assert sidecar.tickets("a") == {}


def test_trying_once_is_busy_and_names_the_holder(app, sidecar):
    holder = app.hold("a", note="nightly-report")

    assert "nightly-report" in app.lock("a", wait=0).expect("busy")
    holder.unlock()


def test_a_bad_request_is_refused_with_its_field(app, sidecar):
    assert "ttl" in app.lock("a", ttl=1).expect("refused")
    assert "name" in app.lock("").expect("refused")
    assert "nonsense/" in app.lock("a", addr="nonsense/x:y").expect("refused")


def test_a_hold_is_renewed_past_its_ttl(app, sidecar):
    holder = app.hold("a", ttl=2000)

    app.lock("a", wait=3000).expect("busy")

    holder.send("check").expect("ok")
    holder.unlock()


@pytest.mark.parametrize("mode", [{"shared": True}, {"semaphore": 2}], ids=["shared", "semaphore"])
def test_a_mode_admits_its_own_kind_only(app, sidecar, mode):
    holders = [app.hold("a", **mode), app.hold("a", **mode)]

    app.lock("a", wait=0).expect("busy")
    app.lock("a", wait=0, semaphore=2).expect("busy")

    for holder in holders:
        holder.unlock()


def test_the_guard_names_the_etcd_key_of_every_name(app, sidecar):
    holder = app.hold("a", extra_names="b,c", guard=True)

    revision, *keys = holder.send("guard").expect("guard").split()

    assert len(keys) == 3
    tickets = sidecar.tickets("a") | sidecar.tickets("b") | sidecar.tickets("c")
    assert tickets == dict.fromkeys(keys, int(revision))
    holder.unlock()


def test_a_reentered_lock_is_freed_with_its_last_hold(app, sidecar):
    outer, inner = app.hold("a", reentry_key="job"), app.hold("a", reentry_key="job")
    assert inner.token == outer.token

    outer.unlock()
    app.lock("a", wait=0).expect("busy")
    inner.unlock()

    assert sidecar.tickets("a") == {}


def test_an_unfair_hold_excludes_others_and_has_a_token_of_its_own(app, sidecar):
    first = app.hold("a", unfair=True)
    assert sidecar.tokens("a") == [first.token - 1]
    app.lock("a", wait=0, unfair=True).expect("busy")

    first.unlock()

    second = app.hold("a", wait=0, unfair=True)
    assert second.token > first.token
    second.unlock()
    sidecar.wait_for_tickets("a", 0)


def test_max_hold_ends_in_a_loss(app, sidecar):
    holder = app.hold("a", ttl=60_000, max_hold=1500)

    holder.expect("lost")

    holder.send("unlock").expect("was_lost")


def test_min_hold_outlasts_the_unlock(app, sidecar):
    app.hold("a", min_hold=60_000).unlock()

    app.lock("a", wait=0).expect("busy")


def test_lock_delay_follows_a_loss_but_never_an_unlock(app, sidecar):
    app.hold("a", lock_delay=60_000, release_on_disconnect=True).unlock()
    holder = app.hold("a", wait=0, lock_delay=60_000, max_hold=1500)

    holder.expect("lost")

    app.lock("a", wait=1000).expect("busy")


def test_a_wait_runs_its_whole_length(app, sidecar):
    with sidecar.taken("a"):
        started = time.monotonic()
        app.lock("a", wait=700).expect("busy")
        assert time.monotonic() - started >= 0.7


def test_a_cancelled_wait_leaves_the_queue(app, sidecar):
    with sidecar.taken("a"):
        waiter = app.lock("a", cancellable=True)
        sidecar.wait_for_tickets("a", 2)

        waiter.send("cancel").expect("cancelled")

        sidecar.wait_for_tickets("a", 1)


def test_a_hold_never_prints_its_handle(app, relay):
    holder = app.hold("a", addr=relay.address)

    shown = holder.send("show").expect("shown")

    assert str(holder.token) in shown
    assert relay.handle().decode()[-16:] not in shown
    holder.unlock()

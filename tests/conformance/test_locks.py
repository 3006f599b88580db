"""Locks and their options, with nothing going wrong. Durations are milliseconds."""

import time

import pytest


def test_a_waiter_follows_the_holder_with_a_higher_token(stage):
    first = stage.hold("a")
    second = stage.queue("a")
    assert second.is_silent()

    first.unlock()

    assert second.granted().token > first.token
    second.unlock()
    assert not stage.is_held("a")


def test_trying_once_is_busy_and_names_the_holder(stage):
    holder = stage.hold("a", note="nightly-report")

    assert "nightly-report" in stage.lock("a", wait=0).expect("busy")
    holder.unlock()


def test_busy_names_the_lock_that_is_taken_and_keeps_none_of_the_others(stage):
    with stage.taken("savings"):
        assert "savings" in stage.lock("a", extra_names="savings", wait=0).expect("busy")

        stage.hold("a", wait=5000).unlock()


def test_no_shared_call_passes_an_exclusive_one_that_waits(stage):
    reader = stage.hold("a", shared=True)
    writer = stage.queue("a")

    stage.lock("a", shared=True, wait=0).expect("busy")

    reader.unlock()
    writer.granted().unlock()


def test_a_semaphore_passes_on_each_permit(stage):
    first, second = stage.hold("a", semaphore=2), stage.hold("a", semaphore=2)
    third = stage.queue("a", semaphore=2)

    second.unlock()

    third.granted().unlock()
    first.unlock()


def test_a_hold_is_renewed_past_its_ttl(stage):
    holder = stage.hold("a", ttl=2000)

    stage.advance(3000)

    stage.lock("a", wait=0).expect("busy")
    holder.send("check").expect("ok")
    holder.unlock()


@pytest.mark.parametrize("mode", [{"shared": True}, {"semaphore": 2}], ids=["shared", "semaphore"])
def test_a_mode_admits_its_own_kind_only(stage, mode):
    holders = [stage.hold("a", **mode), stage.hold("a", **mode)]

    stage.lock("a", wait=0).expect("busy")
    stage.lock("a", wait=0, semaphore=2).expect("busy")

    for holder in holders:
        holder.unlock()


def test_the_guard_names_the_etcd_key_of_every_name(app, sidecar):
    holder = app.hold("a", extra_names="b,c", guard=True)

    revision, *keys = holder.send("guard").expect("guard").split()

    assert len(keys) == 3
    tickets = sidecar.tickets("a") | sidecar.tickets("b") | sidecar.tickets("c")
    assert tickets == dict.fromkeys(keys, int(revision))
    holder.unlock()


def test_a_reentered_lock_is_freed_with_its_last_hold(stage):
    outer, inner = stage.hold("a", reentry_key="job"), stage.hold("a", reentry_key="job")
    assert inner.token == outer.token

    outer.unlock()
    stage.lock("a", wait=0).expect("busy")
    inner.unlock()

    assert not stage.is_held("a")


def test_an_unfair_hold_excludes_others_and_has_a_token_of_its_own(app, sidecar):
    first = app.hold("a", unfair=True)
    assert sidecar.tokens("a") == [first.token - 1]
    app.lock("a", wait=0, unfair=True).expect("busy")

    first.unlock()

    second = app.hold("a", wait=0, unfair=True)
    assert second.token > first.token
    second.unlock()
    sidecar.wait_for_tickets("a", 0)


def test_max_hold_ends_in_a_loss(stage):
    holder = stage.hold("a", ttl=60_000, max_hold=1500)

    stage.advance(1500)

    holder.expect("lost")
    holder.send("unlock").expect("was_lost")


def test_min_hold_outlasts_the_unlock(stage):
    stage.hold("a", min_hold=60_000).unlock()

    stage.lock("a", wait=0).expect("busy")


def test_lock_delay_follows_a_loss_but_never_an_unlock(stage):
    stage.hold("a", lock_delay=60_000, release_on_disconnect=True).unlock()
    holder = stage.hold("a", wait=0, lock_delay=60_000, max_hold=1500)

    stage.advance(2000)

    holder.expect("lost")
    stage.lock("a", wait=0).expect("busy")


def test_a_wait_runs_its_whole_length(stage):
    with stage.taken("a"):
        started = time.monotonic()
        stage.lock("a", wait=700).expect("busy")
        assert time.monotonic() - started >= 0.7


def test_a_cancelled_wait_leaves_the_queue(app, sidecar):
    with sidecar.taken("a"):
        waiter = app.lock("a", cancellable=True)
        sidecar.wait_for_tickets("a", 2)

        waiter.send("cancel").expect("cancelled")

        sidecar.wait_for_tickets("a", 1)


def test_a_cancelled_wait_lets_those_behind_it_pass(stage):
    reader = stage.hold("a", shared=True)
    writer = stage.queue("a", cancellable=True)
    behind = stage.queue("a", shared=True)

    writer.send("cancel").expect("cancelled")

    behind.granted().unlock()
    reader.unlock()


def test_a_hold_never_prints_its_handle(app, relay):
    holder = app.hold("a", addr=relay.address)

    shown = holder.send("show").expect("shown")

    assert str(holder.token) in shown
    assert relay.entry("a").wait_for("granted").grant.handle[-16:] not in shown
    holder.unlock()

"""What only a fake can do. Scenarios with the fixture `stage` run on the fakes too."""

import pytest

from driver import CLIENTS

MINUTE = 60_000


def test_a_rival_comes_and_goes_and_is_not_the_app(fake):
    with fake.taken("a"):
        assert not fake.is_held("a")
        waiter = fake.queue("a")
        assert not fake.is_held("a")

    waiter.granted()
    assert fake.is_held("a")
    waiter.unlock()
    assert not fake.is_held("a")


def test_a_loss_has_the_cause_that_the_test_chose(fake):
    holder = fake.hold("a")

    fake.do("lose", "a", cause="lease_gone")

    assert holder.expect("lost") == "lease_gone"
    assert not fake.is_held("a")


def test_an_outage_comes_and_goes(fake):
    fake.do("unavailable", on=1)
    fake.lock("a").expect("unavailable", limit=10)

    fake.do("unavailable", on=0)
    fake.hold("a").unlock()


def test_a_wait_ends_by_the_fakes_clock(fake):
    with fake.taken("a"):
        short, long = fake.queue("a", wait=10 * MINUTE), fake.queue("a", wait=30 * MINUTE)

        fake.advance(11 * MINUTE)

        short.expect("busy")
    long.granted().unlock()


def test_min_hold_counts_from_the_grant_by_the_fakes_clock(fake):
    holder = fake.hold("a", min_hold=10 * MINUTE)
    fake.advance(5 * MINUTE)
    holder.unlock()

    fake.advance(4 * MINUTE)
    fake.lock("a", wait=0).expect("busy")
    waiter = fake.queue("a")
    fake.advance(MINUTE)

    waiter.granted().unlock()


def test_max_hold_and_then_lock_delay_end_by_the_fakes_clock(fake):
    holder = fake.hold("a", max_hold=10 * MINUTE, lock_delay=10 * MINUTE)
    fake.advance(9 * MINUTE)
    holder.send("check").expect("ok")

    fake.advance(6 * MINUTE)

    assert holder.expect("lost") == "max_hold"
    fake.lock("a", wait=0).expect("busy")
    fake.advance(6 * MINUTE)
    fake.hold("a", wait=0).unlock()


@pytest.mark.parametrize(
    "client", [pytest.param(c, marks=pytest.mark.xdist_group(c)) for c in CLIENTS if c != "rust"]
)
def test_a_hold_that_nobody_renews_runs_out_by_its_ttl(fake):
    holder = fake.hold("a", ttl=10 * MINUTE)
    fake.start("close", "").expect("ok")
    holder.expect("lost")
    assert fake.is_held("a")

    # The fake may hear of the close a moment later, and renew until then.
    for _ in range(20):
        fake.advance(11 * MINUTE)

    assert not fake.is_held("a")

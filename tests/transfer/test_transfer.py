"""The programs in examples/transfer, on a real PostgreSQL. Each account starts with 100."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bank import LIMIT, RECIPE
from servers import ROOT, wait_until


def test_replicas_that_get_the_same_transfers_pay_each_once(db, pair):
    first, second = pair
    transfers = ["a alice bob 20", "b bob alice 2", "c alice bob 10", "d bob alice 3"]

    with ThreadPoolExecutor() as pool:
        forwards = pool.submit(list, map(first.settle, transfers))
        backwards = pool.submit(list, map(second.settle, reversed(transfers)))

    assert forwards.result() == backwards.result() == ["paid"] * 4
    assert first.settle("too-much alice bob 76") == "declined"
    assert db.balances() == {"alice": 75, "bob": 125, "carol": 100}


def test_a_bad_transfer_fails_with_its_cause(db, pair):
    first, _ = pair
    assert first.settle("used alice bob 1") == "paid"

    first.fail("used alice bob 2", "transfers_pkey")
    first.fail("negative alice bob -1", "transfers_amount_check")
    first.fail("to-nobody alice nobody 1", "transfers_payee_fkey")

    assert db.balances() == {"alice": 99, "bob": 101, "carol": 100}


@pytest.mark.parametrize("account", ["alice", "bob"])
def test_a_later_token_on_either_account_refuses_the_transfer(db, pair, account):
    first, _ = pair
    db.run("SELECT fence(%s, %s)", 2**53, f"account/{account}")

    first.fail("late alice bob 1", "stale fencing token")

    assert db.balances() == {"alice": 100, "bob": 100, "carol": 100}


@pytest.mark.parametrize("point", ["fence", "write", "commit"])
def test_a_pause_longer_than_the_ttl_blocks_nobody_and_pays_once(db, pair, point):
    first, second = pair

    with db.gate(point) as open_gate:
        first.run_to_gate("paused alice bob 10")
        with first.frozen():
            # Its fence reaches the database after the successor's. Any later step does at once.
            if point != "fence":
                open_gate()
            assert second.settle("successor bob carol 1") == "paid"

    assert first.answer() == "unknown"
    if point != "commit":
        assert db.balances() == {"alice": 100, "bob": 99, "carol": 101}
    assert first.settle("paused alice bob 10") == "paid"
    assert db.balances() == {"alice": 90, "bob": 109, "carol": 101}


def test_a_holder_whose_sidecar_is_killed_and_its_successor_do_not_spend_the_same_money(db, pair):
    first, second = pair
    to_bob, to_carol = "former alice bob 60", "successor alice carol 60"

    # The former holder has seen that the money is there, and its successor gets the lock.
    with db.gate("write"):
        first.run_to_gate(to_bob)
        first.sidecar.kill()
        second.send(to_carol)
        wait_until(lambda: db.blocks(second.user) or second.has_answered(), "the successor", LIMIT)
    first.answer()
    second.answer()

    assert (second.settle(to_bob), second.settle(to_carol), db.balances()) in [
        ("paid", "declined", {"alice": 40, "bob": 160, "carol": 100}),
        ("declined", "paid", {"alice": 40, "bob": 100, "carol": 160}),
    ]


def test_the_guide_shows_the_schema():
    schema = (RECIPE / "schema.sql").read_text()

    assert f"```sql\n{schema}```" in (ROOT / "docs/guide.md").read_text()

"""A thread that locks again at once uses the socket itself. Nothing else may differ for it."""

import time
import uuid
from contextlib import closing

import pytest

import sidelock
from sidelock._loan import Loan

from relay import Relay
from servers import Port, wait_until


@pytest.fixture
def relay(dev_port):
    with closing(Relay(Port(), dev_port)) as relay:
        yield relay


@pytest.fixture
def client(relay, monkeypatch):
    """Its next call goes on a loan, which only another call ends."""
    monkeypatch.setattr("sidelock._loan.TERM", 30)
    monkeypatch.setattr("sidelock._reactor.TICK", 30)
    monkeypatch.setattr("sidelock._link.TICK", 30)
    monkeypatch.setattr("sidelock._session.PING_PERIOD", 30)
    with sidelock.Client(relay.address) as client:
        yield client


@pytest.fixture
def on_loan(client, monkeypatch):
    """Plays a scene until its first `calls` went on a loan, which a late wake-up can end early."""
    asked, ask = [], Loan._ask
    monkeypatch.setattr(Loan, "_ask", lambda *args: asked.append(None) or ask(*args))

    def cycle():
        with client.lock("warm-up"):
            pass

    def was_lent(scene, calls):
        asked.clear()
        scene()
        return len(asked) >= calls

    def on_loan(scene, calls=1):
        wait_until(lambda: was_lent(cycle, 2) and was_lent(scene, calls), "a loan")

    return on_loan


@pytest.mark.parametrize(
    ("options", "words"),
    [({"wait": 0}, "held by"), ({"wait": 0.1}, "held by"), ({"ttl": 0}, "ttl")],
)
def test_a_busy_lock_and_a_bad_request_are_answered(client, on_loan, dev_port, options, words):
    def scene():
        with pytest.raises(sidelock.SidelockError, match=words), client.lock("x", **options):
            pytest.fail("granted")

    with sidelock.Client(dev_port.address).lock("x"):
        on_loan(scene)


def test_a_check_sees_the_deadline(client, on_loan):
    @on_loan
    def scene():
        with pytest.raises(sidelock.LostError), client.lock("x", max_hold=0.5) as hold:
            time.sleep(0.5)
            assert hold.lost.is_set()


def test_other_calls_find_the_hold(client, on_loan):
    @on_loan
    def scene():
        with client.lock("x") as hold:
            hold.extend(60)
            assert client.check("x", hold.fencing_token)


def test_a_close_finds_the_hold(relay, on_loan):
    @on_loan
    def scene():
        other = sidelock.Client(relay.address)
        with pytest.raises(sidelock.LostError) as loss, other.lock(uuid.uuid4().hex):
            other.close()
        assert loss.value.cause == "closed"


def test_a_break_before_the_lock_or_the_unlock_is_mended(client, on_loan, relay):
    @on_loan
    def before_the_lock():
        relay.cut()
        with client.lock("x", ttl=600):
            pass

    @on_loan
    def before_the_unlock():
        with client.lock("x", ttl=600, wait=0):
            relay.cut()

    with client.lock("x", wait=0):
        pass


@pytest.mark.parametrize("step", [1, 2], ids=["lock", "unlock"])
def test_a_signal_handler_can_lock_while_it_keeps_the_borrower_from_running(
    client, on_loan, monkeypatch, step
):
    steps, give_back = [], Loan._give_back

    def interrupted(*args):
        steps.append(None)
        if len(steps) == step:
            with client.lock("in-the-handler"):
                steps.append(None)
        give_back(*args)

    def scene():
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(Loan, "_give_back", interrupted)
            with client.lock("x", ttl=600) as hold:
                hold.check()
        assert not client.check("x", hold.fencing_token)

    on_loan(scene, calls=step)
    assert len(steps) > step

"""A thread that locks again at once uses the socket itself. Nothing else may differ for it."""

import time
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
def lend(client, monkeypatch):
    """Returns once the session is lent. The test then has to make a call on that loan."""
    asked, ask = [], Loan._ask
    monkeypatch.setattr(Loan, "_ask", lambda *args: asked.append(None) or ask(*args))

    def cycle():
        asked.clear()
        with client.lock("warm-up"):
            pass
        return len(asked) == 2

    def lend():
        wait_until(cycle, "a loan")
        asked.clear()

    yield lend
    assert asked


def test_a_busy_lock_and_a_bad_request_are_answered(client, lend, dev_port):
    with sidelock.Client(dev_port.address).lock("x"):
        for options, words in [
            ({"wait": 0}, "held by"),
            ({"wait": 0.1}, "held by"),
            ({"ttl": 0}, "ttl"),
        ]:
            block = client.lock("x", **options)
            lend()
            with pytest.raises(sidelock.SidelockError, match=words), block:
                pytest.fail("granted")


def test_a_check_sees_the_deadline(client, lend):
    lend()
    with pytest.raises(sidelock.LostError), client.lock("x", max_hold=0.5) as hold:
        time.sleep(0.5)
        assert hold.lost.is_set()


def test_other_calls_and_a_close_find_the_hold(client, lend):
    lend()
    with pytest.raises(sidelock.LostError) as loss, client.lock("x") as hold:
        hold.extend(60)
        assert client.check("x", hold.fencing_token)
        client.close()
    assert loss.value.cause == "closed"


def test_a_break_before_the_lock_or_the_unlock_is_mended(client, lend, relay):
    lend()
    relay.cut()
    with client.lock("x", ttl=600):
        pass

    lend()
    with client.lock("x", ttl=600, wait=0):
        relay.cut()
    with client.lock("x", wait=0):
        pass


@pytest.mark.parametrize("step", [1, 2], ids=["lock", "unlock"])
def test_a_signal_handler_can_lock_while_it_keeps_the_borrower_from_running(
    client, lend, monkeypatch, step
):
    steps, give_back = [], Loan._give_back

    def interrupted(*args):
        steps.append(None)
        if len(steps) == step:
            with client.lock("in-the-handler"):
                steps.append(None)
        give_back(*args)

    lend()
    monkeypatch.setattr(Loan, "_give_back", interrupted)
    with client.lock("x", ttl=600) as hold:
        hold.check()

    assert len(steps) > step and not client.check("x", hold.fencing_token)

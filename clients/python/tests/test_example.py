"""How an app tests its own use of a lock."""

import logging
from queue import SimpleQueue

import pytest

import sidelock
from sidelock.testing import FakeSidecar


def send_report(client, send):
    try:
        with client.lock("report", wait=0) as hold:
            send(hold.fencing_token)
    except sidelock.BusyError:
        return "skipped"
    return "sent"


@pytest.fixture
def fake():
    with FakeSidecar() as fake:
        yield fake


def test_the_report_is_sent_under_the_lock(fake):
    held = []
    assert send_report(fake.client(), lambda _: held.append(fake.is_held("report"))) == "sent"
    assert held == [True]
    assert not fake.is_held("report")


def test_a_busy_lock_skips_the_report(fake):
    fake.busy("report")
    assert send_report(fake.client(), print) == "skipped"


def test_a_loss_is_not_taken_for_success(fake):
    with pytest.raises(sidelock.LostError) as loss:
        send_report(fake.client(), lambda _: fake.lose("report", "lease_gone"))
    assert loss.value.cause == "lease_gone"


def test_a_recall_is_logged(fake, monkeypatch):
    lines = SimpleQueue()
    monkeypatch.setattr(logging.getLogger("sidelock"), "handle", lines.put)
    with pytest.raises(sidelock.LostError):
        send_report(fake.client(), lambda _: fake.lose("report", "recalled"))
    assert "has recalled 'report'" in lines.get(timeout=60).getMessage()


def test_an_outage_is_an_error(fake):
    fake.unavailable(True)
    with pytest.raises(sidelock.UnavailableError):
        send_report(fake.client(), print)

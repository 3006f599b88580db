"""The programs in released/ were written for the first release. Never edit them."""

import sys
from pathlib import Path

import pytest

from driver import Driver

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("program", ["quick_lock.py", "quick_election.py"])
def test_a_quick_start_runs(run, dev_address, program):
    assert "token" in run(dev_address, (RELEASED / program).read_text())


@pytest.mark.parametrize("program", ["blocking.py", "asynchronous.py"])
def test_a_driver_locks_waits_cancels_loses_and_leads(sidecar, program):
    app = Driver([sys.executable, RELEASED / program], sidecar.address)
    try:
        holder = app.hold("a", guard=True, extra_names="b", ttl=60_000)
        app.lock("a", wait=0).expect("busy")
        app.lock("a", ttl=1).expect("refused")
        waiter = app.lock("a", cancellable=True)
        sidecar.wait_for_tickets("a", 2)
        waiter.send("cancel").expect("cancelled")
        sidecar.wait_for_tickets("a", 1)
        assert len(holder.send("guard").expect("guard").split()) == 3
        assert str(holder.token) in holder.send("show").expect("shown")
        sidecar.etcd.delete(*sidecar.tickets("a"))
        holder.expect("lost")
        holder.send("unlock").expect("was_lost")

        leader = app.start("campaign", "e", value="one").granted()
        leader.send("proclaim", "two").expect("ok")
        assert app.start("observe", "e").expect("led") == app.start("leader", "e").expect("led")
        leader.unlock()
        app.start("close", "").expect("ok")
    finally:
        app.kill()


def test_the_stubs_work_beside_the_client(run, dev_address):
    program = """
        import grpc
        from sidelock.v1 import election_pb2_grpc, lock_pb2, lock_pb2_grpc
        with sidelock.Client().lock("x") as hold:
            options = [("grpc.enable_http_proxy", 0)]
            with grpc.insecure_channel(os.environ["SIDELOCK_ADDR"], options) as channel:
                reply = lock_pb2_grpc.LockServiceStub(channel).Lock(lock_pb2.LockRequest(name="y"))
        print(reply.grant.fencing_token > hold.fencing_token)
    """
    assert run(dev_address, program) == ["True"]

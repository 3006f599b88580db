"""A worker of a group, as docs/clients/session.md describes it. It runs on the reactor.

So both clients share it, and neither an interrupt nor a busy loop can unlock under running work.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ._call import Call, ClientState
from ._claim import Claim
from ._clock import uptime
from ._errors import SidelockError, UnavailableError
from ._mailbox import Mailbox
from ._native import Job
from ._reactor import Reactor, Timer
from ._requests import Plan
from ._session import ids
from ._status import outage
from ._types import Queued
from .v1.lock_pb2 import LockRequest
from .v1.partition_pb2 import WatchShareRequest, WatchShareResponse

PAUSE = 1.0  # Before work, a lock or a join that has ended is tried again.
MAX_UNREAD = 16_384  # An app that is this far behind misses further troubles.

Done = Callable[[BaseException | None], None]


class Runner(Protocol):
    """Runs the app's work one time. Neither method blocks."""

    def start(self, done: Done) -> None: ...

    def stop(self) -> None:
        """Called once, after the start, and at the latest when the work has ended."""


class Trouble(NamedTuple):
    """An error that the worker outlives."""

    name: str
    error: BaseException


class Worker(Call):
    """The mailbox gets `Queued`, `Trouble` or the first join's error, and `None` after `leave`."""

    def __init__(
        self,
        reactor: Reactor,
        client: ClientState,
        plan: Plan,
        mailbox: Mailbox,
        new_runner: Callable[[int, Claim, Claim], Runner],
    ) -> None:
        super().__init__(reactor, client, "PartitionService/WatchShare")
        self.mailbox, self.new_runner = mailbox, new_runner
        self.troubles_read = 0
        """The app's thread counts this up."""
        self.working: set[int] = set()
        """The numbers whose work has not ended."""
        self._troubles_sent = 0
        self._membership = _Membership(self, plan, "worker")
        self._tenants: dict[int, _Tenant] = {}
        self._claims: set[Claim] = set()

    def start(self) -> None:
        if self.client.is_closed:
            self.mailbox.put(UnavailableError("the client is closed"))
        else:
            super().start()

    def leave(self) -> None:
        self.finish()
        self._membership.stop()
        self._answer_once_left()

    def watch_share(self) -> None:
        self._open()

    def drop_share(self) -> None:
        self._hang_up()
        while self._tenants:
            self._tenants.popitem()[1].stop()

    def take(self, claim: Claim) -> None:
        self._claims.add(claim)
        claim.start()

    def release(self, claim: Claim) -> None:
        def forget(_: object) -> None:
            self._claims.remove(claim)
            self._answer_once_left()

        claim.on_lost = None
        claim.release(forget)

    def report(self, name: str, error: BaseException) -> None:
        is_asked_for = self.client.is_closed and isinstance(error, SidelockError)
        if not is_asked_for and self._troubles_sent - self.troubles_read < MAX_UNREAD:
            self._troubles_sent += 1
            self.mailbox.put(Trouble(name, error))

    def request(self) -> bytes:
        claim = self._membership.claim
        assert claim and claim.grant
        return WatchShareRequest(handle=claim.grant.handle).SerializeToString()

    def on_message(self, message: bytes) -> None:
        share, membership = WatchShareResponse.FromString(message), self._membership
        for number in self._tenants.keys() - share.partitions:
            self._tenants.pop(number).stop()
        for number in share.partitions:
            if number not in self._tenants:
                request = LockRequest(name=f"{share.name_prefix}{number}", note=share.note)
                if membership.plan.target.HasField("ttl"):
                    request.ttl.CopyFrom(membership.plan.target.ttl)
                assert membership.claim
                self._tenants[number] = _Tenant(self, request, number, membership.claim)
                self._tenants[number].take()

    def on_close(self) -> None:
        self.leave()

    def _begin(self) -> None:
        self._membership.take()

    def _on_answer(self, error: SidelockError | None) -> None:
        if error:
            self._membership.fail(error)
        else:
            self.on_end(outage(""))

    def _answer_once_left(self) -> None:
        if self._membership.is_stopped and not self._claims:
            self.mailbox.put(None)


class _Keeper:
    """Takes a lock, and takes it again after each failure, until it is stopped.

    It is the mailbox of its own claims.
    """

    def __init__(self, worker: Worker, plan: Plan, role: str) -> None:
        self.plan, self.is_stopped = plan, False
        self.claim: Claim | None = None
        self._worker, self._reactor = worker, worker.reactor
        # With the id, a partition that comes back does not seem to wait for itself.
        self._owner = f"pid {self._reactor.pid}/{role}:{next(ids)}"
        self._timer: Timer | None = None

    def take(self) -> None:
        self.claim = Claim(self._reactor, self._worker.client, self.plan, self._owner, self)
        self.claim.on_lost = self.put
        self._worker.take(self.claim)

    def stop(self) -> None:
        self.is_stopped = True
        self._wind_up()

    def fail(self, error: SidelockError) -> None:
        self._worker.report(self.plan.target.name, error)
        self._wind_up()

    def put(self, news: object, /) -> None:
        # Later, because the claim is in the middle of a step.
        claim = self.claim
        self._reactor.post(lambda: self._hear(claim, news))

    def spawn(self, job: Job) -> None:
        self._worker.mailbox.spawn(job)

    def is_deserted(self) -> bool:
        return self._worker.mailbox.is_deserted()

    def _on_queued(self, queued: Queued) -> None:
        pass

    def _on_grant(self, claim: Claim) -> None:
        raise NotImplementedError

    def _wind_up(self) -> None:
        """Stops what the hold is for, and then calls `_unlock`."""
        raise NotImplementedError

    def _hear(self, claim: Claim | None, news: object) -> None:
        if claim is None or claim is not self.claim:
            return
        if isinstance(news, SidelockError):
            self.fail(news)
        elif isinstance(news, Queued):
            self._on_queued(news)
        else:
            self._on_grant(claim)

    def _unlock(self) -> None:
        self._reactor.cancel(self._timer)
        if claim := self.claim:
            self.claim = None
            self._worker.release(claim)
        if not (self.is_stopped or self.is_deserted()):
            self._after_pause(self.take)

    def _after_pause(self, job: Job) -> None:
        self._timer = self._reactor.at(uptime() + PAUSE, job)


class _Membership(_Keeper):
    _has_joined = False

    def fail(self, error: SidelockError) -> None:
        if self._has_joined:
            super().fail(error)
        else:
            self._worker.mailbox.put(error)
            self._worker.leave()

    def _on_queued(self, queued: Queued) -> None:
        self._has_joined = True  # A spare must outlast an outage as the others do.
        self._worker.mailbox.put(queued)

    def _on_grant(self, claim: Claim) -> None:
        self._has_joined = True
        self._worker.watch_share()

    def _wind_up(self) -> None:
        # It waits for no work, so that one slow partition does not keep the others from moving.
        self._worker.drop_share()
        self._unlock()


class _Tenant(_Keeper):
    """Keeps one partition."""

    _runner: Runner | None = None  # Until it has been told to stop.
    _is_working = False

    def __init__(
        self, worker: Worker, request: LockRequest, number: int, membership: Claim
    ) -> None:
        super().__init__(worker, Plan("lock", request, None, None), f"partition {number}")
        self._number, self._membership = number, membership

    def _on_grant(self, claim: Claim) -> None:
        self._work()

    def _work(self) -> None:
        assert self.claim
        # No lock keeps out our own earlier work, if that has lost its hold and is slow to stop.
        if self._number in self._worker.working:
            error = SidelockError("the partition's earlier work has not stopped yet")
            self._worker.report(self.plan.target.name, error)
            return self._after_pause(self._work)
        self._worker.working.add(self._number)
        self._is_working = True
        self._runner = self._worker.new_runner(self._number, self.claim, self._membership)
        self._runner.start(lambda error: self._reactor.post(lambda: self._on_done(error)))

    def _on_done(self, error: BaseException | None) -> None:
        self._worker.working.remove(self._number)
        self._is_working = False
        if error is not None:
            self._worker.report(self.plan.target.name, error)
        if self._runner:
            self._stop_runner()  # What it has left running must not go on beside the next.
            self._after_pause(self._work)
        else:
            self._unlock()

    def _stop_runner(self) -> None:
        if runner := self._runner:
            self._runner = None
            runner.stop()

    def _wind_up(self) -> None:
        self._stop_runner()
        if not self._is_working:
            self._unlock()

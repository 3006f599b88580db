"""The life of one hold, from the request to the unlock."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from ._call import GRACE, Call, Session, Unary
from ._clock import uptime
from ._errors import LostError, SidelockError, UnavailableError
from ._mailbox import Mailbox, ThreadMailbox
from ._native import Job
from ._reactor import Reactor
from ._requests import Plan, extend_request
from ._stream import Stream
from ._types import Queued
from .v1 import lock_pb2

SHORT_PATIENCE = 5.0  # The limit for an unlock, and the least that a call with `wait` allows.

Deliver = Callable[[Any], object]


class Claim(Call):
    """Waits for a grant, follows its renewals, and takes it over whenever a stream breaks.

    The mailbox gets at most one `Queued`, then the grant or an error. Only the constructor, `loss`
    and `is_lost` are for the app's threads.
    """

    def __init__(
        self, reactor: Reactor, session: Session, plan: Plan, owner: str, mailbox: Mailbox | None
    ) -> None:
        super().__init__(reactor, session, plan.verbs.hold)
        self.plan, self.owner = plan, owner
        self.handle = ""
        self.on_lost: Callable[[LostError], None] | None = None
        self.watch: object = None
        """Keeps alive whatever watches the claim's owner."""
        self._mailbox = mailbox
        self._request_id = os.urandom(16).hex()
        self._wait_ends: float | None = None
        if plan.target.HasField("wait"):
            self._wait_ends = uptime() + plan.target.wait.ToNanoseconds() / 1e9
        self._attempts = 0
        self._was_queued = self._is_queued = self._is_granted = self._is_released = False
        self._valid_until = 0.0
        self._end: LostError | None = None
        self._errands: set[Unary] = set()
        self._is_confirming = self._was_lost = False
        self._last_word: LostError | None = None

    def loss(self) -> LostError | None:
        """Why the hold is not live, if it is not."""
        if self.reactor.pid != os.getpid():
            message = f"the hold stays with process {self.reactor.pid}, which forked this one"
            return LostError(message, cause="forked")
        while self._end is None and (now := uptime()) >= self._valid_until:
            # After a pause, a renewal may be waiting in the socket.
            self._await_reading(now)
        return self._end and _copy(self._end)

    def is_lost(self) -> bool:
        """As `loss`, but a release is none."""
        return not self.reactor.is_reachable() or (self.loss() is not None and self._was_lost)

    def abandon(self) -> None:
        """Cleans up after an owner who is gone, or who stopped waiting."""
        self.on_lost = None
        if self._is_granted:
            self.release(lambda _: None)
        else:
            self._mailbox = None
            self.fail(UnavailableError("the call was cancelled"))

    def decline(self) -> None:
        """For a caller whose block never began, although the grant may be in its mailbox."""
        if self._end is None:
            self._is_granted = False
        self.abandon()

    def release(self, deliver: Deliver) -> None:
        """Frees the lock. Delivers `None`, the loss, or what kept the unlock from the sidecar."""
        if self._is_released:
            deliver(None)
            return
        self.watch = None
        if self._end is None and (now := uptime()) >= self._valid_until:
            self.reactor.at(now, lambda: self.release(deliver))
            return
        loss, self._is_released = self._end and _copy(self._end), True
        self._stop(LostError("the hold was released"))
        self.on_lost = None  # It refers back to the claim.
        if self.session.is_closed and loss:
            deliver(loss)
            return
        # A handle is never renewed after its unlock. But to hang up on the hold's stream first
        # would count as a disconnect, and start a `lock_delay`.
        if not (self._stream and self._stream.sent_at):
            self._hang_up()
        self._unlock(loss, deliver)

    def run_errand(self, method: str, request: Message, reply: Any, deliver: Deliver) -> Unary:
        """Makes a call with the handle, which ends with the hold at the latest."""

        def done(outcome: object) -> None:
            self._errands.discard(errand)
            deliver(outcome)

        errand = Unary(self.reactor, self.session, method, request, reply, done)
        if self._end:
            errand.fail(_copy(self._end))
        else:
            self._errands.add(errand)
            errand.start()
        return errand

    def renew(self, method: str, request: Message, reply: Any, deliver: Deliver) -> None:
        """Runs an errand whose answer is a grant, which is timed from the asking."""

        def done(outcome: Any) -> None:
            self._is_confirming = False
            if not isinstance(outcome, SidelockError):
                assert errand.answered
                self._on_grant(outcome.grant, errand.answered, was_asked=True)
            elif isinstance(outcome, LostError) or not self._is_granted:
                self.fail(outcome)
            deliver(outcome)

        errand = self.run_errand(method, request, reply, done)

    def request(self) -> bytes:
        verbs = self.plan.verbs
        if self.handle:
            return bytes(verbs.hold_request(handle=self.handle).SerializeToString())
        request = verbs.hold_request()
        target = getattr(request, verbs.target)
        target.CopyFrom(self.plan.target)
        target.request_id = self._request_id
        if self._wait_ends is not None:
            target.wait.FromNanoseconds(int(max(self._wait_ends - uptime(), 0) * 1e9))
        self._attempts += 1
        return bytes(request.SerializeToString())

    def fail(self, error: SidelockError) -> None:
        if self._end:
            return
        loss = LostError(str(error), cause=error.cause if isinstance(error, LostError) else "ended")
        self._was_lost = True
        self._stop(loss)
        self.finish()
        if self._is_granted:
            # In this order, as the app sets `on_lost` and then looks for a loss.
            if on_lost := self.on_lost:
                on_lost(_copy(loss))
            return
        self.watch = None
        if self.handle:
            self._give_up_min_hold(lambda: self._unlock(loss, lambda _: None))
        elif self._attempts and isinstance(error, UnavailableError):
            self._withdraw()
        if self._mailbox:
            self._mailbox.put(error)

    def on_close(self) -> None:
        if self._is_granted:
            self.fail(LostError("the client was closed", cause="closed"))
        else:
            super().on_close()

    def on_message(self, message: bytes) -> None:
        if self._end or not self._stream:
            return
        if self._mailbox and self._mailbox.is_deserted():
            return self.abandon()
        event = self.plan.verbs.hold_response.FromString(message)
        kind = event.WhichOneof("event")
        if kind == "queued":
            self._on_queued(event.queued)
        elif kind in ("granted", "renewed"):
            self._on_grant(getattr(event, kind), self._stream)

    def on_end(self, error: SidelockError | None) -> None:
        self._is_queued = False
        if self._is_released:
            self._stream = None
            self._last_word = error if isinstance(error, LostError) else None
        else:
            super().on_end(error)

    def on_silence(self, problem: str) -> None:
        super().on_silence(problem)
        if self._alarm is None and not self._end:
            self._set_alarm(uptime() + self.session.patience)

    def on_sound(self) -> None:
        super().on_sound()
        if self._is_queued and self._wait_ends is None:
            self._set_alarm(math.inf)

    def _begin(self) -> None:
        now, patience = uptime(), self.session.patience
        if self._wait_ends is None:
            # A stream that has said nothing has not reached etcd.
            self._set_alarm(now + patience)
        else:
            self._set_alarm(max(self._wait_ends + GRACE, now + min(SHORT_PATIENCE, patience)))
        self._open()

    def _on_answer(self, error: SidelockError | None) -> None:
        self.fail(error or LostError("the hold had already ended"))

    def _on_queued(self, queued: lock_pb2.Queued) -> None:
        self._is_queued = True
        self.on_sound()
        if self._mailbox and not self._was_queued:
            self._was_queued = True
            holder = queued.holder, queued.holder_note, queued.holder_owner
            self._mailbox.put(Queued(queued.name, queued.ahead, *holder, queued.other_limit))

    def _on_grant(self, grant: lock_pb2.Grant, stream: Stream, was_asked: bool = False) -> None:
        now, self.handle, self._is_queued = uptime(), grant.handle, False
        deadline, is_fresh = stream.clock.date(grant, stream.sent_at, now)
        is_fresh = is_fresh or (was_asked and deadline > now)
        if deadline > self._valid_until and (is_fresh or self._is_granted):
            self._valid_until = deadline
            self._set_alarm(deadline, self._expire)
            if not self._is_granted:
                self._is_granted = True
                self._hand_over(grant)
        if not is_fresh and not self._is_confirming and not self._end:
            self._confirm()

    def _hand_over(self, grant: lock_pb2.Grant) -> None:
        if self._mailbox:
            self._mailbox.put(grant)
        else:
            self._give_up_min_hold(self.abandon)

    def _give_up_min_hold(self, then: Job) -> None:
        """For a grant that the app never got: it did no work that others should skip."""
        lock = self.plan.target
        # A re-entered hold shares its `min_hold` with callers who may be at work.
        if (
            isinstance(lock, lock_pb2.LockRequest)
            and lock.HasField("min_hold")
            and not lock.reentry_key
        ):
            request, reply = extend_request(self.handle, min_hold=0), lock_pb2.ExtendResponse
            self._clean_up("LockService/Extend", request, reply, lambda _: then(), GRACE)
        else:
            then()

    def _confirm(self) -> None:
        """Asks about a grant that may be old, and times the answer from now."""
        self._is_confirming = True
        request = lock_pb2.KeepAliveRequest(handle=self.handle)
        self.renew("LockService/KeepAlive", request, lock_pb2.KeepAliveResponse, lambda _: None)

    def _expire(self) -> None:
        self.fail(LostError("the hold's validity ran out", cause="expired"))

    def _stop(self, end: LostError) -> None:
        self._end = self._end or end
        self._set_alarm(math.inf)
        for errand in list(self._errands):
            errand.fail(_copy(self._end))

    def _unlock(self, loss: LostError | None, deliver: Deliver) -> None:
        def done(outcome: Any) -> None:
            self.finish()
            if loss or isinstance(outcome, SidelockError):
                deliver(loss or outcome)
            # On a retry, it may be the earlier attempt that freed the lock.
            elif not outcome.was_held and unlock.attempts == 1:
                deliver(self._last_word or LostError("the hold had already ended"))
            else:
                deliver(None)

        verbs, patience = self.plan.verbs, GRACE if loss else SHORT_PATIENCE
        request, reply = verbs.release_request(handle=self.handle), verbs.release_response
        unlock = self._clean_up(verbs.release, request, reply, done, patience)

    def _clean_up(
        self, method: str, request: Message, reply: Any, deliver: Deliver, patience: float
    ) -> Unary:
        call = Unary(self.reactor, self.session, method, request, reply, deliver, patience)
        call.is_clean_up = True
        call.start()
        return call

    def _withdraw(self) -> None:
        """Frees a grant that crossed our hanging up, which would otherwise stay for its ttl.

        The same request id, tried once, gets that grant's handle.
        """
        if self.is_clean_up:
            return
        target = type(self.plan.target)()
        target.MergeFromString(self.plan.target.SerializeToString())
        target.wait.FromSeconds(0)
        target.release_on_disconnect = True
        plan = Plan(self.plan.verbs, target, None)
        withdrawal = Claim(self.reactor, self.session, plan, self.owner, None)
        withdrawal.is_clean_up, withdrawal._request_id = True, self._request_id
        withdrawal.start()

    def _await_reading(self, now: float) -> None:
        # Even a greenlet or a task blocks its thread here, as it is for one turn of the reactor.
        mailbox = ThreadMailbox(self.reactor)
        self.reactor.post(lambda: self.reactor.at(now, lambda: mailbox.put(None)))
        mailbox.receive()


def _copy(loss: LostError) -> LostError:
    """Each raise gets an error of its own, so that no traceback is kept or shared."""
    return LostError(*loss.args, cause=loss.cause)

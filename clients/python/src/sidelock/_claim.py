"""The life of one hold in a session's table, from the request to the unlock."""

from __future__ import annotations

import os
from collections.abc import Callable
from math import inf
from typing import Any

from ._call import GRACE, ClientState, Unary
from ._clock import uptime
from ._errors import LostError, SidelockError, UnavailableError
from ._mailbox import Mailbox, ThreadMailbox
from ._native import Job, log
from ._reactor import STEP, Reactor
from ._requests import Plan
from ._session import DONE, EXTENDING, HELD, LOST, RELEASING, WAITING, Entry, ids, session_at
from ._status import UNAVAILABLE, error_of
from ._stream import Stream
from ._types import Queued
from .v1.lock_pb2 import ExtendRequest, Grant
from .v1.session_pb2 import Abandon, Command, Event, Granted, Released, Validity

SHORT_PATIENCE = 5.0  # The limit for an unlock, and the least that a call with `wait` allows.
READ_ON = 0.5  # The longest look for renewals that came during a pause.

Deliver = Callable[[Any], object]

_RECALLED = "an operator has recalled %r: stop the work and unlock"
_RELEASED = LostError("the hold was released")


class Claim(Entry):
    """The mailbox gets at most one `Queued`, then the grant or an error.

    Once the reactor has it, only `loss` and `is_lost` are for the app's threads.
    """

    state = WAITING
    grant: Grant | None = None
    deadline = 0.0
    on_lost: Callable[[LostError], None] | None = None
    watch: object = None
    """Keeps alive whatever watches the claim's owner."""
    _end: LostError | None = None
    _first_stream: Stream | None = None
    _on_released: Deliver | None = None
    _read_until = _wait_ends = 0.0
    _releases = 0
    _was_queued = _is_unused = _is_in_doubt = False

    def __init__(
        self, reactor: Reactor, client: ClientState, plan: Plan, owner: str, mailbox: Mailbox
    ) -> None:
        self.reactor, self.client, self.plan, self.id = reactor, client, plan, next(ids)
        self.errands: set[Unary | Extension] = set()
        """Calls with the handle, which end with the hold at the latest."""
        self._owner, self._mailbox, self._request_id = owner, mailbox, os.urandom(16).hex()
        self.since = uptime()
        if plan.wait is not None:
            self._wait_ends = self.since + plan.wait

    def loss(self) -> LostError | None:
        """Why the hold is not live, if it is not."""
        if self.reactor.pid != os.getpid():
            message = f"the hold stays with process {self.reactor.pid}, which forked this one"
            return LostError(message, cause="forked")
        while self._end is None and uptime() >= self.deadline:
            if not self.reactor.can_be_awaited():
                return LostError("the hold's validity ran out", cause="expired")
            self._await_verdict()
        return self._end and _copy(self._end)

    def is_lost(self) -> bool:
        """As `loss`, but a release is none."""
        is_over = not self.reactor.is_reachable() or self.loss() is not None
        return is_over and self._end is not _RELEASED

    def start(self) -> None:
        if self.client.is_closed:
            self.on_close()
        elif self.state == WAITING:
            self.since = uptime()  # The start of our own thread is no outage.
            self.send()

    def send(self) -> None:
        session_at(self.reactor, self.client.address).add(self)
        self.session.send(self)

    def release(self, deliver: Deliver | None) -> None:
        """Frees the lock. Delivers `None`, the loss, or what kept the unlock from the sidecar."""
        if self.state == HELD and uptime() >= self.deadline:
            return self._settle(lambda: self.release(deliver))
        if self.state in (RELEASING, DONE):
            # A caller who was interrupted during a loan may have left it out of the table.
            session = self.reactor.sessions.get(self.client.address)
            if self.state == RELEASING and not (session and self.id in session.entries):
                self.send()
            if deliver:
                deliver(None)
            return
        is_unknown = self._first_stream is None or (self.state == LOST and self.client.is_closed)
        self.begin_release(deliver)
        if is_unknown:
            self.finish(None)
        else:
            self.send()

    def abandon(self) -> None:
        """Cleans up after an owner who is gone."""
        self.on_lost = None
        self.release(None)

    def decline(self) -> None:
        """For a caller whose block never began, although the grant may be in its mailbox."""
        self._is_unused = True
        self.abandon()

    def begin_release(self, deliver: Deliver | None) -> None:
        self._is_unused |= self.state == WAITING
        self.on_lost, self._on_released, self.since, self.problem = None, deliver, uptime(), ""
        self._stop(_RELEASED, RELEASING)

    def finish(self, outcome: SidelockError | None) -> None:
        if session := self.reactor.sessions.get(self.client.address):
            # A release that a frozen sidecar has not taken yet must still follow its lock.
            session.remove(self, still_send=self._first_stream is not None and not self._releases)
        self.state, self.watch = DONE, None
        if self._on_released:
            was_lost = self._end is not _RELEASED
            self._on_released(_copy(self._end) if self._end and was_lost else outcome)

    def accept(self, granted: Granted) -> bool:
        """Keeps a grant, and says whether it is fresh enough for the app."""
        self.grant = granted.grant
        return self.prolong(granted.validity)

    def prolong(self, validity: Validity) -> bool:
        assert self.grant
        span, whole, now = validity.valid_for, self.grant.valid_for, uptime()
        self.deadline = max(self.deadline, span.seconds + (validity.seq + span.nanos) / 1e9)
        if now < self.deadline:
            self._read_until = 0
        return self.deadline - now > (whole.seconds + whole.nanos / 1e9) / 2

    def hand_over(self) -> None:
        self.state = HELD
        self._mailbox.put(self.grant)

    def lose(self, loss: LostError) -> None:
        if self.state == HELD:
            self.session.remove(self)
            self._stop(loss, LOST)
            # In this order, as the app sets `on_lost` and then looks for a loss.
            if on_lost := self.on_lost:
                on_lost(_copy(loss))

    def run_errand(self, errand: Unary | Extension) -> None:
        if self._end:
            errand.fail(_copy(self._end))
        else:
            self.errands.add(errand)
            errand.start()

    def command(self, stream: Stream) -> Command | None:
        command = Command(id=self.id)
        if self.state == WAITING:
            # The retry may get another grant, and only the request then leads to this one.
            self._is_in_doubt |= self.grant is not None
            self._first_stream, self.grant, self.deadline = self._first_stream or stream, None, 0
            command.owner = self._owner
            self._add_request(command)
        elif self.state == HELD:
            if not self.grant or uptime() >= self.deadline:
                return None
            command.resume = self.grant.handle
        elif self.state == LOST:
            command.abandon.CopyFrom(Abandon())
        else:
            command.release.unused = self._is_unused
            if self.grant:
                command.release.handle = self.grant.handle
            elif self._is_in_doubt or self._releases or self._first_stream is not stream:
                self._add_request(command.release)
            self._releases += 1
        return command

    def on_event(self, event: Event) -> None:
        kind = event.WhichOneof("event")
        if self.state == RELEASING:
            if kind == "released":
                self._on_answer(event.released)
        elif kind == "lost" or kind == "error":
            self._on_failure(error_of(getattr(event, kind)))
        elif self._mailbox.is_deserted():
            self.abandon()
        elif kind == "granted":
            self._on_validity(self.accept(event.granted))
        elif kind == "valid" and self.grant:
            self._on_validity(self.prolong(event.valid))
        elif kind == "queued" and self.state == WAITING:
            self._end_outage()
            if not self._was_queued:
                self._was_queued, it = True, event.queued
                holder = it.holder, it.holder_note, it.holder_owner
                self._mailbox.put(Queued(it.name, it.ahead, *holder, it.other_limit))

    def on_break(self, refusal: SidelockError | None) -> None:
        if self.state == WAITING:
            self.since = min(self.since, self.session.silent_since, uptime())
            if refusal:
                self._fail(refusal)

    def on_close(self) -> None:
        if self.state == WAITING:
            self._fail(UnavailableError("the client is closed"))
        elif self.state == HELD:
            self._let_run_out(LostError("the client was closed", cause="closed"))

    def limit(self, now: float) -> float:
        if self.state == HELD:
            # To notice late shows a pause, and renewals may be waiting in a buffer.
            if now >= self.deadline and not self._read_until:
                self._read_until = now + min(now - self.deadline, READ_ON)
            return max(self.deadline, self._read_until)
        patience, session = self.client.patience, self.session
        if self.state == RELEASING:
            return self.since + min(patience, SHORT_PATIENCE)
        if self.plan.wait is None:
            return (self.since if self.since < inf else session.silent_since) + patience
        due = max(self._wait_ends, session.thawed_at) + GRACE
        return max(due, self.since + min(patience, SHORT_PATIENCE))

    def time_out(self) -> None:
        if self.state == HELD:
            self._let_run_out(LostError("the hold's validity ran out", cause="expired"))
        elif self.state == WAITING:
            self._fail(self.unavailable())
        else:
            self.finish(self.unavailable())

    def _add_request(self, message: Any) -> None:
        request = getattr(message, self.plan.verb)
        request.CopyFrom(self.plan.target)
        request.request_id = self._request_id
        if self.plan.wait is not None and self.plan.wait > 0:
            request.wait.FromNanoseconds(int(max(self._wait_ends - uptime(), 0) * 1e9))

    def _on_validity(self, is_fresh: bool) -> None:
        if self.state == WAITING and is_fresh:
            self.hand_over()
            self.session.wake_by(self.deadline)
        elif self.state == WAITING:
            self._end_outage()
            self.session.ping()

    def _end_outage(self) -> None:
        self.problem = ""
        if self.plan.wait is None:
            self.since = inf

    def _on_failure(self, error: SidelockError) -> None:
        if isinstance(error, UnavailableError):
            self.since = min(self.since, uptime())
            self.retry(str(error))
        elif self.state == HELD:
            if isinstance(error, LostError) and error.cause == "recalled":
                # The app's handlers may block, and this thread renews.
                self.reactor.callbacks.submit(lambda: log.warning(_RECALLED, self.plan.target.name))
            self.lose(error if isinstance(error, LostError) else LostError(str(error)))
        else:
            if not (self.grant or self._is_in_doubt) and self._first_stream is self.session.stream:
                self._first_stream = None  # The sidecar has nothing of it.
            self._fail(error)

    def _on_answer(self, released: Released) -> None:
        if released.error.code == UNAVAILABLE:
            self.retry(released.error.message)
        elif released.error.code:
            self.finish(error_of(released.error))
        # On a retry, it may be the earlier attempt that freed the lock.
        elif not released.was_held and self._releases == 1:
            self.finish(LostError("the hold had already ended"))
        else:
            self.finish(None)

    def _fail(self, error: SidelockError) -> None:
        self.release(None)
        self._mailbox.put(error)

    def _let_run_out(self, loss: LostError) -> None:
        self.lose(loss)
        self.session.send(self)

    def _stop(self, end: LostError, state: int) -> None:
        self._end, self.state = self._end or end, state
        while self.errands:
            self.errands.pop().fail(_copy(self._end))

    def _await_verdict(self) -> None:
        # Even a greenlet or a task blocks its thread here, as a check is not a point to switch at.
        mailbox = ThreadMailbox(self.reactor)
        self.reactor.post(lambda: self._settle(lambda: mailbox.put(None)))
        mailbox.receive()

    def _settle(self, then: Job) -> None:
        """Runs `then` once a hold whose deadline has passed is either renewed or lost."""
        if self._end is None and uptime() >= self.deadline:
            session_at(self.reactor, self.client.address).add(self)
            self.reactor.at(uptime() + STEP, lambda: self._settle(then))
        else:
            then()


class Extension(Entry):
    """New durations for a hold. Delivers `None` or an error."""

    state = EXTENDING

    def __init__(self, claim: Claim, request: ExtendRequest, deliver: Deliver) -> None:
        self.id, self.client, self.since = next(ids), claim.client, uptime()
        self._claim, self._request, self._deliver = claim, request, deliver

    def start(self) -> None:
        session_at(self._claim.reactor, self.client.address).add(self)
        self.session.send(self)

    def fail(self, error: SidelockError | None) -> None:
        self._claim.errands.discard(self)
        if hasattr(self, "session"):
            self.session.remove(self)
        self._deliver(error)

    def command(self, stream: Stream) -> Command | None:
        if self._claim.state == HELD and uptime() < self._claim.deadline:
            return Command(id=self.id, extend=self._request)
        self.retry(self.problem)
        return None

    def on_event(self, event: Event) -> None:
        kind = event.WhichOneof("event")
        if kind == "valid":
            self._claim.prolong(event.valid)
            self.fail(None)
        elif kind == "lost" or kind == "error":
            error = error_of(getattr(event, kind))
            if isinstance(error, UnavailableError):
                self.retry(str(error))
            elif isinstance(error, LostError):
                self._claim.lose(error)
            else:
                self.fail(error)

    def limit(self, now: float) -> float:
        return self.since + self.client.patience

    def time_out(self) -> None:
        self.fail(self.unavailable())


def _copy(loss: LostError) -> LostError:
    """Each raise gets an error of its own, so that no traceback is kept or shared."""
    return LostError(*loss.args, cause=loss.cause)

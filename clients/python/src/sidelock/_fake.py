"""The sidecar behind `sidelock.testing`. It takes the place of a link, on the reactor."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from ._clock import SidecarClock, uptime
from ._errors import BusyError, LostError, SidelockError, UnavailableError
from ._native import Job
from ._reactor import Reactor, Timer
from ._stream import Stream
from .v1 import election_pb2, inspect_pb2, lock_pb2

ID = "fake"
VALIDITY = 86_400  # No test outlasts it, so nothing is renewed.
# As large as a real token, so that a test shows a column or a type that is too narrow.
FIRST_TOKEN = 1_900_000_000_000_001
OUTAGE = "the fake sidecar is unavailable"


@dataclass(eq=False)
class _Ticket:
    request: lock_pb2.LockRequest
    token: int
    stream: Stream | None = None  # A rival has none.
    value: bytes = b""
    is_held: bool = False
    timer: Timer | None = None

    @property
    def names(self) -> set[str]:
        return {self.request.name, *self.request.extra_names}

    @property
    def handle(self) -> str:
        return self.request.request_id


class FakeTransport:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor, self._clock = reactor, SidecarClock()
        self._tokens = itertools.count(FIRST_TOKEN)
        self._tickets: list[_Ticket] = []
        self._unserved: set[Stream] = set()
        self._observers: dict[Stream, str] = {}
        self._is_out = False

    def open(self, stream: Stream) -> None:
        self._unserved.add(stream)
        self._reactor.post(lambda: self._serve(stream))

    def cancel(self, stream: Stream) -> None:
        self._unserved.discard(stream)
        self._observers.pop(stream, None)
        self._tickets = [ticket for ticket in self._tickets if ticket.stream is not stream]
        self._reactor.post(self._advance)

    def when_idle(self, job: Job) -> None:
        """Runs `job` after the calls that are under way, so that a test sees their effects."""
        if self._unserved:
            self._reactor.post(lambda: self.when_idle(job))
        else:
            job()

    def add_rival(self, name: str) -> None:
        self._tickets.append(_Ticket(lock_pb2.LockRequest(name=name), next(self._tokens)))
        self._advance()

    def remove_rival(self, name: str) -> None:
        self._tickets = [t for t in self._tickets if t.stream or t.request.name != name]
        self._advance()

    def holds(self, name: str) -> list[_Ticket]:
        return [ticket for ticket in self._queue(name) if ticket.is_held and ticket.stream]

    def lose(self, name: str, cause: str) -> bool:
        holds = self.holds(name)
        self._end(holds, LostError(f"{name!r} was lost: {cause}", cause=cause))
        return bool(holds)

    def set_outage(self, is_out: bool) -> None:
        self._is_out = is_out
        if is_out:
            waiters = [ticket for ticket in self._tickets if ticket.stream and not ticket.is_held]
            self._end(waiters, UnavailableError(OUTAGE))
            while self._observers:
                self._observers.popitem()[0].listener.on_end(UnavailableError(OUTAGE))

    def close(self) -> None:
        self.set_outage(True)
        self._end(list(self._tickets), LostError("the fake sidecar was closed", cause="closed"))

    def _serve(self, stream: Stream) -> None:
        if stream not in self._unserved:
            return
        self._unserved.remove(stream)
        if self._is_out:
            return stream.listener.on_end(UnavailableError(OUTAGE))
        request = stream.listener.request()
        stream.sent_at, stream.clock = uptime(), self._clock
        try:
            reply = self._answer(stream, request)
        except SidelockError as error:
            return stream.listener.on_end(error)
        self._advance()
        if reply is not None:
            _send(stream, reply)
            stream.listener.on_end(None)

    def _answer(self, stream: Stream, request: bytes) -> Message | None:
        """The reply to a unary call. Calls that share a case are encoded alike."""
        match stream.method.partition("/")[2]:
            case "Hold":
                self._enqueue(stream, lock_pb2.HoldRequest.FromString(request).lock)
            case "Campaign":
                candidate = election_pb2.CampaignRequest.FromString(request).candidate
                lock = lock_pb2.LockRequest(name=candidate.name, request_id=candidate.request_id)
                if candidate.HasField("wait"):
                    lock.wait.CopyFrom(candidate.wait)
                self._enqueue(stream, lock, candidate.value)
            case "Observe":
                self._observers[stream] = election_pb2.ObserveRequest.FromString(request).name
            case "Unlock" | "Resign":
                held = self._held_by(lock_pb2.UnlockRequest.FromString(request).handle)
                self._end(held, None)
                return lock_pb2.UnlockResponse(was_held=bool(held))
            case "KeepAlive" | "Extend":
                ticket = self._holder(lock_pb2.KeepAliveRequest.FromString(request).handle)
                return lock_pb2.KeepAliveResponse(grant=_grant(ticket))
            case "Proclaim":
                proclamation = election_pb2.ProclaimRequest.FromString(request)
                self._holder(proclamation.handle).value = proclamation.value
                return election_pb2.ProclaimResponse()
            case "Leader":
                name = election_pb2.LeaderRequest.FromString(request).name
                return election_pb2.LeaderResponse(leader=self._leader(name))
            case "CheckToken":
                check = inspect_pb2.CheckTokenRequest.FromString(request)
                tokens = [ticket.token for ticket in self.holds(check.name)]
                return inspect_pb2.CheckTokenResponse(held=check.fencing_token in tokens)
        return None

    def _enqueue(self, stream: Stream, request: lock_pb2.LockRequest, value: bytes = b"") -> None:
        if not request.name:
            raise SidelockError("`name` is empty")
        ticket = _Ticket(request, next(self._tokens), stream, value)
        for outer in self.holds(request.name):
            if request.reentry_key and request.reentry_key == outer.request.reentry_key:
                ticket.token = outer.token
                self._tickets.insert(self._tickets.index(outer), ticket)
                return self._admit(ticket)
        self._tickets.append(ticket)
        if not (ahead := self._blockers(ticket)):
            return
        busy = BusyError(f'"{request.name}" is held by "{ID}"')
        if request.HasField("wait"):
            if not request.wait.ToNanoseconds():
                return self._end([ticket], busy)
            self._end_after(ticket, request.wait, busy)
        name, note = min(ticket.names & ahead[0].names), ahead[0].request.note
        queued = lock_pb2.Queued(name=name, ahead=len(ahead), holder=ID, holder_note=note)
        _send(stream, lock_pb2.HoldResponse(queued=queued))

    def _blockers(self, ticket: _Ticket) -> list[_Ticket]:
        mode, limit = ticket.request.mode, ticket.request.limit
        earlier = self._tickets[: self._tickets.index(ticket)]
        for name in sorted(ticket.names):
            ahead = [other for other in earlier if name in other.names]
            is_alike = all((t.request.mode, t.request.limit) == (mode, limit) for t in ahead)
            has_room = mode == lock_pb2.MODE_SHARED or len({t.token for t in ahead}) < limit
            if ahead and not (is_alike and has_room):
                return ahead
        return []

    def _advance(self) -> None:
        for ticket in list(self._tickets):
            if not ticket.is_held and ticket in self._tickets and not self._blockers(ticket):
                self._admit(ticket)
        for stream, name in list(self._observers.items()):
            leader = self._leader(name)
            state = "ELECTION_STATE_LED" if leader else "ELECTION_STATE_VACANT"
            _send(stream, election_pb2.ObserveResponse(state=state, leader=leader))  # type: ignore[arg-type]

    def _admit(self, ticket: _Ticket) -> None:
        ticket.is_held = True
        self._reactor.cancel(ticket.timer)
        if ticket.request.HasField("max_hold"):
            loss = LostError("the hold reached its max_hold", cause="max_hold")
            self._end_after(ticket, ticket.request.max_hold, loss)
        if ticket.stream:
            _send(ticket.stream, lock_pb2.HoldResponse(granted=_grant(ticket)))

    def _end_after(self, ticket: _Ticket, duration: Any, error: SidelockError) -> None:
        when = uptime() + duration.ToNanoseconds() / 1e9
        ticket.timer = self._reactor.at(when, lambda: self._end([ticket], error))

    def _end(self, tickets: list[_Ticket], error: SidelockError | None) -> None:
        for ticket in tickets:
            if ticket in self._tickets:
                self._tickets.remove(ticket)
                self._reactor.cancel(ticket.timer)
                if ticket.stream:
                    ticket.stream.listener.on_end(error)
        self._advance()

    def _queue(self, name: str) -> list[_Ticket]:
        return [ticket for ticket in self._tickets if name in ticket.names]

    def _held_by(self, handle: str) -> list[_Ticket]:
        return [ticket for ticket in self._tickets if ticket.is_held and ticket.handle == handle]

    def _holder(self, handle: str) -> _Ticket:
        if not (held := self._held_by(handle)):
            raise LostError("the hold had already ended")
        return held[0]

    def _leader(self, name: str) -> election_pb2.Leader | None:
        for ticket in self._queue(name):
            return election_pb2.Leader(value=ticket.value, fencing_token=ticket.token, sidecar=ID)
        return None


def _grant(ticket: _Ticket) -> lock_pb2.Grant:
    grant = lock_pb2.Grant(handle=ticket.handle, fencing_token=ticket.token)
    grant.valid_for.FromSeconds(VALIDITY)
    grant.expire_time.FromNanoseconds(time.time_ns() + VALIDITY * 10**9)
    return grant


def _send(stream: Stream, message: Message) -> None:
    stream.listener.on_message(message.SerializeToString())

"""Serves a client's streams from the fake's queues, in the place of a link."""

from __future__ import annotations

import functools
from collections.abc import Callable
from math import inf
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from .._clock import uptime
from .._native import Job
from .._reactor import Reactor, Timer
from .._status import FAILED_PRECONDITION, outage
from .._stream import SESSION, Stream
from ..v1 import election_pb2, inspect_pb2, once_pb2, partition_pb2
from ..v1.lock_pb2 import Grant, Queued
from ..v1.session_pb2 import Command, Event, Failure, Granted, Pong, Released, Validity
from . import rules
from .layers import Groups, Records, membership_of
from .locks import Caller, Locks, News, lost

# No test outlasts it. So nothing is renewed, and a stop in a debugger costs no hold.
VALIDITY = Duration(seconds=30 * rules.DAY)
OUTAGE = outage("the fake sidecar is unavailable")
WATCH_SHARE = "PartitionService/WatchShare"


class FakeTransport:
    def __init__(self, reactor: Reactor) -> None:
        self.locks = Locks(uptime())
        self._reactor = reactor
        self._ahead = 0.0  # Of the real clock.
        self._timer: Timer | None = None
        self._streams: set[Stream] = set()
        self._unserved: set[Stream] = set()
        self._callers: dict[Stream, dict[int, Caller]] = {}
        self._observers: dict[Stream, str] = {}
        self._groups, self._records = Groups(self.locks), Records(self.locks)
        self._workers: dict[Stream, tuple[str, Message | None]] = {}  # With the share last sent.
        self._is_out = False

    def open(self, stream: Stream) -> None:
        self._streams.add(stream)
        self.wake(stream)

    def wake(self, stream: Stream) -> None:
        if stream not in self._unserved:
            self._unserved.add(stream)
            self._reactor.post(lambda: self.run(lambda: self._serve(stream)))

    def cancel(self, stream: Stream) -> None:
        self._streams.discard(stream)
        self._observers.pop(stream, None)
        self._workers.pop(stream, None)
        self.wake(stream)

    def when_idle(self, job: Job) -> None:
        """Runs `job` after the commands that are under way, so that a test sees their effects."""
        if self._unserved:
            self._reactor.post(lambda: self.when_idle(job))
        else:
            job()

    def run(self, change: Callable[[], Any] = lambda: None) -> Any:
        """Makes a change at the present time, and then all that follows from it."""
        self.locks.run_until(uptime() + self._ahead)
        outcome = change()
        self.locks.run_until(uptime() + self._ahead)
        for stream, name in list(self._observers.items()):
            leader = self.locks.leader(name)
            state = (
                election_pb2.ELECTION_STATE_LED if leader else election_pb2.ELECTION_STATE_VACANT
            )
            self._send(stream, election_pb2.ObserveResponse(state=state, leader=leader))
        self._send_shares()
        self._reactor.cancel(self._timer)
        if (due := self.locks.next_due()) < inf:
            self._timer = self._reactor.at(due - self._ahead, self.run)
        return outcome

    def advance(self, seconds: float) -> None:
        self._ahead += seconds

    def lose(self, name: str, cause: str) -> bool:
        for ticket in (holds := self.locks.holds(name)):
            self.locks.end(ticket, lost(cause).status)
        return bool(holds)

    def set_outage(self, is_out: bool) -> None:
        self._is_out = is_out
        if is_out:
            for caller in self.locks.callers():
                if not caller.ticket.is_granted:
                    self.locks.end(caller.ticket, OUTAGE)
            for stream in list(self._observers):
                self._end(stream, OUTAGE)

    def close(self) -> None:
        """A client that outlives it finds a sidecar that is gone."""
        self.set_outage(True)
        for caller in self.locks.callers():
            self.locks.end(caller.ticket, lost("closed").status)
        for stream in list(self._streams):
            self._end(stream, OUTAGE)

    def _serve(self, stream: Stream) -> None:
        self._unserved.remove(stream)
        stream.is_sent = True
        if stream not in self._streams:
            for caller in self._callers.pop(stream, {}).values():
                self.locks.hang_up(caller)
        elif stream.method == SESSION:
            while message := stream.listener.request():
                self.run(functools.partial(self._command, stream, Command.FromString(message)))
        elif stream.method == WATCH_SHARE:
            request = partition_pb2.WatchShareRequest.FromString(stream.listener.request() or b"")
            self._workers[stream] = request.handle, None
        elif self._is_out:
            self._end(stream, OUTAGE)
        else:
            try:
                if reply := self._answer(stream, stream.listener.request() or b""):
                    self._send(stream, reply)
                    self._end(stream, Failure())
            except rules.Refusal as refusal:
                self._end(stream, refusal.status)

    def _command(self, stream: Stream, command: Command) -> None:
        """Knows no `resume`, as no stream breaks while the fake has holds."""
        callers, action = self._callers.setdefault(stream, {}), command.WhichOneof("action")
        tell = functools.partial(self._tell, stream, command.id)
        try:
            if action == "ping":
                self._send(stream, Event(pong=Pong()))
            elif action == "abandon":
                if caller := callers.pop(command.id, None):
                    self.locks.hang_up(caller)
            elif action == "release":
                released = self._release(callers.pop(command.id, None), command)
                self._send(stream, Event(id=command.id, released=released))
            elif self._is_out:
                tell(OUTAGE)
            elif action == "extend":
                self.locks.extend(command.extend)
                self._send(stream, Event(id=command.id, valid=_validity()))
            else:
                request, value = command.lock, None
                if action == "campaign":
                    request = rules.lock_of(command.campaign)
                    value = rules.check_size("value", command.campaign.value)
                rules.check_lock(request)
                request = membership_of(request) if request.partitions else request
                callers[command.id] = self.locks.lock(request, command.owner, value, tell)
        except rules.Refusal as refusal:
            tell(refusal.status)

    def _release(self, caller: Caller | None, command: Command) -> Released:
        if self._is_out:
            if caller:
                self.locks.hang_up(caller)
            return Released(error=OUTAGE)
        try:
            caller = caller or self.locks.holder(command.release.handle)
        except rules.Refusal:
            return Released()
        self.locks.unlock(caller, command.release.unused)
        return Released(was_held=caller.ticket.is_granted)

    def _answer(self, stream: Stream, request: bytes) -> Message | None:
        """The reply to a call outside the session, if it has only one."""
        match stream.method.partition("/")[2]:
            case "Proclaim":
                proclamation = election_pb2.ProclaimRequest.FromString(request)
                value = rules.check_size("value", proclamation.value)
                self.locks.holder(proclamation.handle).ticket.value = value
                return election_pb2.ProclaimResponse()
            case "Leader":
                name = rules.check_name(election_pb2.LeaderRequest.FromString(request).name)
                return election_pb2.LeaderResponse(leader=self.locks.leader(name))
            case "CheckToken":
                check = inspect_pb2.CheckTokenRequest.FromString(request)
                tokens = [ticket.token for ticket in self.locks.holds(rules.check_name(check.name))]
                if check.fencing_token <= 0:
                    problem = "must be positive; pass the token of a grant"
                    raise rules.invalid("fencing_token", problem)
                return inspect_pb2.CheckTokenResponse(held=check.fencing_token in tokens)
            case "GetRecord":
                return self._records.get(once_pb2.GetRecordRequest.FromString(request))
            case "Finish":
                return self._records.finish(once_pb2.FinishRequest.FromString(request))
        name = election_pb2.ObserveRequest.FromString(request).name
        self._observers[stream] = rules.check_name(name)
        return None

    def _send_shares(self) -> None:
        self._groups.deal()
        for stream, (handle, last) in list(self._workers.items()):
            try:
                if (share := self._groups.share_of(handle)) is not last:
                    self._workers[stream] = handle, share
                    self._send(stream, share)
            except rules.Refusal as refusal:
                self._end(stream, refusal.status)

    def _tell(self, stream: Stream, call: int, news: News) -> None:
        if isinstance(news, Queued):
            event = Event(id=call, queued=news)
        elif isinstance(news, Grant):
            news.valid_for.CopyFrom(VALIDITY)
            event = Event(id=call, granted=Granted(grant=news, validity=_validity()))
        else:
            self._callers.get(stream, {}).pop(call, None)
            is_loss = news.code == FAILED_PRECONDITION
            event = Event(id=call, lost=news) if is_loss else Event(id=call, error=news)
        self._send(stream, event)

    def _send(self, stream: Stream, message: Message) -> None:
        if stream in self._streams:
            stream.listener.on_message(message.SerializeToString())

    def _end(self, stream: Stream, status: Failure) -> None:
        self._streams.discard(stream)
        self._observers.pop(stream, None)
        self._workers.pop(stream, None)
        stream.listener.on_end(status)


def _validity() -> Validity:
    return Validity(seq=int(uptime() * 1e9), valid_for=VALIDITY)

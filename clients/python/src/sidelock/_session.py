"""One stream to a sidecar, and the table of all that this process has asked of it there.

It follows docs/clients/session.md, and runs on the reactor. Clients of one address share it, so
that one which is made for a single call costs no connection.
"""

from __future__ import annotations

import itertools
from collections import OrderedDict
from math import inf

from ._call import GRACE, ClientState
from ._clock import uptime
from ._errors import SidelockError, UnavailableError
from ._link import RETRY_PAUSE, Link
from ._native import Job, log
from ._reactor import STEP, Reactor, Timer
from ._status import OK, UNAVAILABLE, UNIMPLEMENTED, error_of
from ._stream import SESSION, Stream
from .v1.session_pb2 import Command, Event, Failure, Ping

PING_PERIOD = 1.0
IDLE_LIMIT = 30.0

# The states of an entry, in the order in which a new stream hears of them.
RELEASING, HELD, EXTENDING, WAITING, LOST, DONE = range(6)

ids = itertools.count(1)


class Entry:
    """One call in the table."""

    id: int
    client: ClientState
    session: Session
    state: int
    since = inf
    """When the outage began that tries its patience."""
    retry_at = inf
    problem = ""

    def command(self, stream: Stream) -> Command | None:
        """What it has to send now."""
        raise NotImplementedError

    def on_event(self, event: Event) -> None:
        raise NotImplementedError

    def on_break(self, refusal: SidelockError | None) -> None:
        """The stream has ended, and the entry will be sent on the next."""

    def on_close(self) -> None:
        """Its client is being closed."""

    def limit(self, now: float) -> float:
        """When it times out."""
        raise NotImplementedError

    def time_out(self) -> None:
        raise NotImplementedError

    def retry(self, problem: str) -> None:
        self.problem, self.retry_at = problem, uptime() + RETRY_PAUSE
        self.session.wake_by(self.retry_at)

    def unavailable(self) -> UnavailableError:
        silence = f"the sidecar at {self.client.address} does not answer, or cannot reach its etcd"
        return UnavailableError(self.session.problem or self.problem or silence)


def session_at(reactor: Reactor, address: str) -> Session:
    if address not in reactor.sessions:
        reactor.sessions[address] = Session(reactor, address)
    return reactor.sessions[address]


class Session:
    def __init__(self, reactor: Reactor, address: str) -> None:
        self.reactor, self.address = reactor, address
        self.entries: dict[int, Entry] = {}
        self.stream: Stream | None = None
        self.problem = ""
        self.silent_since = inf
        """When the oldest unanswered ping was due."""
        self.thawed_at = -inf
        """When our own process last woke from a pause."""
        self.used_at = uptime()
        self._unsent: OrderedDict[int, Entry] = OrderedDict()  # At most one for each call.
        self._is_new = self._owes_ping = False
        self._open_at, self._ping_at = 0.0, self.used_at + PING_PERIOD
        self._timer: Timer | None = None  # The only one, for every deadline.

    def add(self, entry: Entry) -> None:
        self.entries[entry.id], entry.session = entry, self
        self.used_at = now = uptime()
        self.wake_by(min(entry.limit(now), self._ping_at) if self.stream else self._open_at)

    def send(self, entry: Entry) -> None:
        self._unsent[entry.id], entry.retry_at = entry, inf
        if self.stream:
            self.stream.transport.wake(self.stream)

    def remove(self, entry: Entry, *, still_send: bool = False) -> None:
        self.entries.pop(entry.id, None)
        if not still_send:
            self._unsent.pop(entry.id, None)

    def ping(self) -> None:
        if self.stream:
            self._owes_ping, self.silent_since = True, min(self.silent_since, uptime())
            self.stream.transport.wake(self.stream)

    def is_idle(self) -> bool:
        return not (self.entries or self._unsent or self._owes_ping)

    def is_releasing(self) -> bool:
        return any(entry.state == RELEASING for entry in self.entries.values())

    def wake_by(self, when: float) -> None:
        if not self._timer or when < self._timer[0]:
            self.reactor.cancel(self._timer)
            self._timer = self.reactor.at(max(when, uptime()), self._review)

    def on_pause(self, pause: float, now: float) -> None:
        """Time in which our own process stood still is no outage of the sidecar."""
        self.thawed_at = now
        if self.silent_since < inf:
            self.silent_since = min(self.silent_since + pause, now)
        for entry in self.entries.values():
            if entry.since < inf:
                entry.since = min(entry.since + pause, now)

    def close(self, client: ClientState, done: Job) -> None:
        """Ends a client's calls, and the stream unless another client has some."""
        end = uptime() + GRACE

        def own() -> list[Entry]:
            return [entry for entry in self.entries.values() if entry.client is client]

        def look() -> None:
            if own() and uptime() < end:
                self.reactor.at(uptime() + STEP, look)
                return
            for release in own():
                release.time_out()
            if not self.entries:
                self._retire()
            done()

        for entry in own():
            entry.on_close()
        look()

    def request(self) -> bytes | None:
        if self._is_new:
            self._is_new = False
            self._unsent.clear()
            for entry in sorted(self.entries.values(), key=lambda entry: entry.state):
                self.send(entry)
        while self._unsent and self.stream:
            if command := self._unsent.popitem(last=False)[1].command(self.stream):
                return stamp(command)
        if self._owes_ping:
            self._owes_ping = False
            return stamp(Command(ping=Ping()))
        return None

    def on_message(self, message: bytes) -> None:
        self.silent_since, self.problem = inf, ""
        event = Event.FromString(message)
        if entry := self.entries.get(event.id):
            entry.on_event(event)
        elif not event.id and event.HasField("error"):
            log.error("the sidecar refused a command: %s", event.error.message)

    def on_end(self, status: Failure) -> None:
        self.stream = None
        self.problem = status.message if status.code != OK else "the sidecar ended the session"
        refusal = None if status.code in (OK, UNAVAILABLE) else error_of(status)
        if status.code == UNIMPLEMENTED:
            too_old = f"the sidecar at {self.address} is too old for this client; upgrade it"
            refusal = SidelockError(f"{too_old} ({status.message})")
        for entry in list(self.entries.values()):
            entry.on_break(refusal and type(refusal)(*refusal.args))
        self.silent_since = inf
        self.wake_by(self._open_at)

    def on_silence(self, problem: str) -> None:
        self.problem = problem

    def on_sound(self) -> None:
        pass

    def _review(self) -> None:
        now, self._timer = uptime(), None
        if self.entries:
            self.used_at = now
        elif not (self.stream and self.stream.is_sent) or now > self.used_at + IDLE_LIMIT:
            return self._retire()
        if now >= self._ping_at:
            self._ping_at = now + PING_PERIOD
            if self.entries:
                self.ping()
        wake = self._ping_at
        for entry in list(self.entries.values()):
            if now >= (limit := entry.limit(now)):
                entry.time_out()
            elif now >= entry.retry_at:
                self.send(entry)
            wake = min(wake, limit, entry.retry_at)
        if not self.stream and now >= self._open_at:
            self._open(now)
        self.wake_by(max(wake if self.stream else min(wake, self._open_at), now + STEP))

    def _open(self, now: float) -> None:
        # A connection of its own, so that no limit on streams puts it behind an observer.
        transport = self.reactor.fakes.get(self.address) or Link(self.reactor, self.address)
        self.stream = Stream(transport, SESSION, self)
        self._is_new, self._open_at = True, now + RETRY_PAUSE
        transport.open(self.stream)

    def _retire(self) -> None:
        self.reactor.cancel(self._timer)
        if self.reactor.sessions.get(self.address) is self:
            del self.reactor.sessions[self.address]
        if stream := self.stream:
            self.stream = None
            stream.transport.cancel(stream)


def stamp(command: Command) -> bytes:
    command.seq = int(uptime() * 1e9)
    return command.SerializeToString()

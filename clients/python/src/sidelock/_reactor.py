"""The one thread in each process that talks to sidecars.

It owns every connection, call and timer. Other threads only append jobs to its inbox, and signal
handlers never run on it. So there is no lock to leave taken and no state to leave half changed,
wherever the app is interrupted. `_loan` is the one exception.
"""

from __future__ import annotations

import _socket
import atexit
import contextlib
import heapq
import itertools
import os
import select
import socket
import sys
from _queue import Empty, SimpleQueue
from collections import deque
from typing import TYPE_CHECKING, Any, Protocol

from ._clock import uptime
from ._errors import SidelockError
from ._native import Job, Workers, log, new_lock, original, start_thread, thread_id

if TYPE_CHECKING:
    from ._call import Call
    from ._link import Link
    from ._loan import Loan
    from ._session import Session
    from ._stream import Transport

TICK = 0.25  # While there are calls, the inbox is read this often even if nobody rings.
STEP = 0.005  # Between two looks at something that is about to happen.
EXIT_PATIENCE = 1.0
CALLBACK_THREADS = 8
RESOLVER_THREADS = 2

Timer = list[Any]  # Its time, a number that breaks ties, and its job until that is cancelled.


class Channel(Protocol):
    socket: _socket.socket

    def flush(self) -> bool:
        """Writes what it can, and says whether it waits to write more."""

    def on_ready(self) -> None: ...


class Reactor:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.inbox: deque[Job] = deque()
        self.calls: set[Call] = set()
        self.channels: dict[int, Channel] = {}
        self.sessions: dict[str, Session] = {}
        self.links: dict[str, Link] = {}
        self.fakes: dict[str, Transport] = {}
        self.offer: Loan | None = None
        """Begins when the reactor next sleeps, and is then its `loan`."""
        self.loan: Loan | None = None
        self.callbacks, self.resolvers = Workers(CALLBACK_THREADS), Workers(RESOLVER_THREADS)
        self._timers: list[Timer] = []
        self._cancelled = 0
        self._order = itertools.count()
        self._running = new_lock()
        self._is_asleep = False
        self._bell, self._ear = (_socket.socket(fileno=s.detach()) for s in socket.socketpair())
        self._bell.setblocking(False)
        self._ear.setblocking(False)
        self.ear = self._ear.fileno()
        self._thread = 0
        self._turned_at = uptime()

    def post(self, job: Job) -> None:
        """Runs `job` on the reactor. Any thread may call this, and only this."""
        if not self.is_reachable():
            return
        if not self._running.locked():
            try:
                start_thread(self._run, ())
            except RuntimeError as error:
                raise SidelockError(f"the client cannot start its thread: {error}") from None
        self.inbox.append(job)
        if self._is_asleep:
            self.ring()

    def ring(self) -> None:
        """Wakes whoever polls `ear`."""
        with contextlib.suppress(BlockingIOError):
            self._bell.send(b"!")

    def is_reachable(self) -> bool:
        """A fork leaves the thread behind, and the interpreter's exit stops it."""
        return self.pid == os.getpid() and not sys.is_finalizing()

    def can_be_awaited(self) -> bool:
        """Not by its own thread, on which the garbage collector may run the app's finalizers."""
        return self.is_reachable() and thread_id() != self._thread

    def require_reachable(self) -> None:
        if self.pid != os.getpid():
            raise SidelockError(f"this call began before a fork, and stays in process {self.pid}")
        if sys.is_finalizing():
            raise SidelockError("the interpreter is shutting down")
        if thread_id() == self._thread:
            raise SidelockError("a finalizer on the client's own thread cannot wait for a call")

    def at(self, when: float, job: Job) -> Timer:
        """Runs `job` once everything that had arrived by `when` has been read."""
        timer = [when, next(self._order), job]
        heapq.heappush(self._timers, timer)
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer and timer[2]:
            timer[2] = None
            self._cancelled += 1

    def close_sockets(self) -> None:
        for each in (self._bell, self._ear, *(c.socket for c in self.channels.values())):
            with contextlib.suppress(OSError):
                each.close()

    def finish_clean_ups(self) -> None:
        """Gives unlocks that nobody waits for a moment, before the process exits."""
        done: SimpleQueue[None] = SimpleQueue()

        def look() -> None:
            if any(session.is_releasing() for session in self.sessions.values()):
                self.at(uptime() + STEP, look)
            else:
                done.put(None)

        if self._running.locked() and self.is_reachable():
            self.post(look)
            with contextlib.suppress(Empty):
                done.get(timeout=EXIT_PATIENCE)

    def _run(self) -> None:
        # Callers who race, or who were interrupted, may each have started a thread.
        if not self._running.acquire(False):
            return
        self._thread = thread_id()
        while True:
            try:
                self._turn()
            except Exception as error:  # noqa: BLE001 - every hold depends on this thread
                log.error("the client's thread met an error", exc_info=error)

    def _turn(self) -> None:
        writers = [fd for fd, channel in list(self.channels.items()) if channel.flush()]
        due = self._next_due()
        # Read before the sockets are, so that no pause can put a timer ahead of a renewal.
        now = uptime()
        gap, self._turned_at = now - self._turned_at, now
        if gap > 2 * TICK:
            for session in self.sessions.values():
                session.on_pause(gap - TICK, now)
        for fd in self._sleep(writers, max(due - now, 0)):
            if channel := self.channels.get(fd):
                channel.on_ready()
        while self._timers and self._timers[0][0] <= now:
            timer = heapq.heappop(self._timers)
            job, timer[2] = timer[2], None
            if job:
                job()
            else:
                self._cancelled -= 1
        for _ in range(len(self.inbox)):
            self.inbox.popleft()()

    def _sleep(self, writers: list[int], timeout: float) -> list[int]:
        readers, loan, self.offer = [self.ear, *self.channels], self.offer, None
        self._is_asleep = True
        timeout = 0 if self.inbox else min(timeout, TICK if self.calls or self.sessions else 3600)
        if loan and not writers and (term := loan.begin()):
            readers.remove(loan.fd)
            self.loan, timeout = loan, min(timeout, term)
        try:
            ready = wait_for(readers, writers, timeout)
        finally:
            self._is_asleep = False
            if loan := self.loan:
                self.loan = None
                loan.recall()
        if loan or self.ear in ready:
            with contextlib.suppress(BlockingIOError):
                self._ear.recv(4096)
        return [*ready, loan.fd] if loan else ready

    def _next_due(self) -> float:
        if self._cancelled > 64 + len(self._timers) // 2:
            self._timers = [timer for timer in self._timers if timer[2]]
            heapq.heapify(self._timers)
            self._cancelled = 0
        return self._timers[0][0] if self._timers else float("inf")


if sys.platform == "win32":

    def wait_for(readers: list[int], writers: list[int], timeout: float) -> list[int]:
        ready = original("select", "select")(readers, writers, writers, timeout)
        return list(set().union(*ready))

else:

    def wait_for(readers: list[int], writers: list[int], timeout: float) -> list[int]:
        poll = original("select", "poll")()
        for fd in readers:
            poll.register(fd, select.POLLIN | (select.POLLOUT if fd in writers else 0))
        return [fd for fd, _ in poll.poll(timeout * 1000)]


# By process id, because some servers fork without running Python's hooks.
_reactors: dict[int, Reactor] = {}


def current_reactor() -> Reactor:
    pid = os.getpid()
    if reactor := _reactors.get(pid):
        return reactor
    patcher = sys.modules.get("eventlet.patcher")
    if patcher and patcher.is_monkey_patched("thread"):
        raise SidelockError("sidelock cannot run under eventlet's monkey patch; use gevent")
    return _reactors.setdefault(pid, Reactor())


def _leave_the_parent() -> None:
    """A child's copy of a connection would hide its parent's death from the sidecar."""
    while _reactors:
        _reactors.popitem()[1].close_sockets()


@atexit.register
def _before_exit() -> None:
    if reactor := _reactors.get(os.getpid()):
        reactor.finish_clean_ups()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_the_parent)

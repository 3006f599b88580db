"""How the reactor reaches a caller: a thread, a greenlet or an asyncio task."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import sys
import threading
from _queue import Empty, SimpleQueue
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

from ._clock import uptime
from ._native import Job, original
from ._reactor import Reactor

FORK_CHECK_PERIOD = 1.0
STOP_PERIOD = 0.1  # Between two looks at an event of the app's, which cannot wake a mailbox.


class Mailbox(Protocol):
    """The reactor's side. None of these blocks or raises."""

    def put(self, item: object, /) -> None: ...

    def spawn(self, job: Job) -> None:
        """Runs the app's callback where the caller would expect it."""

    def is_deserted(self) -> bool:
        """Whether the caller can never run again."""


class ThreadMailbox:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._queue: SimpleQueue[object] = SimpleQueue()

    def put(self, item: object, /) -> None:
        self._queue.put(item)

    def spawn(self, job: Job) -> None:
        self._reactor.callbacks.submit(job)

    def is_deserted(self) -> bool:
        return False

    def get(self, timeout: float) -> object:
        return self._queue.get(timeout=timeout)

    def receive(self) -> Any:
        """The next item. One that is an exception is raised."""
        while True:
            self._reactor.require_reachable()
            try:
                item = self.get(FORK_CHECK_PERIOD)
            except Empty:
                continue
            return _open(item)

    def receive_unless(self, stop: threading.Event) -> Any:
        """As `receive`, but `None` once the event is set."""
        while not stop.is_set():
            self._reactor.require_reachable()
            try:
                item = self.get(STOP_PERIOD)
            except Empty:
                continue
            return _open(item)
        return None


class GreenletMailbox(ThreadMailbox):
    def __init__(self, reactor: Reactor) -> None:
        import gevent.queue

        self._reactor, self._queue = reactor, gevent.queue.Queue()
        self._spawn = gevent.spawn
        self._on_hub = gevent.get_hub().loop.run_callback_threadsafe

    def put(self, item: object, /) -> None:
        self._on_hub(self._queue.put_nowait, item)

    def spawn(self, job: Job) -> None:
        self._on_hub(self._spawn, job)


def blocking_mailbox(reactor: Reactor) -> ThreadMailbox:
    # Asked on every call, as a server may patch long after the client was made.
    monkey = sys.modules.get("gevent.monkey")
    is_patched = monkey and monkey.is_anything_patched()
    return GreenletMailbox(reactor) if is_patched else ThreadMailbox(reactor)


class TaskMailbox:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor, self._loop = reactor, asyncio.get_running_loop()
        self._items: deque[object] = deque()
        self._arrival: asyncio.Future[None] | None = None

    def put(self, item: object, /) -> None:
        self._on_loop(self._deliver, item)

    def spawn(self, job: Job) -> None:
        self._on_loop(_run_callback, job)

    def is_deserted(self) -> bool:
        return self._loop.is_closed()

    async def receive(self) -> Any:
        """The next item. One that is an exception is raised."""
        self._reactor.require_reachable()
        if not self._items:
            self._arrival = self._loop.create_future()
            await self._arrival
        return _open(self._items.popleft())

    def _on_loop(self, function: Any, argument: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(function, argument)

    def _deliver(self, item: object) -> None:
        self._items.append(item)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


async def despite_cancellation(wait: Callable[[], Awaitable[object]]) -> None:
    """Calls `wait` again after each cancellation, and passes that on only once it has ended."""
    cancellation = None
    try:
        while True:
            try:
                await wait()
                return
            except asyncio.CancelledError as error:
                cancellation = error
    finally:
        if cancellation:
            raise cancellation


_callback_tasks: set[asyncio.Future[object]] = set()  # The loop keeps only weak references.


def _run_callback(job: Job) -> None:
    if inspect.iscoroutine(result := job()):
        _callback_tasks.add(task := asyncio.create_task(result))
        task.add_done_callback(_callback_tasks.discard)


def _open(item: object) -> object:
    if isinstance(item, Exception):
        raise item
    return item


if TYPE_CHECKING:
    _Event = threading.Event
else:
    _Event = original("threading", "Event")


class LostEvent(_Event):
    """A `threading.Event` without a lock, which the reactor can set without ever blocking.

    Threads and greenlets can both wait for it. It asks `is_lost` too, because after a pause the
    app may run before the reactor does.
    """

    def __init__(self, reactor: Reactor, is_lost: Callable[[], bool]) -> None:
        self._reactor, self._is_lost, self._flag = reactor, is_lost, False
        self._waiters: set[ThreadMailbox] = set()

    def is_set(self) -> bool:
        return self._flag or self._is_lost()

    def set(self) -> None:
        self._flag = True
        for waiter in self._waiters.copy():
            waiter.put(None)

    def clear(self) -> None:
        self._flag = False

    def wait(self, timeout: float | None = None) -> bool:
        end = float("inf") if timeout is None else uptime() + timeout
        mailbox = blocking_mailbox(self._reactor)
        try:
            self._waiters.add(mailbox)
            while not self.is_set() and (left := end - uptime()) > 0:
                with contextlib.suppress(Empty):
                    mailbox.get(min(left, FORK_CHECK_PERIOD))
            return self.is_set()
        finally:
            self._waiters.discard(mailbox)


class AsyncLostEvent(asyncio.Event):
    """Asks `is_lost` too, because a blocked loop has not run `set`."""

    def __init__(self, is_lost: Callable[[], bool]) -> None:
        super().__init__()
        self._is_lost = is_lost

    def is_set(self) -> bool:
        return super().is_set() or self._is_lost()

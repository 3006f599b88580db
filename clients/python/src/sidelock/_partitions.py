"""The app's side of `partitions`: its work on threads or tasks, and the call that waits."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from ._block import OnQueued, finished, require_blocking, require_work
from ._call import ClientState
from ._claim import Claim
from ._mailbox import LostEvent, Mailbox, TaskMailbox, blocking_mailbox, despite_cancellation
from ._native import log
from ._reactor import current_reactor
from ._requests import Plan
from ._types import Queued
from ._worker import Done, Trouble, Worker

OnError = Callable[[BaseException], object]


class BasePartition:
    """A partition that this worker owns."""

    number: int
    """From 0."""
    fencing_token: int
    """Higher than the token of every earlier owner of this partition."""

    def __init__(self, number: int, claim: Claim) -> None:
        assert claim.grant
        self.number, self.fencing_token, self._claim = number, claim.grant.fencing_token, claim

    def check(self) -> None:
        """Raises `LostError` unless its lock is live. It still is while the work stops to move."""
        if loss := self._claim.loss():
            raise loss

    def __repr__(self) -> str:
        return f"<Partition {self._claim.plan.target.name!r} with token {self.fencing_token}>"


class Partition(BasePartition):
    """A partition that this worker owns."""

    stopped: threading.Event
    """Set when the work has to return, or has. `is_set` reads the clock, as `check` does."""

    def __init__(self, number: int, claim: Claim, membership: Claim) -> None:
        super().__init__(number, claim)
        self.stopped = LostEvent(claim.reactor, lambda: claim.is_lost() or membership.is_lost())


class Group(NamedTuple):
    """All that the caller of `partitions` said."""

    client: ClientState
    plan: Plan
    work: Callable[[Any], object]
    on_queued: OnQueued | None
    on_error: OnError | None


def serve(group: Group, stop: threading.Event | None) -> None:
    require_work(group.work, group.on_queued, group.on_error)
    require_blocking(group.work, group.on_queued, group.on_error)
    if stop is not None and not hasattr(stop, "is_set"):
        raise TypeError(f"stop must be a threading.Event, not {stop!r}")
    mailbox = blocking_mailbox(reactor := current_reactor())

    def new_runner(number: int, claim: Claim, membership: Claim) -> _ThreadRunner:
        return _ThreadRunner(group.work, Partition(number, claim, membership), mailbox)

    def follow(stop: threading.Event | None) -> None:
        while news := mailbox.receive_unless(stop) if stop else mailbox.receive():
            with _handling(worker, news):
                _tell(group, news)

    worker = Worker(reactor, group.client, group.plan, mailbox, new_runner)
    try:
        reactor.post(worker.start)
        follow(stop)
    finally:
        reactor.post(worker.leave)
        follow(None)


async def serve_async(group: Group) -> None:
    require_work(group.work, group.on_queued, group.on_error)
    mailbox, context = TaskMailbox(reactor := current_reactor()), contextvars.copy_context()

    def new_runner(number: int, claim: Claim, membership: Claim) -> _TaskRunner:
        async def run() -> None:
            is_wanted = not (claim.is_lost() or membership.is_lost())
            if is_wanted and inspect.isawaitable(result := group.work(partition)):
                await result

        partition = BasePartition(number, claim)
        return _TaskRunner(run, mailbox, context)

    async def follow() -> None:
        while news := await mailbox.receive():
            with _handling(worker, news):
                if inspect.isawaitable(result := _tell(group, news)):
                    await result

    worker = Worker(reactor, group.client, group.plan, mailbox, new_runner)
    try:
        reactor.post(worker.start)
        await follow()
    finally:
        reactor.post(worker.leave)
        await despite_cancellation(follow)


class _ThreadRunner:
    def __init__(
        self, work: Callable[[Partition], object], partition: Partition, mailbox: Mailbox
    ) -> None:
        self._work, self._partition, self._mailbox = work, partition, mailbox

    def start(self, done: Done) -> None:
        def start_thread() -> None:
            name = f"sidelock-partition-{self._partition.number}"
            try:
                # A daemon, as it is the caller who waits for it.
                threading.Thread(target=self._run, args=[done], name=name, daemon=True).start()
            except RuntimeError as error:
                done(error)

        self._mailbox.spawn(start_thread)

    def stop(self) -> None:
        self._partition.stopped.set()

    def _run(self, done: Done) -> None:
        try:
            if not self._partition.stopped.is_set():
                finished(self._work, self._work(self._partition))
        except BaseException as error:  # noqa: BLE001 - it goes to on_error
            done(error)
        else:
            done(None)


class _TaskRunner:
    _task: asyncio.Future[None]

    def __init__(
        self, run: Callable[[], Awaitable[None]], mailbox: Mailbox, context: contextvars.Context
    ) -> None:
        self._run, self._mailbox, self._context = run, mailbox, context

    def start(self, done: Done) -> None:
        def start_task() -> None:
            self._task = task = asyncio.ensure_future(self._run())
            task.add_done_callback(lambda _: done(None if task.cancelled() else task.exception()))

        self._mailbox.spawn(lambda: self._context.run(start_task))

    def stop(self) -> None:
        self._mailbox.spawn(lambda: self._task.cancel())


def _tell(group: Group, news: Queued | Trouble) -> object:
    if isinstance(news, Queued):
        return group.on_queued and group.on_queued(news)
    if group.on_error:
        return group.on_error(news.error)
    log.warning("a worker met an error with %r", news.name, exc_info=news.error)
    return None


@contextlib.contextmanager
def _handling(worker: Worker, news: Queued | Trouble) -> Iterator[None]:
    """Only the app ends a worker, and a callback that fails has not asked for that."""
    worker.troubles_read += isinstance(news, Trouble)
    try:
        yield
    except Exception:  # noqa: BLE001 - it is logged
        log.exception("a callback failed")

"""What `lock` and `campaign` return: a context manager that is also a decorator."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Generic, ParamSpec, TypeVar, cast

from ._call import ClientState
from ._claim import Claim
from ._errors import LostError, SidelockError
from ._hold import BaseHold
from ._loan import offer
from ._mailbox import (
    AsyncLostEvent,
    LostEvent,
    Mailbox,
    TaskMailbox,
    ThreadMailbox,
    blocking_mailbox,
)
from ._native import log, thread_id
from ._ownership import abandon_with, marks_the_statement, statement_or
from ._reactor import Reactor, current_reactor
from ._requests import Plan, clip_owner
from ._types import Queued

OnLost = Callable[[LostError], object]
OnQueued = Callable[[Queued], object]

H = TypeVar("H", bound=BaseHold[Any])
P = ParamSpec("P")
T = TypeVar("T")

_CONTEXTS = (contextlib.AbstractContextManager, contextlib.AbstractAsyncContextManager)


class Order:
    """All that the caller of `lock` or `campaign` said."""

    def __init__(
        self, client: ClientState, plan: Plan, on_lost: OnLost | None, on_queued: OnQueued | None
    ) -> None:
        for callback in (on_lost, on_queued):
            if callback is not None and not callable(callback):
                raise TypeError(f"on_lost and on_queued must be functions, not {callback!r}")
        self.client, self.plan, self.on_lost, self.on_queued = client, plan, on_lost, on_queued


class _BaseBlock(Generic[H]):
    _claim: Claim

    def __init__(self, order: Order, kind: type[H]) -> None:
        self._order, self._kind = order, kind

    def _new_claim(self, reactor: Reactor, mailbox: Mailbox, caller: str) -> Claim:
        order = self._order
        owner = clip_owner(order.plan.owner or f"pid {reactor.pid}/{caller}")
        claim = Claim(reactor, order.client, order.plan, owner, mailbox)
        first: object = vars(self).setdefault("_claim", claim)
        if first is not claim:
            raise RuntimeError("this has been entered before; call lock() for each block")
        return claim

    def _report_losses(self, mailbox: Mailbox, set_lost: Callable[[], None]) -> None:
        """Raises instead if the grant ran out on its way to the caller."""
        claim, on_lost = self._claim, self._order.on_lost

        def report(loss: LostError) -> None:
            set_lost()
            if on_lost:
                mailbox.spawn(lambda: on_lost(loss))

        if not (loss := claim.loss()):
            claim.on_lost = report
            loss = claim.loss()
        if loss:
            raise loss

    def _judge(self, outcome: SidelockError | None, body_error: object) -> None:
        if isinstance(outcome, LostError):
            if body_error is None:
                raise outcome
        elif outcome:
            # Raising would look like "never got the lock" to the caller, whose work is done.
            name = self._order.plan.target.name
            log.warning("%r stays taken until its ttl ends: %s", name, outcome)

    def _leave_without_waiting(self, body_error: object) -> None:
        claim = self._claim
        claim.reactor.post(claim.abandon)
        # A forked child frees nothing, and was never protected.
        if claim.reactor.pid != os.getpid():
            self._judge(claim.loss(), body_error)


class Block(_BaseBlock[H]):
    """Holds a lock for one `with` block, or for every call of the function that it decorates."""

    def __enter__(self) -> H:
        require_blocking(self._order.on_lost, self._order.on_queued)
        reactor, thread = current_reactor(), threading.current_thread()
        mailbox = blocking_mailbox(reactor)
        claim = self._new_claim(reactor, mailbox, f"{thread.name}:{thread.ident}")
        abandon_with(statement_or(self), claim)
        try:
            loan = reactor.loan if type(mailbox) is ThreadMailbox else None
            if not (loan and loan.lock(claim)):
                reactor.post(claim.start)
            while isinstance(news := mailbox.receive(), Queued):
                if self._order.on_queued:
                    self._order.on_queued(news)
            lost = LostEvent(reactor, claim.is_lost)
            self._report_losses(mailbox, lost.set)
            return self._kind(self, claim, news, lost)
        except BaseException:
            reactor.post(claim.decline)
            raise

    @marks_the_statement
    def __exit__(self, error_type: object, error: object, traceback: object, /) -> None:
        claim = self._claim
        reactor = claim.reactor
        if not reactor.can_be_awaited():
            return self._leave_without_waiting(error_type)
        mailbox = blocking_mailbox(reactor)
        thread = thread_id() if type(mailbox) is ThreadMailbox else None

        def deliver(outcome: object) -> None:
            mailbox.put((outcome,))  # In a tuple, so that an error is returned and not raised.

        def deliver_and_lend(outcome: object) -> None:
            deliver(outcome)
            if thread and (session := reactor.sessions.get(claim.client.address)):
                offer(session, thread)

        loan = reactor.loan if thread else None
        try:
            if not (loan and loan.release(claim, deliver)):
                reactor.post(lambda: claim.release(deliver_and_lend))
        except BaseException:
            reactor.post(claim.abandon)
            raise
        self._judge(mailbox.receive()[0], error_type)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        _refuse_generators(function)
        if inspect.iscoroutinefunction(function):
            return cast(Callable[P, T], AsyncBlock(self._order, BaseHold)(function))

        @functools.wraps(function)
        def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            with Block(self._order, self._kind):
                return finished(function, function(*args, **kwargs))

        return locked


class AsyncBlock(_BaseBlock[H]):
    """Holds a lock for one `async with` block, or for every call of a decorated function."""

    async def __aenter__(self) -> H:
        reactor, task = current_reactor(), asyncio.current_task()
        mailbox = TaskMailbox(reactor)
        claim = self._new_claim(reactor, mailbox, f"{task and task.get_name()}:{id(task)}")
        abandon_with(self, claim)
        try:
            reactor.post(claim.start)
            while isinstance(news := await mailbox.receive(), Queued):
                on_queued = self._order.on_queued
                if on_queued and inspect.isawaitable(result := on_queued(news)):
                    await result
            lost = AsyncLostEvent(claim.is_lost)
            self._report_losses(mailbox, lambda: mailbox.spawn(lost.set))
            return self._kind(self, claim, news, lost)
        except BaseException:
            reactor.post(claim.decline)
            raise

    async def __aexit__(self, error_type: object, error: object, traceback: object, /) -> None:
        claim = self._claim
        if not claim.reactor.can_be_awaited():
            return self._leave_without_waiting(error_type)
        try:
            mailbox = TaskMailbox(claim.reactor)
        except RuntimeError:  # No loop runs: the garbage collector is closing the coroutine.
            return self._leave_without_waiting(error_type)
        claim.reactor.post(lambda: claim.release(lambda outcome: mailbox.put((outcome,))))
        self._judge((await mailbox.receive())[0], error_type)

    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, T]]
    ) -> Callable[P, Coroutine[Any, Any, T]]:
        _refuse_generators(function)

        @functools.wraps(function)
        async def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            async with AsyncBlock(self._order, self._kind):
                result = function(*args, **kwargs)
                return finished(function, await result if inspect.isawaitable(result) else result)

        return locked


def require_blocking(*functions: object) -> None:
    for function in functions:
        if function and inspect.iscoroutinefunction(function):
            raise TypeError(f"nothing would await {function!r}; use sidelock.aio.Client")


def require_work(work: Callable[..., object], *callbacks: object) -> None:
    for function in (work, *(each for each in callbacks if each is not None)):
        if not callable(function):
            raise TypeError(f"work and callbacks must be functions, not {function!r}")
    _refuse_generators(work)


def _refuse_generators(function: Callable[..., object]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise runs_later(function)


def finished(function: Callable[..., object], result: T) -> T:
    """Refuses the result of a function whose body another decorator has kept from running."""
    if inspect.iscoroutine(result):
        result.close()
        raise runs_later(function)
    generator = getattr(result, "gen", None) if isinstance(result, _CONTEXTS) else result
    if inspect.isgenerator(generator) or inspect.isasyncgen(generator):
        _refuse_generators(inspect.unwrap(function))
    return result


def runs_later(function: object) -> TypeError:
    name = getattr(function, "__qualname__", function)
    return TypeError(
        f"the body of {name} runs after the call returns, and would run unlocked; "
        "take the lock inside it"
    )

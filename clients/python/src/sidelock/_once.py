"""Work that runs once, as docs/clients/session.md describes it."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.message import Message

from ._block import AsyncBlock, Block, Order, finished, require_blocking, require_work, runs_later
from ._call import GRACE, Unary
from ._claim import SHORT_PATIENCE
from ._clock import uptime
from ._errors import LostError
from ._hold import BaseHold
from ._mailbox import LostEvent, Mailbox, TaskMailbox, blocking_mailbox, despite_cancellation
from ._reactor import current_reactor
from ._requests import duration_of
from ._types import Outcome, Seconds
from .v1.once_pb2 import FinishRequest, FinishResponse, GetRecordRequest, GetRecordResponse

MOST_SENT = 4097  # Enough for the sidecar to see that a result is too large.

Result = bytes | str | None


class Once:
    """One call. Its two ways to run differ only in how they wait."""

    _outcome: Outcome
    _cancellation: asyncio.CancelledError | None = None

    def __init__(self, order: Order, keep: Seconds, work: Callable[[Any], object]) -> None:
        require_work(work)
        self._order, self._keep, self._work = order, duration_of("keep", keep), work
        self._reactor = reactor = current_reactor()
        self._began = uptime()
        self._answered = LostEvent(reactor, lambda: not reactor.is_reachable())

    def run(self, kind: type[BaseHold[Any]]) -> Outcome:
        require_blocking(self._work, self._order.on_queued)
        mailbox = blocking_mailbox(self._reactor)
        self._ask_for_record(mailbox)
        if not self._is_done(mailbox.receive()):
            with self._outcome_stands(), Block(self._order_now(), kind) as hold:
                self._ask_for_record(mailbox)  # The last holder may have done the work.
                if not self._is_done(mailbox.receive()):
                    hold.check()
                    with self._finishing(hold, self._work(hold), mailbox):
                        try:
                            mailbox.receive()
                        finally:
                            self._answered.wait()  # Even after Ctrl-C, the unlock has to follow.
        return self._outcome

    async def run_async(self, kind: type[BaseHold[Any]]) -> Outcome:
        mailbox = TaskMailbox(self._reactor)
        self._ask_for_record(mailbox)
        if not self._is_done(await mailbox.receive()):
            with self._outcome_stands():
                async with AsyncBlock(self._order_now(), kind) as hold:
                    self._ask_for_record(mailbox)
                    if not self._is_done(await mailbox.receive()):
                        await self._supervise(asyncio.create_task(self._work_async(hold, mailbox)))
        return self._outcome

    async def _supervise(self, task: asyncio.Task[None]) -> None:
        """Passes cancellations on. In the caller's own task, the work could swallow one unseen."""
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                self._cancellation = error
                task.cancel()
        task.result()
        if self._cancellation:
            raise self._cancellation

    async def _work_async(self, hold: BaseHold[Any], mailbox: TaskMailbox) -> None:
        hold.check()
        if inspect.isawaitable(result := self._work(hold)):
            result = await result
        # Work that was told to stop may have returned normally, halfway.
        if not self._cancellation:
            with self._finishing(hold, result, mailbox):
                await despite_cancellation(mailbox.receive)

    def _order_now(self) -> Order:
        """With what is left of its `wait`."""
        order, plan = self._order, self._order.plan
        if plan.wait is not None and plan.wait > 0:
            # Never zero, for which a claim would send the request's own `wait`.
            plan = plan._replace(wait=max(self._began + plan.wait - uptime(), 1e-9))
        return Order(order.client, plan, None, order.on_queued)

    def _ask_for_record(self, mailbox: Mailbox) -> None:
        plan, patience = self._order_now().plan, self._order.client.patience
        if plan.wait is not None:
            patience = max(plan.wait + GRACE, min(patience, SHORT_PATIENCE))
        request = GetRecordRequest(name=plan.target.name, keep=self._keep)
        self._ask("OnceService/GetRecord", request, GetRecordResponse, mailbox, patience)

    def _is_done(self, reply: GetRecordResponse) -> bool:
        if is_done := reply.HasField("record"):
            self._outcome = Outcome(ran=False, result=reply.record.result)
        return is_done

    @contextlib.contextmanager
    def _finishing(self, hold: BaseHold[Any], result: object, mailbox: Mailbox) -> Iterator[None]:
        """Records the work. The block waits for the answer."""
        hold.check()
        if inspect.isgenerator(finished(self._work, result)) or inspect.isasyncgen(result):
            raise runs_later(self._work)
        data = _bytes_of(result)
        # Even with a useless result the work is done, and must not run again.
        sent = (data or b"")[:MOST_SENT]
        request = FinishRequest(handle=hold._handle(), keep=self._keep, result=sent)
        self._ask("OnceService/Finish", request, FinishResponse, mailbox, None)
        yield
        if data is None:
            raise TypeError(
                f"work must return bytes, a string or None, not {type(result).__name__}; "
                "it is recorded as done, with an empty result"
            )
        self._outcome = Outcome(ran=True, result=data)

    @contextlib.contextmanager
    def _outcome_stands(self) -> Iterator[None]:
        """Once the work is recorded, a loss that the unlock finds changes nothing."""
        try:
            yield
        except LostError:
            if not hasattr(self, "_outcome"):
                raise

    def _ask(
        self,
        method: str,
        request: Message,
        reply: type[Message],
        mailbox: Mailbox,
        patience: float | None,
    ) -> None:
        def deliver(answer: object) -> None:
            self._answered.set()
            mailbox.put(answer)

        self._answered.clear()
        call = Unary(self._reactor, self._order.client, method, request, reply, deliver, patience)
        self._reactor.post(call.start)


def _bytes_of(result: object) -> bytes | None:
    if result is None:
        return b""
    if isinstance(result, str):
        return result.encode(errors="replace")
    return bytes(result) if isinstance(result, bytes | bytearray | memoryview) else None

"""`sidelock.Client` for asyncio. Renewals run on threads, so a busy event loop costs no lock."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Self, TypeVar, Unpack

from ._client import BaseHold, OnLost, proclaim, read_leader
from ._errors import LostError
from ._keeper import Keeper
from ._observer import Observer
from ._sidecar import Calls, Sidecar
from ._types import CampaignOptions, Leader, LockOptions, Observation

__all__ = ["Client", "Hold", "Leadership"]

T = TypeVar("T")
H = TypeVar("H", bound="Hold")


class Client:
    """Talks to one sidecar, as `sidelock.Client` does."""

    def __init__(self, address: str | None = None) -> None:
        self._sidecar = Sidecar(address)

    def lock(
        self, name: str, *, on_lost: OnLost | None = None, **options: Unpack[LockOptions]
    ) -> AbstractAsyncContextManager["Hold"]:
        """Holds the lock for an `async with` block. Leaving it raises `LostError` after a loss.

        `on_lost` runs on the event loop.
        """
        return self._holding(Hold, self._sidecar.lock(name, options), on_lost)

    def campaign(
        self,
        name: str,
        value: bytes | str = b"",
        *,
        on_lost: OnLost | None = None,
        **options: Unpack[CampaignOptions],
    ) -> AbstractAsyncContextManager["Leadership"]:
        """Leads the election for an `async with` block, then resigns."""
        return self._holding(Leadership, self._sidecar.campaign(name, value, options), on_lost)

    async def leader(self, name: str) -> Leader | None:
        """The leader of the election, if there is one."""
        return await _in_thread(lambda: read_leader(self._sidecar, name))

    async def observe(self, name: str) -> AsyncGenerator[Observation, None]:
        """Yields the state of the election at once, then on every change."""
        observer = Observer(self._sidecar, name)
        changes = observer.changes()
        try:
            while observation := await _in_thread(lambda: next(changes, None)):
                yield observation
        finally:
            observer.stop()

    async def close(self) -> None:
        """Ends all calls. Holds that are still live are lost, not released."""
        await _in_thread(self._sidecar.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @asynccontextmanager
    async def _holding(
        self, kind: type[H], calls: Calls, on_lost: OnLost | None
    ) -> AsyncIterator[H]:
        loop, lost = asyncio.get_running_loop(), asyncio.Event()

        def report(error: LostError) -> None:
            loop.call_soon_threadsafe(lost.set)
            if on_lost:
                loop.call_soon_threadsafe(on_lost, error)

        keeper = Keeper(self._sidecar, calls, report)
        keeper.start()
        try:
            await asyncio.wrap_future(keeper.granted)
        except asyncio.CancelledError:
            keeper.abandon()
            raise
        try:
            yield kind(keeper, lost)
        finally:
            loss = await _in_thread(keeper.release)
        if loss:
            raise loss


class Hold(BaseHold[asyncio.Event]):
    """A lock that is held, and renewed in the background."""


class Leadership(Hold):
    """The hold of an election's leader."""

    async def proclaim(self, value: bytes | str) -> None:
        """Changes the leader's value without a new election."""
        await _in_thread(lambda: proclaim(self._keeper, value))


def _in_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike `asyncio.to_thread`, this never queues behind other work and always runs `call`."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:  # noqa: BLE001 - whoever awaits the result gets it
            result.set_exception(error)

    threading.Thread(target=run, name="sidelock", daemon=True).start()
    return asyncio.wrap_future(result)

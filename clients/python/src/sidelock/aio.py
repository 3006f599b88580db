"""`sidelock.Client` for asyncio. One thread reads all renewals, so a busy loop costs no lock."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable

from typing_extensions import Self, Unpack

from ._block import AsyncBlock, OnLost, OnQueued, Order
from ._client import BaseClient, leader_in
from ._hold import BaseHold
from ._mailbox import TaskMailbox
from ._observer import Observer
from ._once import Once, Result
from ._partitions import BasePartition as Partition
from ._partitions import Group, OnError, serve_async
from ._reactor import current_reactor
from ._requests import campaign_plan, lock_plan, membership_plan, once_plan
from ._types import CampaignOptions, Leader, LockOptions, Observation, OnceOptions, Outcome, Seconds

__all__ = ["Client", "Hold", "Leadership", "Partition"]


class Client(BaseClient):
    """Talks to one sidecar, as `sidelock.Client` does. It is tied to no event loop."""

    def lock(
        self,
        name: str,
        *,
        on_lost: OnLost | None = None,
        on_queued: OnQueued | None = None,
        **options: Unpack[LockOptions],
    ) -> AsyncBlock[Hold]:
        """Holds the lock for an `async with` block, or for each call of an async function.

        Leaving the block raises `LostError` after a loss. The callbacks run on the event loop, and
        may be async.
        """
        return AsyncBlock(Order(self._state, lock_plan(name, options), on_lost, on_queued), Hold)

    def campaign(
        self,
        name: str,
        value: bytes | str = b"",
        *,
        on_lost: OnLost | None = None,
        on_queued: OnQueued | None = None,
        **options: Unpack[CampaignOptions],
    ) -> AsyncBlock[Leadership]:
        """Leads the election for an `async with` block, then resigns."""
        plan = campaign_plan(name, value, options)
        return AsyncBlock(Order(self._state, plan, on_lost, on_queued), Leadership)

    async def partitions(
        self,
        name: str,
        count: int,
        work: Callable[[Partition], Awaitable[object]],
        *,
        ttl: Seconds | None = None,
        on_queued: OnQueued | None = None,
        on_error: OnError | None = None,
    ) -> None:
        """As `sidelock.Client.partitions`, with a task for each partition.

        That task is cancelled when its work has to stop. To leave the group, cancel this call.
        """
        plan = membership_plan(name, count, ttl)
        await serve_async(Group(self._state, plan, work, on_queued, on_error))

    async def once(
        self,
        name: str,
        keep: Seconds,
        work: Callable[[Hold], Awaitable[Result]],
        *,
        on_queued: OnQueued | None = None,
        **options: Unpack[OnceOptions],
    ) -> Outcome:
        """As `sidelock.Client.once`, with a task for the work.

        Work that was cancelled is never recorded. After it, a cancellation waits for its record.
        """
        order = Order(self._state, once_plan(name, options), None, on_queued)
        return await Once(order, keep, work).run_async(Hold)

    async def check(self, name: str, token: int) -> bool:
        """Whether the hold with this fencing token had the lock when etcd was read."""
        mailbox = TaskMailbox(reactor := current_reactor())
        self._ask_check(reactor, mailbox, name, token)
        return bool((await mailbox.receive()).held)

    async def leader(self, name: str) -> Leader | None:
        """The leader of the election, if there is one."""
        mailbox = TaskMailbox(reactor := current_reactor())
        self._ask_leader(reactor, mailbox, name)
        return leader_in(await mailbox.receive())

    async def observe(self, name: str) -> AsyncGenerator[Observation, None]:
        """Yields the state of the election at once, then on every change."""
        mailbox = TaskMailbox(reactor := current_reactor())
        observer = Observer(reactor, self._state, name, mailbox)
        try:
            reactor.post(observer.start)
            while True:
                reactor.post(observer.ask)
                if not (observation := await mailbox.receive()):
                    return
                yield observation
        finally:
            reactor.post(observer.finish)

    async def close(self) -> None:
        """Ends all calls. Holds that are still live are lost, not released."""
        mailbox = TaskMailbox(reactor := current_reactor())
        self._ask_to_close(reactor, mailbox)
        await mailbox.receive()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Hold(BaseHold[asyncio.Event]):
    """A lock that is held, and renewed in the background."""

    async def extend(self, ttl: Seconds | None = None, *, min_hold: Seconds | None = None) -> None:
        """Gives the hold a new `ttl`, or a `min_hold` from now. Zero gives that up."""
        self._extend(ttl, min_hold, mailbox := TaskMailbox(self._claim.reactor))
        await mailbox.receive()


class Leadership(Hold):
    """The hold of an election's leader."""

    async def proclaim(self, value: bytes | str) -> None:
        """Changes the leader's value without a new election."""
        self._proclaim(value, mailbox := TaskMailbox(self._claim.reactor))
        await mailbox.receive()

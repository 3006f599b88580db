from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from typing import Any

from google.protobuf.message import Message
from typing_extensions import Self, Unpack

from ._address import parse_address
from ._block import Block, OnLost, OnQueued, Order
from ._call import ClientState, Unary
from ._hold import BaseHold
from ._mailbox import Mailbox, blocking_mailbox
from ._observer import Observer, leader_of
from ._once import Once, Result
from ._partitions import Group, OnError, Partition, serve
from ._reactor import Reactor, current_reactor
from ._requests import campaign_plan, lock_plan, membership_plan, name_of, once_plan, seconds
from ._types import CampaignOptions, Leader, LockOptions, Observation, OnceOptions, Outcome, Seconds
from .v1 import election_pb2, inspect_pb2

PATIENCE = 30.0


class BaseClient:
    """What the two clients share. They differ only in how they wait for a mailbox."""

    def __init__(self, address: str | None = None, *, patience: Seconds | None = None) -> None:
        patience = PATIENCE if patience is None else seconds("patience", patience)
        if patience <= 0:
            raise ValueError(f"patience must be more than zero, not {patience}")
        self._state = ClientState(parse_address(address), patience)

    def _ask_leader(self, reactor: Reactor, mailbox: Mailbox, name: str) -> None:
        request, reply = election_pb2.LeaderRequest(name=name_of(name)), election_pb2.LeaderResponse
        self._ask(reactor, mailbox, "ElectionService/Leader", request, reply)

    def _ask_check(self, reactor: Reactor, mailbox: Mailbox, name: str, token: int) -> None:
        if isinstance(token, bool) or not isinstance(token, int):
            raise TypeError(f"token must be an integer, not {token!r}")
        request = inspect_pb2.CheckTokenRequest(name=name_of(name), fencing_token=token)
        reply = inspect_pb2.CheckTokenResponse
        self._ask(reactor, mailbox, "InspectService/CheckToken", request, reply)

    def _ask(
        self, reactor: Reactor, mailbox: Mailbox, method: str, request: Message, reply: Any
    ) -> None:
        reactor.post(Unary(reactor, self._state, method, request, reply, mailbox.put).start)

    def _ask_to_close(self, reactor: Reactor, mailbox: Mailbox) -> None:
        def close() -> None:
            self._state.is_closed = True
            # Holds first, or their errands would tell them of an outage.
            if session := reactor.sessions.get(self._state.address):
                session.close(self._state, lambda: mailbox.put(None))
            else:
                mailbox.put(None)
            for call in [call for call in reactor.calls if call.client is self._state]:
                call.on_close()

        reactor.post(close)


def leader_in(reply: election_pb2.LeaderResponse) -> Leader | None:
    return leader_of(reply.leader) if reply.HasField("leader") else None


class Client(BaseClient):
    """Talks to one sidecar. Threads, greenlets and forked children can all share it.

    `address` is "host:port" or "unix:PATH". The default is $SIDELOCK_ADDR, or else
    localhost:7420. The sidecar need not be running yet: a call goes on through an outage for
    `patience`, by default 30 s.
    """

    def lock(
        self,
        name: str,
        *,
        on_lost: OnLost | None = None,
        on_queued: OnQueued | None = None,
        **options: Unpack[LockOptions],
    ) -> Block[Hold]:
        """Holds the lock for a `with` block, or for each call of a plain or async function.

        Leaving the block raises `LostError` after a loss. `on_lost` runs on another thread.
        `on_queued` runs in the caller, at most once, if the call has to wait.
        """
        return Block(Order(self._state, lock_plan(name, options), on_lost, on_queued), Hold)

    def campaign(
        self,
        name: str,
        value: bytes | str = b"",
        *,
        on_lost: OnLost | None = None,
        on_queued: OnQueued | None = None,
        **options: Unpack[CampaignOptions],
    ) -> Block[Leadership]:
        """Leads the election for a `with` block, as `lock` holds a lock, then resigns."""
        plan = campaign_plan(name, value, options)
        return Block(Order(self._state, plan, on_lost, on_queued), Leadership)

    def partitions(
        self,
        name: str,
        count: int,
        work: Callable[[Partition], object],
        *,
        stop: threading.Event | None = None,
        ttl: Seconds | None = None,
        on_queued: OnQueued | None = None,
        on_error: OnError | None = None,
    ) -> None:
        """Shares `count` partitions with the other workers of the group `name`.

        It runs `work` on a thread for each that this worker owns, and again a second after that
        ends. A partition moves only once its work has seen `partition.stopped` and returned.

        This blocks until `stop` is set, it is interrupted or the client is closed, and then until
        all work has returned. It fails only if it cannot join at first. Later errors are logged, or
        go to `on_error`. The callbacks run in the caller.
        """
        plan = membership_plan(name, count, ttl)
        serve(Group(self._state, plan, work, on_queued, on_error), stop)

    def once(
        self,
        name: str,
        keep: Seconds,
        work: Callable[[Hold], Result],
        *,
        on_queued: OnQueued | None = None,
        **options: Unpack[OnceOptions],
    ) -> Outcome:
        """Runs `work` under the lock, unless it has succeeded anywhere within the last `keep`.

        It may return up to 4,096 bytes, which every caller gets. If it raises, loses the lock or
        crashes before it is recorded, the next caller runs it.
        """
        order = Order(self._state, once_plan(name, options), None, on_queued)
        return Once(order, keep, work).run(Hold)

    def check(self, name: str, token: int) -> bool:
        """Whether the hold with this fencing token had the lock when etcd was read."""
        mailbox = blocking_mailbox(reactor := current_reactor())
        self._ask_check(reactor, mailbox, name, token)
        return bool(mailbox.receive().held)

    def leader(self, name: str) -> Leader | None:
        """The leader of the election, if there is one."""
        mailbox = blocking_mailbox(reactor := current_reactor())
        self._ask_leader(reactor, mailbox, name)
        return leader_in(mailbox.receive())

    def observe(self, name: str) -> Generator[Observation, None, None]:
        """Yields the state of the election at once, then on every change."""
        mailbox = blocking_mailbox(reactor := current_reactor())
        observer = Observer(reactor, self._state, name, mailbox)
        try:
            reactor.post(observer.start)
            while True:
                reactor.post(observer.ask)
                if not (observation := mailbox.receive()):
                    return
                yield observation
        finally:
            reactor.post(observer.finish)

    def close(self) -> None:
        """Ends all calls. Holds that are still live are lost, not released."""
        if (reactor := current_reactor()).is_reachable():
            self._ask_to_close(reactor, mailbox := blocking_mailbox(reactor))
            if reactor.can_be_awaited():
                mailbox.receive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Hold(BaseHold[threading.Event]):
    """A lock that is held, and renewed in the background."""

    def extend(self, ttl: Seconds | None = None, *, min_hold: Seconds | None = None) -> None:
        """Gives the hold a new `ttl`, or a `min_hold` from now. Zero gives that up."""
        self._extend(ttl, min_hold, mailbox := blocking_mailbox(self._claim.reactor))
        mailbox.receive()


class Leadership(Hold):
    """The hold of an election's leader."""

    def proclaim(self, value: bytes | str) -> None:
        """Changes the leader's value without a new election."""
        self._proclaim(value, mailbox := blocking_mailbox(self._claim.reactor))
        mailbox.receive()

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Generic, Self, TypeVar, Unpack

from ._errors import LostError
from ._keeper import Keeper
from ._observer import Observer, leader_of
from ._sidecar import PATIENCE, Calls, Sidecar, encode
from ._types import CampaignOptions, Guard, Leader, LockOptions, Observation
from .v1 import election_pb2

OnLost = Callable[[LostError], object]
Event = TypeVar("Event")
H = TypeVar("H", bound="Hold")


class Client:
    """Talks to one sidecar. It is thread-safe; make one per process, after any fork.

    `address` is "host:port" or "unix:PATH". The default is $SIDELOCK_ADDR, or else
    localhost:7420. The sidecar need not be running yet.
    """

    def __init__(self, address: str | None = None) -> None:
        self._sidecar = Sidecar(address)

    def lock(
        self, name: str, *, on_lost: OnLost | None = None, **options: Unpack[LockOptions]
    ) -> AbstractContextManager["Hold"]:
        """Holds the lock for a `with` block. Leaving the block raises `LostError` after a loss.

        `on_lost` runs on another thread.
        """
        return self._holding(Hold, self._sidecar.lock(name, options), on_lost)

    def campaign(
        self,
        name: str,
        value: bytes | str = b"",
        *,
        on_lost: OnLost | None = None,
        **options: Unpack[CampaignOptions],
    ) -> AbstractContextManager["Leadership"]:
        """Leads the election for a `with` block, as `lock` holds a lock, then resigns."""
        return self._holding(Leadership, self._sidecar.campaign(name, value, options), on_lost)

    def leader(self, name: str) -> Leader | None:
        """The leader of the election, if there is one."""
        return read_leader(self._sidecar, name)

    def observe(self, name: str) -> Generator[Observation, None, None]:
        """Yields the state of the election at once, then on every change."""
        observer = Observer(self._sidecar, name)
        try:
            yield from observer.changes()
        finally:
            observer.stop()

    def close(self) -> None:
        """Ends all calls. Holds that are still live are lost, not released."""
        self._sidecar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _holding(self, kind: type[H], calls: Calls, on_lost: OnLost | None) -> Iterator[H]:
        lost = threading.Event()

        def report(error: LostError) -> None:
            lost.set()
            if on_lost:
                on_lost(error)

        keeper = Keeper(self._sidecar, calls, report)
        try:
            keeper.start()
            keeper.granted.exception()
        except BaseException:
            keeper.abandon()
            raise
        hold = kind(keeper, lost)
        try:
            yield hold
        finally:
            loss = keeper.release()
        if loss:
            raise loss


class BaseHold(Generic[Event]):
    fencing_token: int
    """Higher than the token of every earlier hold of the name."""
    guard: Guard | None
    """Set if the lock was taken with `guard=True`."""
    lost: Event
    """Set when the hold is lost."""

    def __init__(self, keeper: Keeper, lost: Event) -> None:
        grant = keeper.granted.result()
        self._keeper, self.lost, self.fencing_token = keeper, lost, grant.fencing_token
        guard = Guard(tuple(grant.guard.keys), grant.guard.create_revision)
        self.guard = guard if grant.HasField("guard") else None

    def check(self) -> None:
        """Raises `LostError` unless the hold is live. It reads the clock, so a pause shows."""
        self._keeper.live_handle()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._keeper.name!r} with token {self.fencing_token}>"


class Hold(BaseHold[threading.Event]):
    """A lock that is held, and renewed in the background."""


class Leadership(Hold):
    """The hold of an election's leader."""

    def proclaim(self, value: bytes | str) -> None:
        """Changes the leader's value without a new election."""
        proclaim(self._keeper, value)


def proclaim(keeper: Keeper, value: bytes | str) -> None:
    request = election_pb2.ProclaimRequest(value=encode(value))

    def attempt(timeout: float) -> None:
        request.handle = keeper.live_handle()
        keeper.sidecar.elections.Proclaim(request, timeout)

    keeper.sidecar.retry(PATIENCE, attempt)


def read_leader(sidecar: Sidecar, name: str) -> Leader | None:
    request = election_pb2.LeaderRequest(name=name)
    reply = sidecar.retry(PATIENCE, lambda timeout: sidecar.elections.Leader(request, timeout))
    return leader_of(reply.leader) if reply.HasField("leader") else None

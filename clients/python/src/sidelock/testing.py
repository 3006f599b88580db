"""Lets your tests make a lock busy, lost or unavailable. It needs no sidecar and no network."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeVar, cast

from typing_extensions import Self

from . import aio
from ._client import Client
from ._fake.rules import Refusal, check_name
from ._fake.transport import FakeTransport
from ._mailbox import ThreadMailbox
from ._reactor import current_reactor
from ._requests import name_of, seconds
from ._types import Seconds

__all__ = ["FakeSidecar"]

T = TypeVar("T")

_numbers = itertools.count(1)


class FakeSidecar:
    """Serves real clients of this process from memory.

    It refuses what the sidecar refuses, and keeps every option but the turns of `unfair`. Its
    clock runs with real time, and `advance` adds to it.
    """

    address: str
    """For code that makes its own client: put this in SIDELOCK_ADDR."""

    def __init__(self) -> None:
        # No socket can have this path, so a client that outlives the fake reaches nothing.
        self.address = f"unix:/dev/null/fake-sidecar-{next(_numbers)}"
        self._reactor = current_reactor()
        self._fake = FakeTransport(self._reactor)
        self._run(lambda: self._reactor.fakes.update({self.address: self._fake}))

    def client(self, *, patience: Seconds = 0.5) -> Client:
        """A real client. Its patience is short, so that a test of an outage is quick."""
        return Client(self.address, patience=patience)

    def aio_client(self, *, patience: Seconds = 0.5) -> aio.Client:
        """The same for asyncio."""
        return aio.Client(self.address, patience=patience)

    def busy(self, name: str) -> None:
        """Has a rival take the name, after any who hold or wait for it already."""
        try:
            check_name(name_of(name))
        except Refusal as refusal:
            raise ValueError(refusal.status.message) from None
        self._run(lambda: self._fake.locks.add_rival(name))

    def free(self, name: str) -> None:
        """Undoes `busy`."""
        self._run(lambda: self._fake.locks.remove_rival(name))

    def lose(self, name: str, cause: str = "key_removed") -> None:
        """Ends the name's holds, whose `check` fails from now on. It is an error if it has none."""
        if not isinstance(cause, str):
            raise TypeError(f"cause must be a string, not {cause!r}")
        if not self._run(lambda: self._fake.lose(name, cause)):
            raise LookupError(f"no client holds {name!r}")

    def unavailable(self, is_unavailable: bool = True) -> None:
        """Starts or ends an outage. Holds last through it, but nothing else works."""
        self._run(lambda: self._fake.set_outage(is_unavailable))

    def advance(self, duration: Seconds) -> None:
        """Moves the fake's clock on. A hold that its client still renews outlasts its `ttl`."""
        if (step := seconds("duration", duration)) < 0:
            raise ValueError(f"the clock cannot go back, so duration must not be {duration}")
        self._run(lambda: self._fake.advance(step))

    def is_held(self, name: str) -> bool:
        """Whether a client holds the name. The rival of `busy` does not count."""
        return self._run(lambda: bool(self._fake.locks.holds(name)))

    def close(self) -> None:
        """Loses the holds that are left, and serves no more."""
        self._run(lambda: self._reactor.fakes.pop(self.address, None))
        self._run(self._fake.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, job: Callable[[], T]) -> T:
        fake, mailbox = self._fake, ThreadMailbox(self._reactor)
        self._reactor.post(lambda: fake.when_idle(lambda: mailbox.put(fake.run(job))))
        return cast(T, mailbox.receive())

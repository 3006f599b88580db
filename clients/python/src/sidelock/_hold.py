"""What the app has of a hold."""

from __future__ import annotations

from typing import Generic, TypeVar

from ._call import Unary
from ._claim import Claim, Extension
from ._mailbox import Mailbox
from ._requests import encode, extend_request
from ._types import Guard, Seconds
from .v1 import election_pb2, lock_pb2

Event = TypeVar("Event")


class BaseHold(Generic[Event]):
    fencing_token: int
    """Higher than the token of every earlier hold of the name."""
    guard: Guard | None
    """Set if the lock was taken with `guard=True`."""
    lost: Event
    """Set when the hold is lost. `is_set` reads the clock, as `check` does."""

    def __init__(self, block: object, claim: Claim, grant: lock_pb2.Grant, lost: Event) -> None:
        # A block that was entered by hand lasts while the app has either it or its hold.
        self._block, self._claim = block, claim
        self.lost, self.fencing_token, self.guard = lost, grant.fencing_token, None
        if grant.HasField("guard"):
            self.guard = Guard(tuple(grant.guard.keys), grant.guard.create_revision)

    def check(self) -> None:
        """Raises `LostError` unless the hold is live. It reads the clock, so a pause shows."""
        if loss := self._claim.loss():
            raise loss

    def __repr__(self) -> str:
        name = self._claim.plan.target.name
        return f"<{type(self).__name__} of {name!r} with token {self.fencing_token}>"

    def _extend(self, ttl: Seconds | None, min_hold: Seconds | None, mailbox: Mailbox) -> None:
        self.check()
        claim = self._claim
        request = extend_request(self._handle(), ttl=ttl, min_hold=min_hold)
        claim.reactor.post(lambda: claim.run_errand(Extension(claim, request, mailbox.put)))

    def _proclaim(self, value: bytes | str, mailbox: Mailbox) -> None:
        self.check()
        claim, method, reply = (
            self._claim,
            "ElectionService/Proclaim",
            election_pb2.ProclaimResponse,
        )
        request = election_pb2.ProclaimRequest(handle=self._handle(), value=encode(value))

        def done(outcome: object) -> None:
            claim.errands.discard(errand)
            mailbox.put(outcome)

        errand = Unary(claim.reactor, claim.client, method, request, reply, done)
        claim.reactor.post(lambda: claim.run_errand(errand))

    def _handle(self) -> str:
        assert self._claim.grant
        return self._claim.grant.handle

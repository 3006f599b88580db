"""The fake's queues. They have no clock: their owner says what time it is."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from .._status import ABORTED, FAILED_PRECONDITION, RESOURCE_EXHAUSTED
from ..v1.election_pb2 import Leader
from ..v1.lock_pb2 import MODE_SHARED, ExtendRequest, Grant, LockRequest, Queued
from ..v1.session_pb2 import Failure
from .rules import DEFAULT_TTL, Refusal, duration, invalid

ID = "fake"
# As large as a real token, so that a test shows a column or a type that is too narrow.
FIRST_TOKEN = 1_900_000_000_000_001
MAX_REENTRIES = 1000

News = Queued | Grant | Failure


@dataclass(eq=False)
class Caller:
    """One call for a ticket, and later one handle of its hold."""

    ticket: Ticket
    handle: str
    tell: Callable[[News], None] | None
    """Unset once nobody renews it."""
    is_freed_on_disconnect: bool
    ends_at: float = inf


@dataclass(eq=False)
class Ticket:
    """A place in the queues of its names."""

    request: LockRequest
    token: int
    owner: str = ""
    value: bytes | None = None
    """Set for a candidate."""
    callers: list[Caller] = field(default_factory=list)
    is_rival: bool = False
    is_granted: bool = False
    min_hold_ends: float = 0
    ends_at: float = inf
    """Of its `wait`, then of its `max_hold`, and without callers of its lingering."""

    def __post_init__(self) -> None:
        request = self.request
        self.names = [request.name, *request.extra_names]
        self.ttl = duration(request, "ttl") or DEFAULT_TTL
        self.permits = inf if request.mode == MODE_SHARED else request.limit
        self.identity = request.reentry_key, set(self.names), self.permits, self.ttl

    def admits(self, ahead: list[Ticket]) -> bool:
        is_alike = all(other.permits == self.permits for other in ahead)
        return not ahead or (is_alike and len(ahead) < self.permits)


def lost(cause: str) -> Refusal:
    message = f"the lock is lost: {cause}; stop the work, then lock again"
    return Refusal(FAILED_PRECONDITION, "LOCK_LOST", message, cause=cause)


class Locks:
    def __init__(self, now: float) -> None:
        self.now = now
        self._numbers = itertools.count(FIRST_TOKEN)
        self._tickets: list[Ticket] = []

    def lock(
        self, request: LockRequest, owner: str, value: bytes | None, tell: Callable[[News], None]
    ) -> Caller:
        ticket = Ticket(request, next(self._numbers), owner, value)
        outer = self._hold_to_enter(ticket)
        caller = Caller(outer or ticket, str(ticket.token), tell, request.release_on_disconnect)
        caller.ticket.callers.append(caller)
        if outer:
            tell(_grant(caller))
            return caller
        self._tickets.append(ticket)
        if blocker := self._blocker(ticket):
            if (wait := duration(request, "wait")) != 0:
                tell(blocker)
            ticket.ends_at = inf if wait is None else self.now + wait
        return caller

    def unlock(self, caller: Caller, is_unused: bool) -> None:
        ticket = caller.ticket
        if is_unused and not ticket.request.reentry_key:
            ticket.min_hold_ends = 0
        self._remove(caller, delay=0)

    def hang_up(self, caller: Caller) -> None:
        caller.tell, caller.ends_at = None, self.now + caller.ticket.ttl
        if caller.is_freed_on_disconnect or not caller.ticket.is_granted:
            self._remove(caller)

    def extend(self, request: ExtendRequest) -> None:
        ttl, min_hold = duration(request, "ttl"), duration(request, "min_hold")
        ticket = self.holder(request.handle).ticket
        if ticket.value is not None:
            raise invalid("handle", "belongs to a candidate, whose ttl is part of its key")
        if min_hold and ticket.request.unfair:
            raise invalid("min_hold", "cannot be given to an unfair hold; take the lock fairly")
        ticket.ttl = ttl or ticket.ttl
        if min_hold is not None:
            ticket.min_hold_ends = self.now + min_hold

    def add_rival(self, name: str) -> None:
        self._tickets.append(Ticket(LockRequest(name=name), next(self._numbers), is_rival=True))

    def remove_rival(self, name: str) -> None:
        self._tickets = [it for it in self._tickets if not (it.is_rival and it.names == [name])]

    def end(self, ticket: Ticket, status: Failure) -> None:
        """As if its key were removed, so nothing lingers."""
        self._fail(ticket, status)
        if ticket in self._tickets:
            self._tickets.remove(ticket)

    def callers(self) -> list[Caller]:
        return [caller for ticket in self._tickets for caller in ticket.callers]

    def holds(self, name: str) -> list[Ticket]:
        return [it for it in self._tickets if name in it.names and it.is_granted and it.callers]

    def memberships(self) -> list[Ticket]:
        """Of all groups, oldest first."""
        return [
            it for it in self._tickets if it.request.partitions and it.is_granted and it.callers
        ]

    def holder(self, handle: str) -> Caller:
        for caller in self.callers():
            if caller.handle == handle:
                return caller
        raise lost("ended")

    def leader(self, name: str) -> Leader | None:
        for ticket in self._tickets:
            if name in ticket.names:
                value = ticket.request.note.encode() if ticket.value is None else ticket.value
                return Leader(value=value, fencing_token=ticket.token, sidecar=ID)
        return None

    def next_due(self) -> float:
        ends = [each.ends_at for each in self._tickets] + [each.ends_at for each in self.callers()]
        return min(ends, default=inf)

    def run_until(self, now: float) -> None:
        """Does all that is due, each at its own time."""
        self._admit()
        while (due := self.next_due()) <= now:
            self.now = max(self.now, due)
            for caller in self.callers():
                if caller.ends_at <= due:
                    self._remove(caller)
            for ticket in [each for each in self._tickets if each.ends_at <= due]:
                if not ticket.callers:
                    self._tickets.remove(ticket)
                elif ticket.is_granted:
                    self._fail(ticket, lost("max_hold").status)
                elif blocker := self._blocker(ticket):
                    self._fail(ticket, _busy(blocker))
            self._admit()
        self.now = now

    def _hold_to_enter(self, ticket: Ticket) -> Ticket | None:
        asked = ticket.request
        for name in ticket.names if asked.reentry_key else []:
            for outer in self.holds(name):
                if outer.identity == ticket.identity:
                    _check_reentry(asked, outer)
                    return outer
                if outer.request.reentry_key == asked.reentry_key and not ticket.admits([outer]):
                    raise invalid(
                        "reentry_key",
                        f'is that of a hold on "{name}" with another ttl, mode or set of names, so '
                        "this call would wait for itself; ask for the same, or unlock first",
                    )
        return None

    def _blocker(self, ticket: Ticket) -> Queued | None:
        earlier = self._tickets[: self._tickets.index(ticket)]
        for name in ticket.names:
            if not ticket.admits(ahead := [other for other in earlier if name in other.names]):
                note, owner = ahead[0].request.note, ahead[0].owner
                queued = Queued(name=name, ahead=len(ahead), holder=ID, holder_note=note)
                queued.holder_owner, limit = owner, ticket.request.limit
                others = {other.request.limit for other in ahead} - {0, limit}
                queued.other_limit = min(others, default=0) if limit else 0
                return queued
        return None

    def _admit(self) -> None:
        for ticket in self._tickets:
            if not ticket.is_granted and not self._blocker(ticket):
                ticket.is_granted = True
                ticket.ends_at = self.now + (duration(ticket.request, "max_hold") or inf)
                ticket.min_hold_ends = self.now + (duration(ticket.request, "min_hold") or 0)
                for caller in ticket.callers:
                    if caller.tell:
                        caller.tell(_grant(caller))

    def _fail(self, ticket: Ticket, status: Failure) -> None:
        for caller in list(ticket.callers):
            self._remove(caller)
            if caller.tell:
                caller.tell(status)

    def _remove(self, caller: Caller, delay: float | None = None) -> None:
        ticket = caller.ticket
        ticket.callers.remove(caller)
        if not ticket.is_granted:
            self._tickets.remove(ticket)
        elif not ticket.callers:
            delay = duration(ticket.request, "lock_delay") if delay is None else delay
            ticket.ends_at = max(ticket.min_hold_ends, self.now + (delay or 0))


def _check_reentry(asked: LockRequest, outer: Ticket) -> None:
    held = outer.request
    unmet = {
        "max_hold": asked.HasField("max_hold") and asked.max_hold != held.max_hold,
        "min_hold": asked.min_hold.ToNanoseconds() > held.min_hold.ToNanoseconds(),
        "lock_delay": asked.lock_delay.ToNanoseconds() > held.lock_delay.ToNanoseconds(),
        "guard": asked.guard and not held.guard,
    }
    for option, is_unmet in unmet.items():
        if is_unmet:
            problem = "asks for what the hold being re-entered does not have"
            raise invalid(option, f"{problem}; set it on the outer call")
    if len(outer.callers) >= MAX_REENTRIES:
        message = f"the hold already has {MAX_REENTRIES} handles; unlock some"
        raise Refusal(RESOURCE_EXHAUSTED, "MAX_REENTRIES", message)


def _grant(caller: Caller) -> Grant:
    ticket = caller.ticket
    grant = Grant(handle=caller.handle, fencing_token=ticket.token)
    if ticket.request.guard:
        grant.guard.keys.extend(f"{ID}/{name}/{ticket.token}" for name in ticket.names)
        grant.guard.create_revision = ticket.token - FIRST_TOKEN + 1
    return grant


def _busy(blocker: Queued) -> Failure:
    note = f' ("{blocker.holder_note}")' if blocker.holder_note else ""
    owner = f', owner "{blocker.holder_owner}"' if blocker.holder_owner else ""
    message = f'"{blocker.name}" is held by "{ID}"{note}{owner}; wait longer or try again later'
    return Failure(code=ABORTED, reason="LOCK_BUSY", message=message)

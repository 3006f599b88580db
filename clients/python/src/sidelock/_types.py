from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypedDict

Seconds = float | timedelta


class CampaignOptions(TypedDict, total=False):
    """Durations are seconds or a `timedelta`. `None` means the default."""

    ttl: Seconds | None
    """How long the hold outlives its last renewal: 0.1 s to 24 h, by default 10 s."""
    wait: Seconds | None
    """Raise `BusyError` after this long. Zero tries once. By default there is no limit."""
    release_on_disconnect: bool
    """Free the lock the moment the connection breaks, even if the work goes on."""
    owner: str | None
    """Who is asking, for deadlock reports. By default the process and the thread or task."""


class LockOptions(CampaignOptions, total=False):
    note: str
    """Shown to whoever inspects or waits for the lock."""
    mode: Literal["exclusive", "shared", "semaphore"]
    limit: int
    """The permits of a semaphore."""
    extra_names: list[str] | tuple[str, ...]
    """Up to 15 more names, taken with the first: all or none."""
    reentry_key: str
    """Re-enter a live hold of this sidecar that has the same key, names, mode and `ttl`."""
    max_hold: Seconds | None
    """End the hold this long after the grant."""
    min_hold: Seconds | None
    """Keep the name taken this long after the grant, even past the block's end."""
    lock_delay: Seconds | None
    """Keep the name taken this long after a hold ends without being released."""
    guard: bool
    """Fill in `Hold.guard`."""
    unfair: bool
    """Trade order between pods for speed: the sidecar keeps the lock for its own next caller."""


class OnceOptions(TypedDict, total=False):
    """As in `LockOptions`. `wait` limits the wait for whoever is running the work."""

    ttl: Seconds | None
    wait: Seconds | None
    owner: str | None
    note: str
    max_hold: Seconds | None


@dataclass(frozen=True)
class Outcome:
    """Of `once`. If this call has not run the work, it was already done."""

    ran: bool
    result: bytes


@dataclass(frozen=True)
class Guard:
    """What to compare in your own etcd transaction: each key must still have this revision."""

    keys: tuple[str, ...]
    create_revision: int


@dataclass(frozen=True)
class Queued:
    """Who a call waits for. `holder` is a sidecar's id, or empty for another etcd client."""

    name: str
    ahead: int
    holder: str
    holder_note: str
    holder_owner: str = ""
    other_limit: int = 0
    """The limit of a semaphore call ahead that differs from ours, and so excludes us."""


@dataclass(frozen=True)
class Leader:
    """The oldest candidate of an election. `sidecar` is empty for another etcd client."""

    value: bytes
    fencing_token: int
    sidecar: str


@dataclass(frozen=True)
class Observation:
    """The state of an election. It is "unsure" while the sidecar or etcd is out of reach."""

    state: Literal["led", "vacant", "unsure"]
    leader: Leader | None = None

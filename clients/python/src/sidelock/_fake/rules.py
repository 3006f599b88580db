"""Refuses what the sidecar's `api/parse.rs` refuses, with the same reasons."""

import unicodedata
from typing import Any

from .._status import INVALID_ARGUMENT
from ..v1.election_pb2 import Candidate
from ..v1.lock_pb2 import MODE_SEMAPHORE, MODE_SHARED, LockRequest
from ..v1.session_pb2 import Failure

DAY = 86_400
DEFAULT_TTL = 10.0
DURATIONS = {
    "ttl": (0.1, DAY),
    "wait": (0, float("inf")),
    "max_hold": (0.1, 30 * DAY),
    "min_hold": (0, 30 * DAY),
    "lock_delay": (0, DAY),
}
KEEP = (0.1, 366 * DAY)
MAX_BYTES = {"name": 512, "note": 1024, "reentry_key": 256, "value": 4096}
MAX_EXTRA_NAMES = 15
MAX_PERMITS = 1000


class Refusal(Exception):
    def __init__(self, code: int, reason: str, message: str, **metadata: str) -> None:
        self.status = Failure(code=code, reason=reason, message=message, metadata=metadata)


def invalid(field: str, problem: str) -> Refusal:
    return Refusal(INVALID_ARGUMENT, field.upper(), f"`{field}` {problem}")


def check_lock(request: LockRequest) -> None:
    check_size("note", request.note.encode())
    check_size("reentry_key", request.reentry_key.encode())
    if request.unfair:
        _check_unfair(request)
    _check_names(request)
    if request.mode != MODE_SEMAPHORE and request.limit:
        raise invalid("limit", "needs MODE_SEMAPHORE: no other mode counts permits")
    if request.mode == MODE_SEMAPHORE and not 1 <= request.limit <= MAX_PERMITS:
        problem = f"is {request.limit}, and a semaphore needs 1 to {MAX_PERMITS} permits"
        raise invalid("limit", problem)
    for field in DURATIONS:
        duration(request, field)


def lock_of(candidate: Candidate) -> LockRequest:
    request = LockRequest(name=candidate.name)
    request.release_on_disconnect = candidate.release_on_disconnect
    for field, value in candidate.ListFields():
        if field.name in DURATIONS:
            getattr(request, field.name).CopyFrom(value)
    return request


def check_name(name: str, field: str = "name", entry: str = "") -> str:
    if not name:
        raise invalid(field, f"{entry}must not be empty")
    if (size := len(name.encode())) > MAX_BYTES["name"]:
        raise invalid(field, f"{entry}has {size} bytes, and the most is {MAX_BYTES['name']}")
    if any(unicodedata.category(each) == "Cc" for each in name):
        raise invalid(field, f"{entry}must not contain control characters")
    return name


def check_size(field: str, value: bytes) -> bytes:
    if len(value) > MAX_BYTES[field]:
        raise invalid(field, f"has {len(value)} bytes, and the most is {MAX_BYTES[field]}")
    return value


def duration(request: Any, field: str) -> float | None:
    """In seconds, if it is set."""
    if not request.HasField(field):
        return None
    given: float = getattr(request, field).ToNanoseconds() / 1e9
    least, most = KEEP if field == "keep" else DURATIONS[field]
    if given < 0:
        raise invalid(field, "must not be negative")
    if given < least:
        raise invalid(field, f"is {_text(given)}, and the least is {_text(least)}")
    if given > most:
        raise invalid(field, f"is {_text(given)}, and the most is {_text(most)}")
    return given


def _text(seconds: float) -> str:
    return f"{seconds * 1000:g}ms" if 0 < seconds < 1 else f"{seconds:.10g}s"


def _check_names(request: LockRequest) -> None:
    if (count := len(request.extra_names)) > MAX_EXTRA_NAMES:
        raise invalid("extra_names", f"has {count} names, and the most is {MAX_EXTRA_NAMES}")
    names = [check_name(request.name)]
    for index, name in enumerate(request.extra_names):
        if check_name(name, "extra_names", f"entry {index} ") in names:
            raise invalid("extra_names", f'repeats "{name}", so the call would wait for itself')
        names.append(name)


def _check_unfair(request: LockRequest) -> None:
    conflicts = {
        "mode": request.mode in (MODE_SHARED, MODE_SEMAPHORE),
        "extra_names": request.extra_names,
        "reentry_key": request.reentry_key,
        "min_hold": request.min_hold.ToNanoseconds(),
        "lock_delay": request.lock_delay.ToNanoseconds(),
        "guard": request.guard,
    }
    for field, is_used in conflicts.items():
        if is_used:
            why = "which needs an etcd key for each hold; leave one of them out"
            raise invalid("unfair", f"cannot go with this `{field}`, {why}")

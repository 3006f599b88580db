"""Checks a caller's options and turns them into requests."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from google.protobuf.duration_pb2 import Duration

from ._types import CampaignOptions, LockOptions, OnceOptions, Seconds
from .v1 import election_pb2, lock_pb2

DURATIONS = frozenset({"ttl", "wait", "max_hold", "min_hold", "lock_delay"})
MODES = ("exclusive", "shared", "semaphore")
MAX_OWNER_BYTES = 256
LONGEST = 315_576_000_000  # Of protobuf's durations.


class Plan(NamedTuple):
    """What to ask for. One plan serves every call of a decorated function."""

    verb: str
    """The field of a command that takes `target`."""
    target: lock_pb2.LockRequest | election_pb2.Candidate
    owner: str | None
    wait: float | None


def lock_plan(name: str, options: LockOptions) -> Plan:
    fields = _fields(options, LockOptions.__optional_keys__)
    if fields and isinstance(fields.get("extra_names"), str | bytes):
        raise TypeError("extra_names must be a list of names, not one string")
    if "mode" in fields:
        if fields["mode"] not in MODES:
            raise ValueError(f"mode must be one of {', '.join(MODES)}, not {fields['mode']!r}")
        fields["mode"] = f"MODE_{fields['mode'].upper()}"
    owner = fields.pop("owner", None)
    return Plan("lock", lock_pb2.LockRequest(name=name_of(name), **fields), owner, _wait(options))


def campaign_plan(name: str, value: bytes | str, options: CampaignOptions) -> Plan:
    fields = _fields(options, CampaignOptions.__optional_keys__)
    owner = fields.pop("owner", None)
    candidate = election_pb2.Candidate(name=name_of(name), value=encode(value), **fields)
    return Plan("campaign", candidate, owner, _wait(options))


def membership_plan(name: str, count: int, ttl: Seconds | None) -> Plan:
    if isinstance(count, bool) or not isinstance(count, int):
        raise TypeError(f"count must be an integer, not {count!r}")
    # Zero would ask for a plain lock. The sidecar knows the upper limit.
    if not 0 < count < 2**32:
        raise ValueError(f"a group cannot have {count} partitions")
    fields = _fields({"ttl": ttl}, DURATIONS)
    request = lock_pb2.LockRequest(name=name_of(name), partitions=count, **fields)
    return Plan("lock", request, None, None)


def once_plan(name: str, options: OnceOptions) -> Plan:
    fields = _fields(options, OnceOptions.__optional_keys__)
    owner = fields.pop("owner", None)
    request = lock_pb2.LockRequest(name=name_of(name), guard=True, **fields)
    return Plan("lock", request, owner, _wait(options))


def extend_request(handle: str, **durations: Seconds | None) -> lock_pb2.ExtendRequest:
    return lock_pb2.ExtendRequest(handle=handle, **_fields(durations, DURATIONS))


def encode(value: bytes | str) -> bytes:
    if not isinstance(value, bytes | str):
        raise TypeError(f"value must be bytes or a string, not {value!r}")
    return value.encode() if isinstance(value, str) else value


def seconds(option: str, value: Seconds) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{option} must be seconds or a timedelta, not {value!r}")
    if not abs(value) <= LONGEST:  # Nor is NaN.
        raise ValueError(f"{option} must be finite, and under 10,000 years, not {value}")
    return value


def duration_of(option: str, value: Seconds) -> Duration:
    whole, micros = divmod(round(abs(given := seconds(option, value)) * 1e6), 10**6)
    sign = -1 if given < 0 else 1
    return Duration(seconds=sign * whole, nanos=sign * micros * 1000)


def name_of(value: str) -> str:
    if isinstance(value, str):
        return value
    if callable(value):
        raise TypeError('the name is missing: write @client.lock("some-name")')
    raise TypeError(f"name must be a string, not {value!r}")


def clip_owner(owner: str) -> str:
    return owner.encode(errors="replace")[:MAX_OWNER_BYTES].decode(errors="ignore")


def _wait(options: CampaignOptions | OnceOptions) -> float | None:
    wait = options.get("wait")
    return None if wait is None else seconds("wait", wait)


def _fields(options: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    if not options:
        return {}
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}; choose from {', '.join(sorted(known))}")
    fields = {key: value for key, value in options.items() if value is not None}
    for key in fields.keys() & DURATIONS:
        fields[key] = duration_of(key, fields[key])
    if "owner" in fields and not isinstance(fields["owner"], str):
        raise TypeError(f"owner must be a string, not {fields['owner']!r}")
    return fields

"""Checks a caller's options and turns them into requests."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from google.protobuf.duration_pb2 import Duration

from ._types import CampaignOptions, LockOptions, Seconds
from .v1 import election_pb2, lock_pb2

DURATIONS = frozenset({"ttl", "wait", "max_hold", "min_hold", "lock_delay"})


@dataclass(frozen=True)
class Verbs:
    """The RPCs behind a hold, which differ between a lock and an election."""

    hold: str
    hold_request: Callable[..., Any]
    target: str
    hold_response: Any
    release: str
    release_request: Callable[..., Any]
    release_response: Any


LOCK = Verbs(
    "LockService/Hold",
    lock_pb2.HoldRequest,
    "lock",
    lock_pb2.HoldResponse,
    "LockService/Unlock",
    lock_pb2.UnlockRequest,
    lock_pb2.UnlockResponse,
)
ELECTION = Verbs(
    "ElectionService/Campaign",
    election_pb2.CampaignRequest,
    "candidate",
    election_pb2.CampaignResponse,
    "ElectionService/Resign",
    election_pb2.ResignRequest,
    election_pb2.ResignResponse,
)


@dataclass(frozen=True)
class Plan:
    """What to ask for. One plan serves every call of a decorated function."""

    verbs: Verbs
    target: lock_pb2.LockRequest | election_pb2.Candidate
    owner: str | None


def lock_plan(name: str, options: LockOptions) -> Plan:
    fields = _fields(options, LockOptions.__optional_keys__)
    if isinstance(fields.get("extra_names"), str):
        raise TypeError("extra_names must be a list of names, not one string")
    if "mode" in fields:
        fields["mode"] = f"MODE_{fields['mode'].upper()}"
    owner = fields.pop("owner", None)
    return Plan(LOCK, lock_pb2.LockRequest(name=_name(name), **fields), owner)


def campaign_plan(name: str, value: bytes | str, options: CampaignOptions) -> Plan:
    fields = _fields(options, CampaignOptions.__optional_keys__)
    owner = fields.pop("owner", None)
    candidate = election_pb2.Candidate(name=_name(name), value=encode(value), **fields)
    return Plan(ELECTION, candidate, owner)


def extend_request(handle: str, **durations: Seconds | None) -> lock_pb2.ExtendRequest:
    return lock_pb2.ExtendRequest(handle=handle, **_fields(durations, DURATIONS))


def encode(value: bytes | str) -> bytes:
    return value.encode() if isinstance(value, str) else value


def seconds(option: str, value: Seconds) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, int | float):
        raise TypeError(f"{option} must be seconds or a timedelta, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{option} must be finite, not {value}")
    return value


def _fields(options: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}; choose from {', '.join(sorted(known))}")
    fields = {key: value for key, value in options.items() if value is not None}
    for key in fields.keys() & DURATIONS:
        duration = Duration()
        duration.FromMicroseconds(round(seconds(key, fields[key]) * 1e6))
        fields[key] = duration
    if "owner" in fields and not isinstance(fields["owner"], str):
        raise TypeError(f"owner must be a string, not {fields['owner']!r}")
    return fields


def _name(value: str) -> str:
    if callable(value):
        raise TypeError('the name is missing: write @client.lock("some-name")')
    return value

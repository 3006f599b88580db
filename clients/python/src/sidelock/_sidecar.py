"""The connection, and the requests that are sent over it."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol, TypeVar

import grpc

from ._errors import UnavailableError, translate
from ._types import CampaignOptions, LockOptions
from .v1 import election_pb2, election_pb2_grpc, lock_pb2, lock_pb2_grpc

RETRY_PAUSE = 0.1
PATIENCE = 30.0  # How long a call without `wait` bears an unavailable sidecar.
SHORT_PATIENCE = 5.0  # The limit for a release, and the least that a call with `wait` allows.
GRACE = 1.0  # How long an answer that is due may take.

T = TypeVar("T")


class Stream(Protocol):
    def __iter__(self) -> Iterator[Any]: ...
    def cancel(self) -> bool: ...


@dataclass(frozen=True, repr=False)
class Calls:
    """The RPCs behind a hold, which differ between a lock and an election."""

    name: str
    request: lock_pb2.LockRequest | election_pb2.Candidate
    ask: Callable[[Any, float | None], Stream]
    resume: Callable[[str], Stream]
    release: Callable[[str, float], bool]


class Sidecar:
    def __init__(self, address: str | None) -> None:
        self.closed = threading.Event()
        self._channel = grpc.insecure_channel(_target(address), _CHANNEL_OPTIONS)
        self.locks = lock_pb2_grpc.LockServiceStub(self._channel)
        self.elections = election_pb2_grpc.ElectionServiceStub(self._channel)

    def close(self) -> None:
        self.closed.set()
        self._channel.close()

    def lock(self, name: str, options: LockOptions) -> Calls:
        fields = _fields(options, LockOptions.__optional_keys__)
        if isinstance(fields.get("extra_names"), str):
            raise TypeError("extra_names must be a list of names, not one string")
        if "mode" in fields:
            fields["mode"] = f"MODE_{fields['mode'].upper()}"
        return Calls(
            name,
            lock_pb2.LockRequest(name=name, **fields),
            lambda lock, timeout: self.locks.Hold(lock_pb2.HoldRequest(lock=lock), timeout),
            lambda handle: self.locks.Hold(lock_pb2.HoldRequest(handle=handle)),
            lambda handle, timeout: (
                self.locks.Unlock(lock_pb2.UnlockRequest(handle=handle), timeout).was_held
            ),
        )

    def campaign(self, name: str, value: bytes | str, options: CampaignOptions) -> Calls:
        fields = _fields(options, CampaignOptions.__optional_keys__)
        campaign, request = self.elections.Campaign, election_pb2.CampaignRequest
        return Calls(
            name,
            election_pb2.Candidate(name=name, value=encode(value), **fields),
            lambda candidate, timeout: campaign(request(candidate=candidate), timeout),
            lambda handle: campaign(request(handle=handle)),
            lambda handle, timeout: (
                self.elections.Resign(election_pb2.ResignRequest(handle=handle), timeout).was_held
            ),
        )

    def retry(self, limit: float, call: Callable[[float], T]) -> T:
        """Repeats `call(timeout)` while the sidecar is unavailable, for `limit` seconds."""
        deadline = time.monotonic() + limit
        while True:
            try:
                return call(deadline - time.monotonic())
            except (grpc.RpcError, ValueError) as failure:
                error = translate(failure)
            if (
                not isinstance(error, UnavailableError)
                or self.closed.wait(RETRY_PAUSE)
                or time.monotonic() >= deadline
            ):
                raise error


def encode(value: bytes | str) -> bytes:
    return value.encode() if isinstance(value, str) else value


_CHANNEL_OPTIONS = [
    # The default for a Unix socket is its escaped path, which HTTP/2 servers may refuse.
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def _target(address: str | None) -> str:
    address = (address or os.environ.get("SIDELOCK_ADDR") or "localhost:7420").strip()
    if address.startswith("unix:"):
        return address
    if match := re.fullmatch(r"(?:http://)?([^/]+:\d+)/?", address):
        return f"dns:///{match[1]}"
    raise ValueError(f"address {address!r} is not host:port or unix:PATH")


def _fields(options: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}; choose from {', '.join(sorted(known))}")
    fields = {key: value for key, value in options.items() if value is not None}
    for key in fields.keys() & {"ttl", "wait", "max_hold", "min_hold", "lock_delay"}:
        if not isinstance(fields[key], timedelta):
            fields[key] = timedelta(seconds=fields[key])
    return fields

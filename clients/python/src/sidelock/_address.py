"""Where a sidecar is."""

import _socket
import os
import re
from typing import Any
from urllib.parse import unquote

Endpoint = tuple[int, Any]  # A socket's family and address.


def parse_address(address: str | None) -> str:
    """Gives "host:port" or "unix:PATH"."""
    if not isinstance(address, str | None):
        raise TypeError(f"address must be a string, not {address!r}")
    address = (address or os.environ.get("SIDELOCK_ADDR") or "localhost:7420").strip()
    if match := re.fullmatch(r"unix:(?://(?=/))?(.+)", address):
        return f"unix:{unquote(match[1])}"
    match = re.fullmatch(r"(?:http://)?([^/]+):([0-9]+)/?", address)
    if match and int(match[2]) < 65_536:
        return f"{match[1]}:{match[2]}"
    raise ValueError(f"address {address!r} is not host:port or unix:PATH")


def resolve(address: str, flags: int = 0) -> list[Endpoint]:
    if address.startswith("unix:"):
        return [(_socket.AF_UNIX, address.removeprefix("unix:"))]
    host, _, port = address.rpartition(":")
    # A hosts file may give localhost only the family that the sidecar does not listen on.
    hosts = ["127.0.0.1", "::1"] if host == "localhost" else [host.strip("[]")]
    return [
        (family, where)
        for each in hosts
        for family, *_, where in _socket.getaddrinfo(
            each.encode(), int(port), 0, _socket.SOCK_STREAM, 0, flags
        )
    ]

"""Turns the trailers of a gRPC call into an error."""

import base64
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from ._errors import BusyError, LostError, SidelockError, UnavailableError

OK, FAILED_PRECONDITION, ABORTED = b"0", b"9", b"10"
# CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, INTERNAL and UNAVAILABLE: an outage shows as any of them.
OUTAGES = {b"1", b"2", b"4", b"13", b"14"}


def error_in(trailers: Mapping[bytes, bytes]) -> SidelockError | None:
    code = trailers.get(b"grpc-status")
    if code == OK:
        return None
    if code is None:
        return UnavailableError("the answer has no gRPC status; is that address a sidecar's?")
    message = unquote(trailers.get(b"grpc-message", b"gRPC status " + code))
    if code == FAILED_PRECONDITION:
        status = base64.b64decode(trailers.get(b"grpc-status-details-bin", b"") + b"==")
        return LostError(message, cause=_metadata(status).get(b"cause", b"ended").decode())
    if code == ABORTED:
        return BusyError(message)
    return UnavailableError(message) if code in OUTAGES else SidelockError(message)


def _metadata(status: bytes) -> dict[bytes, bytes]:
    """Follows `google.rpc.Status.details` to `ErrorInfo.metadata`.

    The package with those two messages would narrow the protobuf versions that an app can use.
    """
    return {
        b"".join(_fields(entry, 1)): b"".join(_fields(entry, 2))
        for detail in _fields(status, 3)
        if b"".join(_fields(detail, 1)).endswith(b"/google.rpc.ErrorInfo")
        for info in _fields(detail, 2)
        for entry in _fields(info, 3)
    }


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    """The values of one field, in a message that has only integers, strings and messages."""
    rest = iter(message)
    while tag := _varint(rest):
        size = _varint(rest)
        if tag & 7 == 2:
            value = bytes(byte for _, byte in zip(range(size), rest, strict=False))
            if tag >> 3 == number:
                yield value


def _varint(rest: Iterator[int]) -> int:
    value = 0
    for place, byte in enumerate(rest):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return value

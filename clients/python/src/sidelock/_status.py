"""Turns the end of a gRPC call into a status, and a status into an error."""

import base64
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from ._errors import BusyError, LostError, SidelockError, UnavailableError
from .v1.session_pb2 import Failure

OK, CANCELLED, UNKNOWN, INVALID_ARGUMENT, DEADLINE_EXCEEDED = range(5)
PERMISSION_DENIED, RESOURCE_EXHAUSTED, FAILED_PRECONDITION, ABORTED = range(7, 11)
UNIMPLEMENTED, INTERNAL, UNAVAILABLE, UNAUTHENTICATED = 12, 13, 14, 16

# From gRPC's specification, for an answer that a proxy made up. Any other is UNKNOWN.
_HTTP_CODES = {
    b"400": INTERNAL,
    b"401": UNAUTHENTICATED,
    b"403": PERMISSION_DENIED,
    b"404": UNIMPLEMENTED,
    **dict.fromkeys([b"200", b"429", b"502", b"503", b"504"], UNAVAILABLE),
}


def outage(problem: str) -> Failure:
    return Failure(code=UNAVAILABLE, message=problem)


def error_of(status: Failure) -> SidelockError:
    if status.code == FAILED_PRECONDITION:
        return LostError(status.message, cause=status.metadata.get("cause", "ended"))
    if status.code == ABORTED:
        return BusyError(status.message)
    return (UnavailableError if status.code == UNAVAILABLE else SidelockError)(status.message)


def status_in(headers: Mapping[bytes, bytes]) -> Failure:
    """`headers` are those of the answer, with its trailers."""
    code = headers.get(b"grpc-status", b"")
    if not code.isdigit():
        http = headers.get(b":status", b"")
        message = (
            f"the answer has the HTTP status {http.decode(errors='replace')} and no gRPC status; "
            "is there a proxy in the way, or is that address not a sidecar's?"
        )
        return Failure(code=_HTTP_CODES.get(http, UNKNOWN), message=message)
    message = unquote(headers.get(b"grpc-message", b"gRPC status " + code))
    details = base64.b64decode(headers.get(b"grpc-status-details-bin", b"") + b"==")
    cause = _metadata(details).get(b"cause", b"ended").decode()
    return Failure(code=int(code), message=message, metadata={"cause": cause})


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

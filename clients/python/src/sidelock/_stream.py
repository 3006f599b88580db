"""One attempt at a gRPC call, as the calls above and the transports below see it."""

from __future__ import annotations

from typing import Protocol

from .v1.session_pb2 import Failure

SESSION = "SessionService/Session"


class Listener(Protocol):
    def request(self) -> bytes | None:
        """The next message to send, asked for at the last moment. Only a session has several."""

    def on_message(self, message: bytes) -> None: ...

    def on_end(self, status: Failure) -> None: ...

    def on_silence(self, problem: str) -> None:
        """The sidecar is out of reach or frozen. The stream stays open."""

    def on_sound(self) -> None:
        """A sidecar that was silent is heard again."""


class Transport(Protocol):
    """The way to one sidecar. It calls no listener from within these methods but `on_silence`."""

    def open(self, stream: Stream) -> None: ...

    def wake(self, stream: Stream) -> None:
        """The listener has more to send."""

    def cancel(self, stream: Stream) -> None:
        """Hangs up. The listener hears no more."""


class Stream:
    __slots__ = ("is_sent", "listener", "method", "transport")

    def __init__(self, transport: Transport, method: str, listener: Listener) -> None:
        self.transport, self.method, self.listener = transport, method, listener
        self.is_sent = False

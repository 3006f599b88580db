"""One attempt at a gRPC call, as the calls above and the transports below see it."""

from __future__ import annotations

from typing import Protocol

from ._clock import SidecarClock
from ._errors import SidelockError


class Listener(Protocol):
    def request(self) -> bytes:
        """The message to send. It is asked for at the last moment."""

    def on_message(self, message: bytes) -> None: ...

    def on_end(self, error: SidelockError | None) -> None: ...

    def on_silence(self, problem: str) -> None:
        """The sidecar is out of reach or frozen. The stream stays open."""

    def on_sound(self) -> None:
        """A sidecar that was silent is heard again."""


class Transport(Protocol):
    """The way to one sidecar. It calls no listener from within these methods but `on_silence`."""

    def open(self, stream: Stream) -> None: ...

    def cancel(self, stream: Stream) -> None:
        """Hangs up. The listener hears no more."""


class Stream:
    __slots__ = ("clock", "listener", "method", "owner", "sent_at", "transport")

    clock: SidecarClock
    """Set together with `sent_at`."""

    def __init__(self, transport: Transport, method: str, owner: str, listener: Listener) -> None:
        self.transport, self.method, self.owner, self.listener = transport, method, owner, listener
        self.sent_at = 0.0

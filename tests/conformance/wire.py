"""A relay that reads HTTP/2, and records the commands and events of each session."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import hpack
from google.protobuf.message import Message

from protocol import SESSION_PATH, kind, messages
from relay import Chunks, Relay
from servers import Port, wait_until

PREFACE_BYTES, HEAD_BYTES, PRIORITY_BYTES, GRPC_HEAD_BYTES = 24, 9, 5, 5
DATA, HEADERS, CONTINUATION = 0, 1, 9
END_HEADERS_FLAG, PADDED_FLAG, PRIORITY_FLAG = 0x4, 0x8, 0x20


class Messages(list[Message]):
    """What has gone one way on a stream."""

    def __init__(self, name: str) -> None:
        self._type, self._pending = messages()[f"sidelock.v1.{name}"], b""

    def feed(self, data: bytes) -> None:
        self._pending += data
        while len(self._pending) >= (end := GRPC_HEAD_BYTES + int.from_bytes(self._pending[1:5])):
            self.append(self._type.FromString(self._pending[GRPC_HEAD_BYTES:end]))
            self._pending = self._pending[end:]


@dataclass
class Session:
    commands: Messages = field(default_factory=lambda: Messages("Command"))
    events: Messages = field(default_factory=lambda: Messages("Event"))


class SessionRelay(Relay):
    """Sees each message as it is sent, also while that is held back."""

    def __init__(self, port: Port, upstream: Port) -> None:
        messages()
        self.sessions: list[Session] = []
        self.paths: list[str] = []
        super().__init__(port, upstream)

    def sent(self, *kinds: str) -> list[Message]:
        """The commands and events of those kinds, over all sessions."""
        found = (it for each in self.sessions for it in each.commands + each.events)
        return [it for it in found if kind(it) in kinds]

    def entry(self, name: str) -> "Entry":
        """Of the first call for the name. A driver may also have entries from earlier tests."""

        def asks() -> list[Message]:
            return [
                it for it in self.sent("lock", "campaign") if getattr(it, kind(it)).name == name
            ]

        wait_until(asks, f"a call for {name}")
        return Entry(self, asks()[0].id)

    def wait_for_renewals(self, count: int) -> None:
        wanted = len(self.sent("valid")) + count
        wait_until(lambda: len(self.sent("valid")) >= wanted, "renewals")

    def _watch(self, requests: Chunks, replies: Chunks) -> tuple[Chunks, Chunks]:
        streams: dict[int, Session] = {}
        return self._from_client(requests, streams), self._from_sidecar(replies, streams)

    def _from_client(self, chunks: Chunks, streams: dict[int, Session]) -> Chunks:
        decoder, block = hpack.Decoder(), b""
        for frame in _frames(chunks, PREFACE_BYTES):
            if frame.type in (HEADERS, CONTINUATION):
                block += frame.content
                if frame.flags & END_HEADERS_FLAG:
                    path, block = dict(decoder.decode(block))[":path"], b""
                    self.paths.append(path)
                    if path == SESSION_PATH:
                        streams[frame.stream] = Session()
                        self.sessions.append(streams[frame.stream])
            elif frame.type == DATA and frame.stream in streams:
                streams[frame.stream].commands.feed(frame.content)
            yield frame.raw

    def _from_sidecar(self, chunks: Chunks, streams: dict[int, Session]) -> Chunks:
        for frame in _frames(chunks, 0):
            if frame.type == DATA and frame.stream in streams:
                streams[frame.stream].events.feed(frame.content)
            yield frame.raw


@dataclass
class Entry:
    """The commands and events that have one id."""

    relay: SessionRelay
    id: int

    def sent(self, *kinds: str) -> list[Message]:
        return [it for it in self.relay.sent(*kinds) if it.id == self.id]

    def actions(self) -> list[str]:
        return [kind(it) for it in self.sent("lock", "campaign", "resume", "release", "abandon")]

    def wait_for(self, wanted: str, count: int = 1) -> Message:
        """Returns the count-th message of that kind."""
        wait_until(lambda: len(self.sent(wanted)) >= count, f"{wanted} number {count}")
        return getattr(self.sent(wanted)[count - 1], wanted)


@dataclass
class Frame:
    raw: bytes
    type: int | None = None
    flags: int = 0
    stream: int = 0

    @property
    def content(self) -> bytes:
        payload = self.raw[HEAD_BYTES:]
        if self.flags & PADDED_FLAG:
            payload = payload[1 : len(payload) - payload[0]]
        return payload[PRIORITY_BYTES:] if self.flags & PRIORITY_FLAG else payload


def _frames(chunks: Chunks, preface_bytes: int) -> Iterator[Frame]:
    """A preface comes as a frame without a type."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        if preface_bytes:
            if len(pending) < preface_bytes:
                continue
            yield Frame(pending[:preface_bytes])
            pending, preface_bytes = pending[preface_bytes:], 0
        while len(pending) >= (end := HEAD_BYTES + int.from_bytes(pending[:3])):
            yield Frame(pending[:end], pending[3], pending[4], int.from_bytes(pending[5:9]))
            pending = pending[end:]

"""The part of HTTP/2 that a gRPC client needs when each call sends one message. It does no I/O.

General libraries spend more on a lock cycle than a Redis client and its server do together.
"""

from __future__ import annotations

import functools
import struct
from urllib.parse import quote

import hpack

from ._clock import SidecarClock, uptime
from ._errors import SidelockError, UnavailableError
from ._status import error_in
from ._stream import Stream

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, _, RST_STREAM, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, ACK, END_HEADERS, PADDED, PRIORITY = 0x1, 0x1, 0x4, 0x8, 0x20
ENABLE_PUSH, INITIAL_WINDOW_SIZE = 2, 4
CANCEL = 8

DEFAULT_WINDOW = 65_535
WINDOW = 1 << 30  # Whatever arrives is read at once, so nothing needs holding back.
MAX_FRAME_BYTES = 16_384
MAX_HEADER_BYTES = 65_536
MAX_MESSAGE_BYTES = 1 << 22
MAX_STREAM_ID = (1 << 31) - 1
MAX_OWNER_BYTES = 256
MAX_KNOWN_BLOCKS = 16

_FRAME = struct.Struct(">IBI")  # Length and type, flags, stream.
_PREFIX = struct.Struct(">BI")  # Of a gRPC message: whether it is compressed, and its length.
_SETTING = struct.Struct(">HI")
_WORD = struct.Struct(">I")


class _Exchange:
    __slots__ = ("id", "received", "sent", "stream", "unread", "unsent")

    def __init__(self, stream: Stream, stream_id: int, body: bytes) -> None:
        self.stream, self.id, self.unsent, self.unread = stream, stream_id, body, b""
        self.sent = self.received = 0  # Bytes that no window update has made up for.


class Http2:
    def __init__(self) -> None:
        self.output = bytearray(PREFACE)
        self.streams: dict[Stream, _Exchange] = {}
        self.is_retired = False
        """It serves its streams to their end, but takes no new one."""
        self._by_id: dict[int, _Exchange] = {}
        self._next_id = 1
        self._uploading: _Exchange | None = None
        self._window = self._stream_window = DEFAULT_WINDOW
        self._received = 0
        self._input = self._block = b""
        self._block_ends_stream = False
        self._decoder = hpack.Decoder(MAX_HEADER_BYTES)
        self._known_blocks: dict[bytes, dict[bytes, bytes]] = {}
        self._clock = SidecarClock()
        settings = _SETTING.pack(ENABLE_PUSH, 0) + _SETTING.pack(INITIAL_WINDOW_SIZE, WINDOW)
        self._write(SETTINGS, 0, 0, settings)
        self._write(WINDOW_UPDATE, 0, 0, _WORD.pack(WINDOW))

    def has_room(self) -> bool:
        """Requests go one by one, so that the sidecar never has many unfinished ones."""
        return self._uploading is None and not self.is_retired

    def send(self, stream: Stream) -> None:
        message = stream.listener.request()
        stream.sent_at, stream.clock = uptime(), self._clock
        exchange = _Exchange(stream, self._next_id, _PREFIX.pack(0, len(message)) + message)
        self.streams[stream] = self._by_id[exchange.id] = self._uploading = exchange
        self._next_id += 2
        self.is_retired = self._next_id > MAX_STREAM_ID
        self._write(HEADERS, END_HEADERS, exchange.id, _headers(stream.method, stream.owner))
        self._upload()

    def cancel(self, stream: Stream) -> None:
        exchange = self.streams[stream]
        self._forget(exchange)
        self._write(RST_STREAM, 0, exchange.id, _WORD.pack(CANCEL))

    def ping(self) -> None:
        self._write(PING, 0, 0, bytes(8))

    def fail(self, problem: str, after_id: int = 0) -> None:
        self.is_retired = True
        for stream_id in [each for each in self._by_id if each > after_id]:
            self._end(stream_id, UnavailableError(problem))

    def receive(self, data: bytes) -> None:
        data, at = self._input + data, 0
        while len(data) - at >= _FRAME.size:
            head, flags, stream_id = _FRAME.unpack_from(data, at)
            if head >> 8 > MAX_FRAME_BYTES:
                raise ValueError("it does not speak HTTP/2")
            end = at + _FRAME.size + (head >> 8)
            if end > len(data):
                break
            payload = data[at + _FRAME.size : end]
            self._on_frame(head & 0xFF, flags, stream_id & MAX_STREAM_ID, payload)
            at = end
        self._input = data[at:]

    def _on_frame(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        if kind == DATA:
            self._on_data(flags, stream_id, payload)
        elif kind == HEADERS:
            self._block_ends_stream = bool(flags & END_STREAM)
            self._block = _unpadded(flags, payload)[5 if flags & PRIORITY else 0 :]
            self._on_headers(flags, stream_id)
        elif kind == CONTINUATION:
            self._block += payload
            self._on_headers(flags, stream_id)
        elif kind == RST_STREAM:
            self._end(stream_id, UnavailableError("the sidecar reset the call"))
        elif kind == PING and not flags & ACK:
            self._write(PING, ACK, 0, payload)
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(_SETTING.iter_unpack(payload))
            self._stream_window = settings.get(INITIAL_WINDOW_SIZE, self._stream_window)
            self._write(SETTINGS, ACK, 0, b"")
            self._upload()
        elif kind == WINDOW_UPDATE:
            if stream_id == 0:
                self._window += _WORD.unpack(payload)[0]
            elif exchange := self._by_id.get(stream_id):
                exchange.sent -= _WORD.unpack(payload)[0]
            self._upload()
        elif kind == GOAWAY:
            self.fail("the sidecar is closing the connection", _WORD.unpack_from(payload)[0])

    def _on_data(self, flags: int, stream_id: int, payload: bytes) -> None:
        self._received = self._credit(0, self._received + len(payload))
        if not (exchange := self._by_id.get(stream_id)):
            return
        exchange.received = self._credit(stream_id, exchange.received + len(payload))
        unread = exchange.unread + _unpadded(flags, payload)
        while len(unread) >= _PREFIX.size and stream_id in self._by_id:
            is_compressed, size = _PREFIX.unpack_from(unread)
            if is_compressed or size > MAX_MESSAGE_BYTES:
                raise ValueError("it does not speak gRPC")
            if len(unread) < (end := _PREFIX.size + size):
                break
            message, unread = unread[_PREFIX.size : end], unread[end:]
            exchange.stream.listener.on_message(message)
        exchange.unread = unread
        if flags & END_STREAM:
            self._end(stream_id, error_in({}))

    def _on_headers(self, flags: int, stream_id: int) -> None:
        if len(self._block) > MAX_HEADER_BYTES:
            raise ValueError("its headers are too long")
        if flags & END_HEADERS:
            # Even those of a cancelled stream, as they may change the table.
            headers = self._decode(self._block)
            if self._block_ends_stream:
                self._end(stream_id, error_in(headers))

    def _decode(self, block: bytes) -> dict[bytes, bytes]:
        """A block of nothing but table indexes means the same until another kind comes."""
        if (headers := self._known_blocks.get(block)) is None:
            headers = dict(self._decoder.decode(block, raw=True))
            if min(block, default=0) < 0x80 or len(self._known_blocks) >= MAX_KNOWN_BLOCKS:
                self._known_blocks.clear()
            else:
                self._known_blocks[block] = headers
        return headers

    def _credit(self, stream_id: int, received: int) -> int:
        if received < WINDOW // 2:
            return received
        self._write(WINDOW_UPDATE, 0, stream_id, _WORD.pack(received))
        return 0

    def _upload(self) -> None:
        while exchange := self._uploading:
            room = min(self._window, self._stream_window - exchange.sent, MAX_FRAME_BYTES)
            if room <= 0:
                return
            part, exchange.unsent = exchange.unsent[:room], exchange.unsent[room:]
            self._window -= len(part)
            exchange.sent += len(part)
            self._write(DATA, 0 if exchange.unsent else END_STREAM, exchange.id, part)
            if not exchange.unsent:
                self._uploading = None

    def _end(self, stream_id: int, error: SidelockError | None) -> None:
        if exchange := self._by_id.get(stream_id):
            if exchange.unsent:
                self.cancel(exchange.stream)
            else:
                self._forget(exchange)
            exchange.stream.listener.on_end(error)

    def _forget(self, exchange: _Exchange) -> None:
        del self.streams[exchange.stream], self._by_id[exchange.id]
        if self._uploading is exchange:
            self._uploading = None

    def _write(self, kind: int, flags: int, stream_id: int, payload: bytes) -> None:
        self.output += _FRAME.pack(len(payload) << 8 | kind, flags, stream_id) + payload


def _unpadded(flags: int, payload: bytes) -> bytes:
    return payload[1 : len(payload) - payload[0]] if flags & PADDED else payload


@functools.lru_cache(maxsize=256)
def _headers(method: str, owner: str) -> bytes:
    if not owner:
        return _encode(
            (":method", "POST"),
            (":scheme", "http"),
            (":path", f"/sidelock.v1.{method}"),
            (":authority", "localhost"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
        )
    clipped = owner.encode(errors="replace")[:MAX_OWNER_BYTES].decode(errors="ignore")
    return _headers(method, "") + _encode(("sidelock-owner", quote(clipped, safe="/:")))


def _encode(*headers: tuple[str, str]) -> bytes:
    """Leaves the sidecar's table alone, so the result can be sent on any connection, any time."""
    return hpack.Encoder().encode([hpack.NeverIndexedHeaderTuple(*h) for h in headers], False)

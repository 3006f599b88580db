"""gRPC's messages and statuses on one connection of the h2 library. It does no I/O."""

from __future__ import annotations

import contextlib
import struct
from typing import Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import ConnectionInputs, H2Connection, H2ConnectionStateMachine
from h2.errors import ErrorCodes
from h2.exceptions import NoSuchStreamError, ProtocolError
from h2.settings import SettingCodes, Settings

from ._status import outage, status_in
from ._stream import SESSION, Stream
from .v1.session_pb2 import Failure

WINDOW = 1 << 30  # Whatever arrives is read at once, so nothing needs holding back.
BATCH_BYTES = 16_384
MAX_HEADER_BYTES = 65_536
MAX_MESSAGE_BYTES = 1 << 22

_PREFIX = struct.Struct(">BI")  # Of a gRPC message: whether it is compressed, and its length.
_SETTINGS_FRAME = b"\x04"


class _DrainingStates(H2ConnectionStateMachine):
    def process_input(self, input_: ConnectionInputs) -> Any:
        return [] if input_ is ConnectionInputs.RECV_GOAWAY else super().process_input(input_)


class _DrainingConnection(H2Connection):
    """h2 stops at a GOAWAY, but HTTP/2 lets open streams finish, and holds depend on that."""

    def __init__(self) -> None:
        super().__init__(H2Configuration(client_side=True))
        self.state_machine = _DrainingStates()

    def clear_outbound_data_buffer(self) -> None:
        pass


class _Exchange:
    __slots__ = ("headers", "id", "stream", "uncredited", "unread", "unsent")

    def __init__(self, stream: Stream, stream_id: int) -> None:
        self.stream, self.id = stream, stream_id
        self.unsent = self.unread = b""
        self.uncredited = 0
        self.headers: dict[bytes, bytes] = {}


class Http2:
    def __init__(self) -> None:
        self.streams: dict[Stream, _Exchange] = {}
        self.is_retired = False
        """It serves its streams to their end, but takes no new one."""
        self.is_greeted = False
        """The peer's settings have come."""
        self.has_more = False
        """The last output was a full batch, so another may be ready."""
        self._by_id: dict[int, _Exchange] = {}
        self._uploading: _Exchange | None = None
        self._greeting = b""
        self._h2 = _DrainingConnection()
        settings = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: WINDOW,
            SettingCodes.MAX_HEADER_LIST_SIZE: MAX_HEADER_BYTES,
        }
        self._h2.local_settings = Settings(client=True, initial_values=settings)
        self._h2.initiate_connection()
        self._h2.increment_flow_control_window(WINDOW)

    def is_full(self) -> bool:
        """Whether it has as many streams as the peer allows."""
        return len(self.streams) >= self._h2.remote_settings.max_concurrent_streams

    def has_room(self) -> bool:
        """Requests go one by one, so that the sidecar never has many unfinished ones."""
        is_limit_unknown = self.streams and not self.is_greeted
        return not (self._uploading or self.is_retired or is_limit_unknown or self.is_full())

    def open(self, stream: Stream) -> None:
        exchange = _Exchange(stream, self._h2.get_next_available_stream_id())
        headers = [
            (":method", "POST"),
            (":scheme", "http"),
            (":path", f"/sidelock.v1.{stream.method}"),
            (":authority", "localhost"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
        ]
        self._h2.send_headers(exchange.id, headers)
        self.streams[stream] = self._by_id[exchange.id] = self._uploading = exchange
        self.is_retired = exchange.id == self._h2.HIGHEST_ALLOWED_STREAM_ID
        stream.is_sent = True
        self._upload(exchange)

    def cancel(self, stream: Stream) -> None:
        exchange = self.streams.pop(stream)
        del self._by_id[exchange.id]
        if self._uploading is exchange:
            self._uploading = None
        # A session's connection serves no other.
        self.is_retired |= stream.method == SESSION
        self._h2.acknowledge_received_data(exchange.uncredited, exchange.id)
        with contextlib.suppress(NoSuchStreamError):  # Both sides have ended it.
            self._h2.reset_stream(exchange.id, ErrorCodes.CANCEL)

    def ping(self) -> None:
        self._h2.ping(bytes(8))

    def fail(self, problem: str, after_id: int = 0) -> None:
        self.is_retired = True
        for stream_id in [each for each in self._by_id if each > after_id]:
            self._end(stream_id, outage(problem))

    def take_output(self) -> bytes:
        """The next bytes to send. Call it when the earlier ones are gone."""
        self.has_more = False
        if self._uploading:
            self._upload(self._uploading)
        return self._h2.data_to_send()

    def receive(self, data: bytes) -> None:
        if not self.is_greeted:
            # h2 would take a line of text for the start of a very long frame, and wait.
            self._greeting = (self._greeting + data)[:80]
            if self._greeting[3:4] not in (b"", _SETTINGS_FRAME):
                line = self._greeting.splitlines()[0].decode(errors="replace")
                raise ProtocolError(f"it does not speak HTTP/2, and said {line!r}")
        for event in self._h2.receive_data(data):
            if isinstance(event, events.DataReceived):
                self._on_data(event.stream_id, event.data, event.flow_controlled_length)
            elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
                self._on_headers(event.stream_id, dict(event.headers))
            elif isinstance(event, events.StreamEnded):
                self._end(event.stream_id)
            elif isinstance(event, events.StreamReset):
                self._end(event.stream_id, outage("the sidecar, or a proxy, reset the call"))
            elif isinstance(event, events.RemoteSettingsChanged):
                self.is_greeted = True
            elif isinstance(event, events.ConnectionTerminated):
                self.fail("the sidecar is closing the connection", event.last_stream_id or 0)

    def _upload(self, exchange: _Exchange) -> None:
        """Takes no message that would have to wait, so the listener keeps the only queue."""
        h2, stream, unsent = self._h2, exchange.stream, exchange.unsent
        room = min(h2.local_flow_control_window(exchange.id), BATCH_BYTES)
        is_session = stream.method == SESSION
        while len(unsent) < room and (is_session or not unsent):
            if (message := stream.listener.request()) is None:
                break
            unsent += _PREFIX.pack(0, len(message)) + message
        if unsent and room > 0:
            exchange.unsent = unsent[room:]
            self.has_more = len(unsent) >= room
            is_last = not (is_session or exchange.unsent)
            h2.send_data(exchange.id, unsent[:room], is_last)
            if is_last:
                self._uploading = None

    def _on_headers(self, stream_id: int, headers: dict[bytes, bytes]) -> None:
        if exchange := self._by_id.get(stream_id):
            exchange.headers = headers = exchange.headers | headers
            is_grpc = headers.get(b"content-type", b"").startswith(b"application/grpc")
            if headers.get(b":status") != b"200" or not is_grpc:
                self._end(stream_id)

    def _on_data(self, stream_id: int, data: bytes, cost: int) -> None:
        if not (exchange := self._by_id.get(stream_id)):
            return self._h2.acknowledge_received_data(cost, stream_id)
        exchange.uncredited += cost
        if exchange.uncredited >= BATCH_BYTES:
            self._h2.acknowledge_received_data(exchange.uncredited, stream_id)
            exchange.uncredited = 0
        unread, at = exchange.unread + data, 0
        while len(unread) - at >= _PREFIX.size and stream_id in self._by_id:
            is_compressed, size = _PREFIX.unpack_from(unread, at)
            if is_compressed or size > MAX_MESSAGE_BYTES:
                raise ProtocolError("it does not speak gRPC")
            if len(unread) < (end := at + _PREFIX.size + size):
                break
            exchange.stream.listener.on_message(unread[at + _PREFIX.size : end])
            at = end
        exchange.unread = unread[at:]

    def _end(self, stream_id: int, status: Failure | None = None) -> None:
        if exchange := self._by_id.get(stream_id):
            status = status or status_in(exchange.headers)
            self.cancel(exchange.stream)
            exchange.stream.listener.on_end(status)

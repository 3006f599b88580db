"""What an HTTP/2 proxy between a client and its sidecar may do."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import hpack
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived
from hyperframe.frame import Frame, GoAwayFrame, HeadersFrame, RstStreamFrame, SettingsFrame

from relay import Chunks, Relay
from servers import Port

PREFACE_BYTES, HEAD_BYTES = 24, 9


class Proxy(Relay):
    """Announces limits of its own, and records each breach of them."""

    def __init__(
        self, upstream: Port, streams: int = 100, table: int = 4096, drains: bool = False
    ) -> None:
        self.breaches: list[str] = []
        self.connections = 0
        self._streams, self._table, self._drains = streams, table, drains
        super().__init__(Port(), upstream)

    def _watch(self, requests: Chunks, replies: Chunks) -> tuple[Chunks, Chunks]:
        self.connections += 1
        open_streams: set[int] = set()
        return self._from_client(requests, open_streams), self._from_sidecar(replies, open_streams)

    def _from_client(self, chunks: Chunks, open_streams: set[int]) -> Chunks:
        decoder = hpack.Decoder()
        for frame, raw in _frames(chunks, PREFACE_BYTES):
            if isinstance(frame, SettingsFrame) and "ACK" in frame.flags:
                decoder.max_allowed_table_size = self._table
            elif isinstance(frame, RstStreamFrame):
                open_streams.discard(frame.stream_id)
            elif isinstance(frame, HeadersFrame):
                open_streams.add(frame.stream_id)
                if len(open_streams) > self._streams or (self._drains and frame.stream_id > 1):
                    self.breaches.append(f"stream {frame.stream_id} is one too many")
                try:
                    decoder.decode(frame.data)
                except hpack.HPACKError as error:
                    self.breaches.append(str(error))
            yield raw

    def _from_sidecar(self, chunks: Chunks, open_streams: set[int]) -> Chunks:
        for frame, raw in _frames(chunks, 0):
            if isinstance(frame, SettingsFrame) and "ACK" not in frame.flags:
                frame.settings[SettingsFrame.MAX_CONCURRENT_STREAMS] = self._streams
                frame.settings[SettingsFrame.HEADER_TABLE_SIZE] = self._table
                raw = frame.serialize()
            elif isinstance(frame, HeadersFrame) and "END_STREAM" in frame.flags:
                open_streams.discard(frame.stream_id)
            elif isinstance(frame, HeadersFrame) and self._drains:
                raw = GoAwayFrame(last_stream_id=1).serialize() + raw
            yield raw


@contextmanager
def answering(status: int) -> Iterator[str]:
    """The address of a proxy that answers every request with that status and a page."""

    def serve(peer: socket.socket) -> None:
        h2 = H2Connection(H2Configuration(client_side=False))
        h2.initiate_connection()
        with peer, suppress(OSError):
            while data := peer.recv(65_536):
                for event in h2.receive_data(data):
                    if isinstance(event, RequestReceived):
                        headers = [(":status", str(status)), ("content-type", "text/html")]
                        h2.send_headers(event.stream_id, headers)
                        h2.send_data(event.stream_id, b"<h1>No</h1>", end_stream=True)
                peer.sendall(h2.data_to_send())

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[server.accept()[0]], daemon=True).start()

    port = Port()
    with socket.create_server(("127.0.0.1", port.number)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield port.address
        server.shutdown(socket.SHUT_RDWR)


def _frames(chunks: Chunks, preface_bytes: int) -> Iterator[tuple[Frame | None, bytes]]:
    pending = b""
    for chunk in chunks:
        pending += chunk
        if preface_bytes:
            yield None, pending[:preface_bytes]
            pending, preface_bytes = pending[preface_bytes:], max(preface_bytes - len(pending), 0)
        while len(pending) >= (end := HEAD_BYTES + int.from_bytes(pending[:3], "big")):
            frame, _ = Frame.parse_frame_header(memoryview(pending[:HEAD_BYTES]))
            frame.parse_body(memoryview(pending[HEAD_BYTES:end]))
            yield frame, pending[:end]
            pending = pending[end:]

"""A wire between a client and its sidecar that can be read, stalled and cut."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

Chunks = Iterator[bytes]


class Relay:
    def __init__(self, port, upstream):
        self.address = port.address
        self.requests, self.replies = bytearray(), bytearray()
        self._upstream = ("127.0.0.1", upstream.number)
        self._listener = socket.create_server(("127.0.0.1", port.number))
        self._sockets = []
        self._requests_flow, self._replies_flow = threading.Event(), threading.Event()
        self._requests_flow.set()
        self._replies_flow.set()
        _spawn(self._accept)

    def stalled(self):
        """Holds the sidecar's replies back. Requests still arrive."""
        return _cleared(self._replies_flow)

    def muted(self):
        """Holds the client's requests back. After a cut, they never arrive."""
        return _cleared(self._requests_flow)

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                sidecar = socket.create_connection(self._upstream)
                self._sockets += [client, sidecar]
                requests, replies = SimpleQueue(), SimpleQueue()
                from_client, from_sidecar = self._watch(_chunks(client), _chunks(sidecar))
                _spawn(self._read, from_client, requests, self.requests)
                _spawn(self._write, sidecar, requests, self._requests_flow.wait)
                _spawn(self._read, from_sidecar, replies, self.replies)
                _spawn(self._write, client, replies, self._replies_flow.wait)

    def _watch(self, requests: Chunks, replies: Chunks) -> tuple[Chunks, Chunks]:
        return requests, replies

    def _read(self, source, chunks, record):
        with suppress(OSError):
            for chunk in source:
                record += chunk
                chunks.put(chunk)
        chunks.put(None)

    def _write(self, sink, chunks, wait_for_turn):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for chunk in iter(chunks.get, None):
                wait_for_turn()
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def _cleared(event: threading.Event) -> Iterator[None]:
    event.clear()
    try:
        yield
    finally:
        event.set()


def _chunks(connection):
    return iter(lambda: connection.recv(65536), b"")


def _spawn(job, *args):
    threading.Thread(target=job, args=args, daemon=True).start()

"""A wire between a client and its sidecar that can be read, stalled and cut."""

import re
import socket
import threading
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from google.protobuf.duration_pb2 import Duration

LENGTH = rb"(?:[\x20-\x7f]|[\x80-\xff].)"  # Of a protobuf string.


class Relay:
    def __init__(self, port, upstream):
        self.address = port.address
        self.requests, self.replies = bytearray(), bytearray()
        self._upstream = ("127.0.0.1", upstream.number)
        self._listener = socket.create_server(("127.0.0.1", port.number))
        self._sockets = []
        self._flowing = threading.Event()
        self._flowing.set()
        _spawn(self._accept)

    @contextmanager
    def stalled(self):
        """Holds the sidecar's replies back. Requests still arrive."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def handle(self):
        """The first handle that the sidecar sent: a long string in field 1, then field 2."""
        found = re.search(rb"\n" + LENGTH + rb"([\w.~-]{32,})\x10", bytes(self.replies), re.DOTALL)
        return found and found[1]

    def waits(self):
        """The `wait`, in seconds, of each request for the lock `a` that has no `ttl`."""
        requests = bytes(self.requests)
        starts = [found.end() for found in re.finditer(rb"\n\x01a\x1a", requests)]
        fields = [requests[at + 1 : at + 1 + requests[at]] for at in starts]
        return [Duration.FromString(field).ToNanoseconds() / 1e9 for field in fields]

    def takeovers(self):
        """How often that handle was sent as field 2, which only `Hold` and `Campaign` do."""
        pattern = rb"\x12" + LENGTH + re.escape(self.handle())
        return len(re.findall(pattern, bytes(self.requests), re.DOTALL))

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                sidecar = socket.create_connection(self._upstream)
                self._sockets += [client, sidecar]
                requests, replies = SimpleQueue(), SimpleQueue()
                _spawn(self._read, self._from_client(_chunks(client)), requests, self.requests)
                _spawn(self._write, sidecar, requests, lambda: None)
                _spawn(self._read, self._from_sidecar(_chunks(sidecar)), replies, self.replies)
                _spawn(self._write, client, replies, self._flowing.wait)

    def _from_client(self, chunks):
        return chunks

    def _from_sidecar(self, chunks):
        return chunks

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


def _chunks(connection):
    return iter(lambda: connection.recv(65536), b"")


def _spawn(job, *args):
    threading.Thread(target=job, args=args, daemon=True).start()

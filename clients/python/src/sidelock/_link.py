"""The sockets to one sidecar."""

from __future__ import annotations

import _socket
import contextlib
import errno
import os
from collections import OrderedDict

from ._address import Endpoint, resolve
from ._clock import uptime
from ._http2 import Http2
from ._reactor import TICK, Reactor
from ._stream import SESSION, Stream, Transport

RETRY_PAUSE = 0.1
READ_BYTES = 65_536
MAX_CONNECTIONS = 16  # Behind a proxy that limits streams. Further calls wait for room.
MAX_READS = 256  # In one turn. That is more than a socket buffers.

# Quiet is counted in ticks and not by the clock, so that our own pauses do not count.
PING_AFTER = round(1 / TICK)
SILENT_AFTER = round(1.5 / TICK)
REPLACE_AFTER = round(4 / TICK)
CLOSE_IDLE_AFTER = round(30 / TICK)


def transport_to(reactor: Reactor, address: str) -> Transport:
    """The way for all calls but sessions, which the clients of a process share."""
    if address in reactor.fakes:
        return reactor.fakes[address]
    if address not in reactor.links:
        reactor.links[address] = Link(reactor, address)
    return reactor.links[address]


class Link:
    """Keeps streams until a connection can take them, and dials for as long as any wait."""

    def __init__(self, reactor: Reactor, address: str) -> None:
        self.reactor, self.address = reactor, address
        self.backlog: OrderedDict[Stream, None] = OrderedDict()
        self.connections: list[Connection] = []
        self._is_dialling = False
        self._untried: list[Endpoint] = []
        self._first_failure = ""
        self._problem = ""

    def open(self, stream: Stream) -> None:
        self.backlog[stream] = None
        if self._problem:
            stream.listener.on_silence(self._problem)
        self.review()

    def wake(self, stream: Stream) -> None:
        """The reactor flushes every connection before it sleeps."""

    def cancel(self, stream: Stream) -> None:
        self.backlog.pop(stream, None)
        for connection in self.connections:
            if stream in connection.http2.streams:
                connection.http2.cancel(stream)

    def review(self) -> None:
        """Dials if that is needed, and retires once nothing is left."""
        if self._is_dialling:
            return
        if self.backlog:
            live = [each.http2 for each in self.connections if not each.http2.is_retired]
            if len(live) < MAX_CONNECTIONS and all(each.is_full() for each in live):
                self._dial()
        elif not self.connections and self.reactor.links.get(self.address) is self:
            del self.reactor.links[self.address]

    def on_connected(self) -> None:
        self._is_dialling, self._problem = False, ""

    def on_refused(self, failure: object) -> None:
        self._first_failure = self._first_failure or str(failure)
        self._try_next()

    def _dial(self) -> None:
        self._is_dialling, self._first_failure = True, ""
        try:
            self._try_all(resolve(self.address, _socket.AI_NUMERICHOST))
        except OSError:
            self.reactor.resolvers.submit(self._look_up)

    def _look_up(self) -> None:
        """Runs on a worker, as it may block."""
        try:
            endpoints = resolve(self.address)
        except OSError as error:
            failure = str(error)
            self.reactor.post(lambda: self.on_refused(failure))
        else:
            self.reactor.post(lambda: self._try_all(endpoints))

    def _try_all(self, endpoints: list[Endpoint]) -> None:
        self._untried = endpoints
        self._try_next()

    def _try_next(self) -> None:
        if self._untried:
            try:
                self.connections.append(Connection(self, self._untried.pop(0)))
            except OSError as error:
                self.on_refused(error)
            return
        self.reactor.at(uptime() + RETRY_PAUSE, self._after_pause)
        problem = f"cannot connect to the sidecar at {self.address}: {self._first_failure}"
        if problem != self._problem:
            self._problem = problem
            for stream in list(self.backlog):
                stream.listener.on_silence(problem)

    def _after_pause(self) -> None:
        self._is_dialling = False
        self.review()


class Connection:
    """It never hangs up on a silent sidecar while it has streams.

    That would cost waiters their places, and trigger `release_on_disconnect`.
    """

    def __init__(self, link: Link, endpoint: Endpoint) -> None:
        self.http2 = Http2()
        self._link, self._reactor = link, link.reactor
        self._is_connected = False
        self._quiet = self._idle = 0
        self._output = b""
        self.socket = _start_connecting(*endpoint)
        self._reactor.channels[self.socket.fileno()] = self
        self._timer = self._reactor.at(uptime() + TICK, self._tick)

    def flush(self) -> bool:
        if not self._is_connected:
            return True
        http2, backlog = self.http2, self._link.backlog
        while backlog and http2.has_room():
            self._idle = 0
            http2.open(backlog.popitem(last=False)[0])
        try:
            self.write()
        except BlockingIOError:
            return True
        except OSError:
            # Reading finds the break, after the renewals that came before it.
            self._output = b""
        return bool(http2.has_more or (backlog and http2.has_room()))

    def write(self) -> None:
        """Raises `BlockingIOError` if the socket has no room for all that there is."""
        self._send()
        self._output = self.http2.take_output()
        self._send()

    def write_off(self) -> None:
        """Ends the connection without a look at its state, which another thread may still use."""
        self._forget()
        with contextlib.suppress(OSError):
            self.socket.shutdown(_socket.SHUT_RDWR)
        # Later, so that that thread cannot meet another socket with this one's number.
        self._reactor.at(uptime() + 1, self.socket.close)

    def on_ready(self) -> None:
        if not self._is_connected:
            if code := self.socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_ERROR):
                return self._close(os.strerror(code))
            self._is_connected, self._quiet = True, 0
            self._link.on_connected()
        try:
            self._read()
        except BlockingIOError:
            pass
        except Exception as error:  # noqa: BLE001 - after any bad bytes, only a new start helps
            return self._close(error)
        self._link.review()

    def _send(self) -> None:
        while self._output:
            self._output = self._output[self.socket.send(self._output) :]

    def _read(self) -> None:
        for _ in range(MAX_READS):
            if not (data := self.socket.recv(READ_BYTES)):
                raise ConnectionError("the sidecar closed it")
            if self._quiet >= SILENT_AFTER:
                for stream in list(self.http2.streams):
                    stream.listener.on_sound()
            self._quiet = 0
            self.http2.receive(data)
            if len(data) < READ_BYTES:
                return

    def _tick(self) -> None:
        http2 = self.http2
        self._timer = self._reactor.at(uptime() + TICK, self._tick)
        if self._is_connected and not http2.streams:
            self._idle += 1
            if http2.is_retired or self._idle >= CLOSE_IDLE_AFTER:
                self._close("it was idle")
            return
        if self._is_connected and next(iter(http2.streams)).method == SESSION:
            return  # It has pings of its own, which no proxy answers.
        self._quiet += 1
        if self._quiet == PING_AFTER and self._is_connected:
            http2.ping()
        elif self._quiet >= REPLACE_AFTER and not self._is_connected:
            return self._close("timed out")
        elif SILENT_AFTER <= self._quiet <= REPLACE_AFTER:
            # If the peer is gone without a trace, only a new connection finds its successor.
            http2.is_retired |= self._quiet == REPLACE_AFTER
            for stream in list(http2.streams):
                stream.listener.on_silence(f"the sidecar at {self._link.address} does not answer")
        self._link.review()

    def _close(self, failure: object) -> None:
        link = self._link
        self._forget()
        self.socket.close()
        if self._is_connected:
            self.http2.fail(f"the connection to {link.address} broke: {failure}")
            link.review()
        else:
            link.on_refused(failure)

    def _forget(self) -> None:
        self._reactor.cancel(self._timer)
        del self._reactor.channels[self.socket.fileno()]
        self._link.connections.remove(self)


def _start_connecting(family: int, where: object) -> _socket.socket:
    # The C type, which gevent does not patch.
    socket = _socket.socket(family, _socket.SOCK_STREAM)
    try:
        socket.setblocking(False)
        if family in (_socket.AF_INET, _socket.AF_INET6):
            socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        code = socket.connect_ex(where)  # type: ignore[arg-type]
        # Windows says EWOULDBLOCK for a connection in progress, and Unix for a full queue.
        if code not in (0, errno.EWOULDBLOCK if os.name == "nt" else errno.EINPROGRESS):
            raise OSError(os.strerror(code))
    except OSError:
        socket.close()
        raise
    return socket

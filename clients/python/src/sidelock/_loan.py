"""Lets a lone thread use an idle session's socket itself, which saves four thread hops a cycle.

The app's threads touch nothing else of the reactor's, because a signal handler can stop them
anywhere. Here that is harmless: the session serves only the borrower's own call, so a loan that
does not come back whole is treated as a broken stream. The borrower takes only the usual answers,
a fresh grant and a clean release. At anything else the reactor goes on with the call.
"""

from __future__ import annotations

import contextlib
from _queue import Empty, SimpleQueue

from h2.exceptions import ProtocolError

from ._claim import Claim, Deliver
from ._clock import uptime
from ._link import READ_BYTES, Connection, Link
from ._native import thread_id
from ._reactor import wait_for
from ._session import HELD, Session, stamp
from ._status import outage
from .v1.session_pb2 import Event, Failure

TERM = 0.02  # So the reactor takes over a hold long before its first renewal.
OVERDUE = 0.25  # A borrower that takes this long to return the socket has been stopped.


def offer(session: Session, thread: int) -> None:
    """Lends the session to that thread when the reactor next sleeps, if it is idle then."""
    link = session.stream and session.stream.is_sent and session.stream.transport
    if isinstance(link, Link) and link.connections and session.is_idle():
        session.reactor.offer = Loan(session, link.connections[-1], thread)


class Loan:
    def __init__(self, session: Session, connection: Connection, thread: int) -> None:
        assert session.stream
        self.fd = connection.socket.fileno()
        self._session, self._stream, self._connection = session, session.stream, connection
        self._reactor, self._thread = session.reactor, thread
        # Whoever takes the one item has the socket. It says whether the stream is whole.
        self._shelf: SimpleQueue[bool] = SimpleQueue()
        self._claim: Claim | None = None
        self._unsent: bytes | None = None
        self._unread: list[bytes] = []  # Of one read, after which the loan ends or takes them.
        self._status: Failure | None = None
        self._was_used = self._is_broken = self._is_recalled = self._is_written_off = False

    # The reactor's side.

    def begin(self) -> float:
        """Returns how long the reactor may leave the socket alone, or zero if it is not lent."""
        if self._session.stream is not self._stream or not self._session.is_idle():
            return 0
        self._stream.listener = self
        self._shelf.put(True)
        return TERM

    def recall(self) -> None:
        session, self._is_recalled = self._session, True
        if not self._take_back():
            self._connection.write_off()
            return session.on_end(outage("a call was interrupted"))
        self._stream.listener = session
        if self._claim:
            session.add(self._claim)
        for message in self._unread:
            session.on_message(message)
        if self._status:
            session.on_end(self._status)
        elif self._was_used:
            session.used_at = uptime()
            offer(session, self._thread)

    def _take_back(self) -> bool:
        if self._shelf.empty():
            self._reactor.ring()
        with contextlib.suppress(Empty):
            return self._shelf.get(timeout=OVERDUE)
        self._is_written_off = True
        with contextlib.suppress(Empty):  # It came back before the borrower could see that.
            return self._shelf.get_nowait()
        return False

    # The borrower's side. Each returns False if it has left the claim alone.

    def lock(self, claim: Claim) -> bool:
        """Afterwards the claim's mailbox gets what it would have got from the reactor."""
        client = claim.client
        if client.address != self._session.address or client.is_closed:
            return False
        # To write a loan off must never count as a disconnect.
        if claim.plan.target.release_on_disconnect or not self._borrow(None):
            return False
        try:
            self._claim = claim
            event = self._ask(claim)
            if is_done := bool(event and event.HasField("granted") and claim.accept(event.granted)):
                claim.hand_over()
        except BaseException:
            self._shelf.put(False)
            raise
        self._give_back(is_done)
        return True

    def release(self, claim: Claim, deliver: Deliver) -> bool:
        if claim.state != HELD or uptime() >= claim.deadline or not self._borrow(claim):
            return False
        try:
            claim.begin_release(deliver)
            event = self._ask(claim)
            if is_done := bool(event and event.released.was_held):
                self._claim = None
                claim.finish(None)
        except BaseException:
            self._shelf.put(False)
            raise
        self._give_back(is_done)
        return True

    def _borrow(self, held: Claim | None) -> bool:
        if self._is_recalled or self._claim is not held or thread_id() != self._thread:
            return False
        try:
            is_whole = self._shelf.get_nowait()
        except Empty:
            return False
        # A signal handler may have borrowed it since the look above.
        if not is_whole or self._claim is not held:
            self._shelf.put(is_whole)
            return False
        self._was_used = True
        return True

    def _ask(self, claim: Claim) -> Event | None:
        """Sends the claim's command. Returns the answer, if that is all that comes."""
        connection, unread = self._connection, self._unread
        command = claim.command(self._stream)
        assert command
        self._unsent = stamp(command)
        try:
            while not (unread or self._status):
                connection.write()
                if wait_for([self.fd, self._reactor.ear], [], OVERDUE) != [self.fd]:
                    break
                if not (data := connection.socket.recv(READ_BYTES)):
                    break
                connection.http2.receive(data)
        # Nothing wider, which could be a signal handler's.
        except (BlockingIOError, ConnectionError):
            pass
        except ProtocolError:
            self._is_broken = True
        self._is_broken |= self._unsent is not None
        if len(unread) != 1 or self._status or self._is_broken:
            return None
        event = Event.FromString(unread[0])
        return event if event.id == claim.id else None

    def _give_back(self, is_done: bool) -> None:
        if is_done:
            self._unread.clear()
        else:
            self._is_recalled = True
        self._shelf.put(not self._is_broken)
        if not is_done:
            self._reactor.ring()
        is_orphan = self._is_broken
        if self._is_written_off and not is_orphan:
            with contextlib.suppress(Empty):  # The reactor got it after all.
                is_orphan = self._shelf.get_nowait()
        if is_orphan and self._claim:
            self._reactor.post(self._claim.send)

    # The stream's listener, for as long as the loan lasts.

    def request(self) -> bytes | None:
        message, self._unsent = self._unsent, None
        return message

    def on_message(self, message: bytes) -> None:
        self._unread.append(message)

    def on_end(self, status: Failure) -> None:
        self._status = status

    def on_silence(self, problem: str) -> None:
        pass

    def on_sound(self) -> None:
        pass

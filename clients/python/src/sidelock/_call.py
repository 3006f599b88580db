"""The calls that are no part of a session. All but their constructors runs on the reactor."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from ._clock import uptime
from ._errors import SidelockError, UnavailableError
from ._link import RETRY_PAUSE, transport_to
from ._native import Job
from ._reactor import Reactor, Timer
from ._status import CANCELLED, DEADLINE_EXCEEDED, INTERNAL, OK, UNAVAILABLE, UNKNOWN, error_of
from ._stream import Stream
from .v1.session_pb2 import Failure

GRACE = 1.0  # How long an answer that is due may take.
PAUSE = 0.5  # A timer that is this late shows that our own process stood still.
OUTAGES = {CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE}


@dataclass(eq=False)
class ClientState:
    """What a client is. It has no thread or socket, so it survives a fork."""

    address: str
    patience: float
    is_closed: bool = False


class Call:
    """Opens a stream, and again after each outage, until it is finished."""

    def __init__(self, reactor: Reactor, client: ClientState, method: str) -> None:
        self.reactor, self.client, self.method = reactor, client, method
        self._stream: Stream | None = None
        self._retry: Timer | None = None
        self._alarm: Timer | None = None
        self._problem = ""
        self._was_paused = False

    def start(self) -> None:
        self.reactor.calls.add(self)
        if self.client.is_closed:
            self.on_close()
        else:
            self._begin()

    def request(self) -> bytes:
        raise NotImplementedError

    def fail(self, error: SidelockError) -> None:
        raise NotImplementedError

    def on_close(self) -> None:
        self.fail(UnavailableError("the client is closed"))

    def on_message(self, message: bytes) -> None:
        raise NotImplementedError

    def on_end(self, status: Failure) -> None:
        self._stream = None
        if status.code in OUTAGES:
            self._retry = self.reactor.at(uptime() + RETRY_PAUSE, self._open)
            self.on_silence(status.message)
        else:
            self._on_answer(None if status.code == OK else error_of(status))

    def on_silence(self, problem: str) -> None:
        self._problem = problem

    def on_sound(self) -> None:
        self._problem = ""

    def finish(self) -> None:
        self._hang_up()
        self._set_alarm(math.inf)
        self.reactor.calls.discard(self)

    def _begin(self) -> None:
        self._open()

    def _on_answer(self, error: SidelockError | None) -> None:
        """The stream has ended, and not for an outage."""
        raise NotImplementedError

    def _open(self) -> None:
        transport = transport_to(self.reactor, self.client.address)
        self._stream = Stream(transport, self.method, self)
        transport.open(self._stream)

    def _hang_up(self) -> None:
        self.reactor.cancel(self._retry)
        if stream := self._stream:
            self._stream = None
            stream.transport.cancel(stream)

    def _set_alarm(self, when: float, job: Job | None = None) -> None:
        """Replaces the alarm. By default it gives up on the sidecar."""
        self.reactor.cancel(self._alarm)
        self._alarm = self.reactor.at(when, job or self._give_up) if when < math.inf else None

    def _give_up(self) -> None:
        now = uptime()
        if self._alarm and now - self._alarm[0] > PAUSE and not self._was_paused:
            self._was_paused = True
            return self._set_alarm(now + GRACE)
        silence = f"no answer in time from the sidecar at {self.client.address}, or from its etcd"
        self.fail(UnavailableError(self._problem or silence))


class Unary(Call):
    """Gives `deliver` the reply or the error, within `patience`, by default the client's."""

    def __init__(
        self,
        reactor: Reactor,
        client: ClientState,
        method: str,
        request: Message,
        reply_type: type[Message],
        deliver: Callable[[Any], object],
        patience: float | None = None,
    ) -> None:
        super().__init__(reactor, client, method)
        self._request, self._reply_type = request.SerializeToString(), reply_type
        self._deliver, self._patience = deliver, client.patience if patience is None else patience
        self._reply: Message | None = None

    def request(self) -> bytes:
        return self._request

    def fail(self, error: SidelockError) -> None:
        self.finish()
        self._deliver(error)

    def on_message(self, message: bytes) -> None:
        self._reply = self._reply_type.FromString(message)

    def _begin(self) -> None:
        self._set_alarm(uptime() + self._patience)
        self._open()

    def _on_answer(self, error: SidelockError | None) -> None:
        if error or self._reply is None:
            return self.fail(error or SidelockError("the sidecar's answer was empty"))
        self.finish()
        self._deliver(self._reply)

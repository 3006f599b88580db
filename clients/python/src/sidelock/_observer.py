"""Follows an election across broken streams."""

from __future__ import annotations

import math
from collections import deque

from ._call import Call, ClientState
from ._clock import uptime
from ._errors import SidelockError
from ._mailbox import Mailbox
from ._reactor import Reactor
from ._requests import name_of
from ._status import outage
from ._types import Leader, Observation
from .v1 import election_pb2

MAX_UNREAD = 16  # A slower reader misses the oldest.
SILENCE_LIMIT = 3.0  # Long enough for the link to have turned to a new connection.
UNSURE = Observation("unsure")


class Observer(Call):
    """Answers each `ask` with a change, an error, or `None` once the client is closed."""

    def __init__(self, reactor: Reactor, client: ClientState, name: str, mailbox: Mailbox) -> None:
        super().__init__(reactor, client, "ElectionService/Observe")
        self._request = election_pb2.ObserveRequest(name=name_of(name)).SerializeToString()
        self._mailbox, self._is_asked = mailbox, False
        self._unread: deque[Observation | SidelockError | None] = deque(maxlen=MAX_UNREAD)
        self._last: Observation | None = None

    def ask(self) -> None:
        self._is_asked = not self._unread
        if self._unread:
            self._mailbox.put(self._unread.popleft())

    def request(self) -> bytes:
        return self._request

    def fail(self, error: SidelockError) -> None:
        self.finish()
        self._tell(error)

    def on_close(self) -> None:
        self.finish()
        if self._last:
            self._see(UNSURE)
        self._tell(None)

    def on_message(self, message: bytes) -> None:
        if self._mailbox.is_deserted():
            return self.finish()
        reply = election_pb2.ObserveResponse.FromString(message)
        if reply.state == election_pb2.ELECTION_STATE_LED:
            self._see(Observation("led", leader_of(reply.leader)))
        elif reply.state == election_pb2.ELECTION_STATE_VACANT:
            self._see(Observation("vacant"))
        else:
            self._see(UNSURE)

    def on_silence(self, problem: str) -> None:
        if not (self._stream and self._stream.is_sent):
            self._set_alarm(math.inf)
            self._see(UNSURE)
        elif self._alarm is None:
            self._set_alarm(uptime() + SILENCE_LIMIT, self._start_over)

    def on_sound(self) -> None:
        self._set_alarm(math.inf)

    def _on_answer(self, error: SidelockError | None) -> None:
        if error:
            self.fail(error)
        else:
            self._start_over()

    def _start_over(self) -> None:
        self._hang_up()
        self.on_end(outage(""))

    def _see(self, observation: Observation) -> None:
        if observation != self._last:
            self._last = observation
            self._tell(observation)

    def _tell(self, item: Observation | SidelockError | None) -> None:
        self._unread.append(item)
        if self._is_asked:
            self.ask()


def leader_of(leader: election_pb2.Leader) -> Leader:
    return Leader(leader.value, leader.fencing_token, leader.sidecar)

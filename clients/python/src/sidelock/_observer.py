import threading
from collections.abc import Iterator

import grpc

from ._errors import UnavailableError, translate
from ._sidecar import RETRY_PAUSE, Sidecar, Stream
from ._types import Leader, Observation
from .v1 import election_pb2


class Observer:
    """Follows an election across broken streams, until any thread calls `stop`."""

    def __init__(self, sidecar: Sidecar, name: str) -> None:
        self._sidecar, self._request = sidecar, election_pb2.ObserveRequest(name=name)
        self._stopped = threading.Event()
        self._stream: Stream | None = None

    def changes(self) -> Iterator[Observation]:
        last = None
        for observation in self._states():
            if observation != last:
                yield (last := observation)

    def stop(self) -> None:
        self._stopped.set()
        if self._stream is not None:
            self._stream.cancel()

    def _states(self) -> Iterator[Observation]:
        while not self._sidecar.closed.is_set():
            try:
                self._stream = self._sidecar.elections.Observe(self._request)
                if self._stopped.is_set():
                    self._stream.cancel()
                yield from map(_observation, self._stream)
            except (grpc.RpcError, ValueError) as failure:
                if not isinstance(error := translate(failure), UnavailableError):
                    raise error from None
            yield Observation("unsure")
            if self._stopped.wait(RETRY_PAUSE):
                return


def leader_of(leader: election_pb2.Leader) -> Leader:
    return Leader(leader.value, leader.fencing_token, leader.sidecar)


def _observation(reply: election_pb2.ObserveResponse) -> Observation:
    if reply.state == election_pb2.ELECTION_STATE_LED:
        return Observation("led", leader_of(reply.leader))
    return Observation("vacant" if reply.state == election_pb2.ELECTION_STATE_VACANT else "unsure")

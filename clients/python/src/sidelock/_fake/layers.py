"""The fake's partitions and once, over its locks."""

from __future__ import annotations

from collections import defaultdict
from itertools import islice

from ..v1.lock_pb2 import MODE_SEMAPHORE, LockRequest
from ..v1.once_pb2 import (
    FinishRequest,
    FinishResponse,
    GetRecordRequest,
    GetRecordResponse,
    OnceRecord,
)
from ..v1.partition_pb2 import WatchShareResponse
from .locks import Locks, Ticket
from .rules import MAX_BYTES, check_name, duration, invalid

MAX_PARTITIONS = 16_384
MAX_RESULT_BYTES = 4096
WORKERS = "workers"


def membership_of(request: LockRequest) -> LockRequest:
    if (count := request.partitions) > MAX_PARTITIONS:
        raise invalid("partitions", f"is {count}, and a group has 1 to {MAX_PARTITIONS} partitions")
    suffix = f"/partitions/{WORKERS}"
    if (size := len(request.name.encode())) > (most := MAX_BYTES["name"] - len(suffix)):
        raise invalid("name", f"has {size} bytes, and the most for a group is {most}")
    request.name += suffix
    request.mode, request.limit = MODE_SEMAPHORE, count
    return request


class Groups:
    def __init__(self, locks: Locks) -> None:
        self._locks = locks
        self._shares: dict[Ticket, WatchShareResponse] = {}

    def share_of(self, handle: str) -> WatchShareResponse:
        """The same object until the next change of workers."""
        return self._shares[self._locks.holder(handle).ticket]

    def deal(self) -> None:
        if (workers := self._locks.memberships()) == list(self._shares):
            return
        groups = defaultdict(list)
        for worker in workers:
            groups[worker.request.name].append(worker)
        shares = {}
        for group in groups.values():
            shares.update(self._deal_to(group))
        self._shares = {worker: shares[worker] for worker in workers}

    def _deal_to(self, group: list[Ticket]) -> dict[Ticket, WatchShareResponse]:
        """Each worker keeps what it may, so only the newcomer's or the leaver's partitions move."""
        count, prefix = group[0].request.partitions, group[0].request.name.removesuffix(WORKERS)
        even, rest = divmod(count, len(group))
        quotas = {worker: even + (rank < rest) for rank, worker in enumerate(group)}
        kept = {
            worker: self._shares.get(worker, WatchShareResponse()).partitions[:quota]
            for worker, quota in quotas.items()
        }
        free = iter(sorted(set(range(count)).difference(*kept.values())))
        return {
            worker: WatchShareResponse(
                partitions=sorted([*numbers, *islice(free, quotas[worker] - len(numbers))]),
                name_prefix=prefix,
                note=f"1 of {count}, for worker {worker.token}",
            )
            for worker, numbers in kept.items()
        }


class Records:
    def __init__(self, locks: Locks) -> None:
        self._locks = locks
        self._results: dict[str, tuple[bytes, float]] = {}  # Each with its end.

    def get(self, request: GetRecordRequest) -> GetRecordResponse:
        name = check_name(request.name)
        duration(request, "keep")
        if name not in self._results or self._results[name][1] <= self._locks.now:
            return GetRecordResponse()
        return GetRecordResponse(record=OnceRecord(result=_kept(self._results[name][0])))

    def finish(self, request: FinishRequest) -> FinishResponse:
        end = self._locks.now + (duration(request, "keep") or 0)
        name = self._locks.holder(request.handle).ticket.request.name
        self._results[name] = request.result, end
        _kept(request.result)
        return FinishResponse()


def _kept(result: bytes) -> bytes:
    if len(result) > MAX_RESULT_BYTES:
        raise invalid(
            "result", f"was over {MAX_RESULT_BYTES} bytes and is not kept, but the work is done"
        )
    return result

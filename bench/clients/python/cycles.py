"""Prints the lock cycles a second of one caller on one name, and on stderr its CPU time for each."""

import sys
import time
from collections.abc import Callable

import grpc
import redis

import sidelock
from sidelock.v1 import lock_pb2, lock_pb2_grpc

NAME = "bench"
WARM_UP = 0.5

Cycle = Callable[[], None]


def client(address: str) -> Cycle:
    locks = sidelock.Client(address)

    def cycle() -> None:
        with locks.lock(NAME):
            pass

    return cycle


def stubs(address: str) -> Cycle:
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    locks = lock_pb2_grpc.LockServiceStub(channel)

    def cycle() -> None:
        grant = locks.Lock(lock_pb2.LockRequest(name=NAME)).grant
        locks.Unlock(lock_pb2.UnlockRequest(handle=grant.handle))

    return cycle


def redis_py(address: str) -> Cycle:
    locks = redis.Redis.from_url(f"redis://{address}")

    def cycle() -> None:
        with locks.lock(NAME, timeout=10):
            pass

    return cycle


def repeat(cycle: Cycle, seconds: float) -> tuple[float, float]:
    """Cycles a second, and seconds of CPU time for each."""
    count, started, cpu = 0, time.perf_counter(), time.process_time()
    while (elapsed := time.perf_counter() - started) < seconds:
        cycle()
        count += 1
    return count / elapsed, (time.process_time() - cpu) / count


def main() -> None:
    peers = {"client": client, "stubs": stubs, "redis": redis_py}
    if len(sys.argv) != 4 or sys.argv[1] not in peers:
        sys.exit("usage: run client|stubs|redis HOST:PORT SECONDS")
    cycle = peers[sys.argv[1]](sys.argv[2])
    repeat(cycle, WARM_UP)
    rate, cpu = repeat(cycle, float(sys.argv[3]))
    print(f"python {sys.argv[1]}: {cpu * 1e6:.0f} us of its own CPU time a cycle", file=sys.stderr)
    print(round(rate))


main()

import contextlib
from collections.abc import Iterator

import redis

import sidelock


@contextlib.contextmanager
def both_locks(locks: sidelock.Client, old: redis.Redis, name: str) -> Iterator[sidelock.Hold]:
    with locks.lock(name, wait=60) as hold, old.lock(name, timeout=30, blocking_timeout=60):
        hold.check()  # The wait for Redis may have been long.
        yield hold

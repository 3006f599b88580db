"""Threads and polling of the operating system, whether or not gevent has patched them."""

import functools
import importlib
import logging
import sys
from _queue import SimpleQueue
from collections.abc import Callable
from typing import Any

Job = Callable[[], object]

log = logging.getLogger("sidelock")


@functools.cache
def original(module: str, name: str) -> Any:
    """What `module.name` was before any monkey patch."""
    if monkey := sys.modules.get("gevent.monkey"):
        return monkey.get_original(module, name)
    return getattr(importlib.import_module(module), name)


# Unlike `Thread.start`, this is a single step, which no signal handler can cut in half.
start_thread = original("_thread", "start_new_thread")
thread_id = original("_thread", "get_ident")
new_lock = original("_thread", "allocate_lock")


class Workers:
    """Runs jobs that may block, on at most `limit` threads. Only one thread may submit."""

    def __init__(self, limit: int) -> None:
        self._spare = limit
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._idle: list[None] = []

    def submit(self, job: Job) -> None:
        self._jobs.put(job)
        if self._idle:
            self._idle.pop()
        elif self._spare:
            try:
                start_thread(self._work, ())
                self._spare -= 1
            except RuntimeError as error:
                log.error("a callback has to wait for a thread: %s", error)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except BaseException:
                log.exception("a callback failed")
            self._idle.append(None)

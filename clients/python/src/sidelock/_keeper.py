"""The life of one hold. It runs on threads, so that a busy event loop cannot cost a lock."""

import contextlib
import copy
import logging
import math
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import grpc

from ._errors import LostError, SidelockError, UnavailableError, translate
from ._sidecar import GRACE, PATIENCE, RETRY_PAUSE, SHORT_PATIENCE, Calls, Sidecar, Stream
from .v1.lock_pb2 import Grant

_log = logging.getLogger("sidelock")


class Keeper:
    """Waits for a grant, follows its renewals, and takes it over whenever a stream breaks."""

    def __init__(self, sidecar: Sidecar, calls: Calls, on_lost: Callable[[LostError], None]):
        self.sidecar, self.name = sidecar, calls.name
        self.granted: Future[Grant] = Future()
        self.granted.set_running_or_notify_cancel()
        self._calls, self._on_lost = calls, on_lost
        # One `Calls` serves many holds when `lock(...)` decorates a function.
        self._request = copy.deepcopy(calls.request)
        self._request.request_id = str(uuid.uuid4())
        self._changed = threading.Condition()
        self._stream: Stream | None = None
        self._handle: str | None = None
        self._outage: SidelockError | None = None
        self._end: SidelockError | None = None
        self._released = self._abandoned = False
        self._due: float | None = None
        # Before the grant, when to give up on the sidecar. After it, when validity ends.
        self._deadline = math.inf
        if calls.request.HasField("wait"):
            wait = calls.request.wait.ToNanoseconds() / 1e9
            self._due = time.monotonic() + wait
            self._deadline = time.monotonic() + max(wait + GRACE, SHORT_PATIENCE)

    def start(self) -> None:
        for job in (self._follow, self._watch_deadline):
            threading.Thread(target=job, name="sidelock", daemon=True).start()

    def live_handle(self) -> str:
        with self._changed:
            if self._has_ended() or self._handle is None:
                raise LostError(str(self._end))
            return self._handle

    def abandon(self) -> None:
        """Cleans up, in the background, after a caller who stopped waiting."""
        with self._changed:
            self._abandoned = True
            if self._handle is None:
                self._finish(SidelockError("the call was cancelled"))
            else:
                threading.Thread(target=self.release, name="sidelock").start()

    def release(self) -> LostError | None:
        """Frees the lock. Returns the loss if the work was not protected to its end."""
        with self._changed:
            loss = LostError(str(self._end)) if self._has_ended() else None
            handle, self._released = self._handle or "", loss is None
            self._end = self._end or LostError("the hold was released")
            self._changed.notify_all()
        attempts = 0

        def attempt(timeout: float) -> bool:
            nonlocal attempts
            attempts += 1
            return self._calls.release(handle, timeout)

        try:
            was_held = self.sidecar.retry(GRACE if loss else SHORT_PATIENCE, attempt)
            # On a retry, it may be the earlier attempt that freed the lock.
            if not was_held and attempts == 1:
                return loss or LostError("the hold had already ended")
        except SidelockError as error:
            # Raising would look like "never got the lock" to the caller, whose work is done.
            if not loss:
                _log.warning("%r stays taken until its ttl ends: %s", self.name, error)
        finally:
            # Hanging up first would count as a disconnect, and start a `lock_delay`.
            self._hang_up()
        return loss

    def _follow(self) -> None:
        while True:
            try:
                with self._changed:
                    if self._has_ended():
                        break
                    self._stream = stream = self._open()
                for event in stream:
                    self._accept(_grant_in(event))
                error: SidelockError = LostError("the hold had already ended")
            except (grpc.RpcError, ValueError) as failure:
                error = translate(failure)
            with self._changed:
                if not isinstance(error, UnavailableError) or self.sidecar.closed.is_set():
                    self._finish(error)
                elif self._handle is None and self._due is None and self._outage is None:
                    self._set_deadline(time.monotonic() + PATIENCE)
                self._outage = error
                self._changed.wait_for(lambda: self._end, RETRY_PAUSE)
        if self._abandoned and self._handle is None:
            self._withdraw()

    def _open(self) -> Stream:
        if self._handle is not None:
            return self._calls.resume(self._handle)
        request = copy.deepcopy(self._request)
        if self._due is not None:
            request.wait.FromNanoseconds(int(max(self._due - time.monotonic(), 0) * 1e9))
        return self._calls.ask(request, None)

    def _accept(self, grant: Grant | None) -> None:
        with self._changed:
            # A late renewal must not revive a hold whose timer has yet to run.
            if self._has_ended():
                return
            self._outage = None
            now = time.monotonic()
            if grant is not None and (left := _validity(grant)) > 0:
                self._set_deadline(now + left)
                if self._handle is None:
                    self._handle = grant.handle
                    self.granted.set_result(grant)
            # Queued. Or a grant went stale in a buffer, and a renewal or an error follows.
            elif self._handle is None and self._due is None:
                self._set_deadline(math.inf)

    def _watch_deadline(self) -> None:
        with self._changed:
            while not self._has_ended():
                self._changed.wait(min(self._deadline - time.monotonic(), threading.TIMEOUT_MAX))
            lost = self._handle is not None and not (self._released or self._abandoned)
        if lost:
            self._on_lost(LostError(str(self._end)))

    def _withdraw(self) -> None:
        """Frees a grant that crossed a cancellation, which would otherwise stay for its ttl."""
        request = copy.deepcopy(self._request)
        request.wait.FromSeconds(0)
        request.release_on_disconnect = True
        with contextlib.suppress(grpc.RpcError, ValueError):
            for event in self._calls.ask(request, SHORT_PATIENCE):
                if grant := _grant_in(event):
                    self._calls.release(grant.handle, SHORT_PATIENCE)

    def _has_ended(self) -> bool:
        if self._end is None and time.monotonic() >= self._deadline:
            if self._handle is None:
                self._abandoned = True
                self._finish(self._outage or UnavailableError("the sidecar did not answer in time"))
            else:
                self._finish(LostError("the hold's validity ran out"))
        return self._end is not None

    def _finish(self, error: SidelockError) -> None:
        if self._end is None:
            self._end = error
            self._changed.notify_all()
            self._hang_up()
            if self._handle is None:
                self.granted.set_exception(error)

    def _set_deadline(self, deadline: float) -> None:
        self._deadline = deadline
        self._changed.notify_all()

    def _hang_up(self) -> None:
        if self._stream is not None:
            self._stream.cancel()


def _grant_in(event: Any) -> Grant | None:
    kind = event.WhichOneof("event")
    return getattr(event, kind) if kind in ("granted", "renewed") else None


def _validity(grant: Grant) -> float:
    """What is left of a grant. `valid_for` caps it in case the wall clock was set back."""
    left: int = grant.expire_time.ToNanoseconds() - time.time_ns()
    cap: int = grant.valid_for.ToNanoseconds()
    return min(left, cap) / 1e9

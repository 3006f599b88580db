"""Turns the sidecar's `expire_time` into a deadline on our own clock."""

import math
import sys
import time

from .v1.lock_pb2 import Grant

if sys.platform == "linux":

    def uptime() -> float:
        """The client's clock. Unlike `time.monotonic`, it counts a suspend of the machine."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

else:
    uptime = time.monotonic


class SidecarClock:
    """Learns how far the sidecar's wall clock is ahead of our `uptime`, at most.

    A grant may have sat in a buffer, so `valid_for` cannot be counted from its arrival. But it was
    sent after we asked and before we read it, and it says when that was by the sidecar's clock.
    The quickest answer on a connection thus dates every later grant.
    """

    def __init__(self) -> None:
        self._most_ahead = math.inf

    def date(self, grant: Grant, asked_at: float, now: float) -> tuple[float, bool]:
        """The deadline, never later than the true one, and whether the grant is surely fresh."""
        expiry, span = grant.expire_time, grant.valid_for
        valid_for = span.seconds + span.nanos / 1e9
        sent = expiry.seconds + expiry.nanos / 1e9 - valid_for
        # A grant from the future shows that the sidecar's clock was set forward.
        if sent - now > self._most_ahead or sent - asked_at < self._most_ahead:
            self._most_ahead = sent - asked_at
        earliest_sending = sent - self._most_ahead
        # The sidecar renews after a third of a validity, so this leaves a third to spare.
        return earliest_sending + valid_for, now - earliest_sending <= valid_for / 3

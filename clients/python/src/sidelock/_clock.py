"""The client's only clock, in seconds."""

import functools
import sys
import time
from collections.abc import Callable

uptime: Callable[[], float] = time.monotonic
if sys.platform == "linux":
    # Unlike `time.monotonic`, this counts a suspend of the machine.
    uptime = functools.partial(time.clock_gettime, time.CLOCK_BOOTTIME)

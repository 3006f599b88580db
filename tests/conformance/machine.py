"""A machine that can be suspended, as far as its clocks show."""

import struct
import subprocess
import time
from pathlib import Path


class Machine:
    def __init__(self, directory):
        library, self._slept = directory / "suspend.so", directory / "slept"
        self._slept.write_bytes(struct.pack("q", 0))
        flags = ["-shared", "-fPIC", f'-DSLEPT="{self._slept}"', "-o", library]
        subprocess.run(["cc", *flags, Path(__file__).with_name("suspend.c")], check=True)
        # Put this before a command.
        self.run = ["env", f"LD_PRELOAD={library}"]

    def suspend(self, milliseconds):
        """Call it once, while the machine's programs are frozen."""
        time.sleep(milliseconds / 1000 + 0.1)
        with open(self._slept, "r+b") as slept:
            slept.write(struct.pack("q", milliseconds * 1_000_000))

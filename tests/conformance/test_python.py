"""What only the Python client can be asked to do."""

import subprocess

import pytest

from driver import installed
from servers import CLEAN_ENV

pytestmark = pytest.mark.xdist_group("tools")

DECORATED = """
import sidelock

@sidelock.Client().lock("x", wait=0)
def work(inner):
    try:
        inner()
    except sidelock.BusyError:
        print("busy")

work(lambda: work(lambda: print("both inside")))
"""


def test_a_second_call_of_a_decorated_function_is_no_retry_of_the_first(sidecar, port):
    command = [installed("python/venv/bin/python"), "-c", DECORATED]
    env = CLEAN_ENV | {"SIDELOCK_ADDR": port.address}

    assert subprocess.check_output(command, env=env, text=True, timeout=120) == "busy\n"

"""The release that holds both locks, from docs/migrating.md, beside the one before and after."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

import sidelock

from servers import CLEAN_ENV, ROOT


@pytest.mark.parametrize("neighbour", ["old", "new"])
def test_both_locks_exclude_redis_and_sidelock(monkeypatch, dev_address, broker, neighbour):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    from both_locks import both_locks

    locks, old, count = sidelock.Client(dev_address), redis.Redis.from_url(broker), 0
    releases = {
        "old": lambda: old.lock("x", timeout=30, sleep=0.001),
        "both": lambda: both_locks(locks, old, "x"),
        "new": lambda: locks.lock("x"),
    }

    def add(release):
        nonlocal count
        with releases[release]():
            seen = count
            time.sleep(0.005)  # Long enough for an overlap to lose an update.
            count = seen + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, ["both", neighbour] * 20))

    assert count == 40


@pytest.mark.parametrize(
    ("neighbour", "output"),
    [
        ("", "ran\n"),
        ("flock backup.lock", ""),
        ("sidelock run backup -- env -u SIDELOCK_REENTRY", ""),
    ],
)
def test_the_crontab_line_skips_while_either_lock_is_taken(
    dev_address, path, tmp_path, neighbour, output
):
    page = (ROOT / "docs/migrating.md").read_text()
    [line] = re.findall(r"^sidelock run .* flock .*", page, re.MULTILINE)
    (tmp_path / "backup.sh").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "backup.sh").chmod(0o755)
    env = CLEAN_ENV | {"SIDELOCK_ADDR": dev_address, "PATH": path}

    printed = subprocess.check_output(f"{neighbour} {line}", shell=True, cwd=tmp_path, env=env)

    assert printed.decode() == output

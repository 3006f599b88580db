"""The work of examples/sync.py. A run outlasts the period, and records each page's token."""

import time

SYNC_SECONDS = 0.3


def pages() -> range:
    return range(4)


def save(page: int, token: int) -> None:
    with open("saved", "a") as saved:
        saved.write(f"{token} {page}\n")
    time.sleep(0.2)

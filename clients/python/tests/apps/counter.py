"""A web app that adds one to a file, in a way that loses updates without a lock."""

import asyncio
import os
import time
from pathlib import Path

import sidelock
import sidelock.aio

COUNTER = Path(os.environ["COUNTER"])
TTL = 600  # A lock that leaks stops the test.

client = sidelock.Client()
# So that a master which preloads has a thread and a connection when it forks.
with client.lock("start", ttl=TTL):
    pass


@client.lock("counter", ttl=TTL)
def add():
    seen = int(COUNTER.read_text())
    time.sleep(0.002)
    COUNTER.write_text(str(seen + 1))


def wsgi(_environ, start_response):
    add()
    start_response("204 No Content", [])
    return []


async def asgi(_scope, _receive, send):
    async with sidelock.aio.Client().lock("counter", ttl=TTL):
        seen = int(COUNTER.read_text())
        await asyncio.sleep(0.002)
        COUNTER.write_text(str(seen + 1))
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})

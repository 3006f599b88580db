"""The driver of `sidelock.aio.Client`."""

import asyncio
import sys
from functools import cache

import sidelock.aio

from protocol import answer, parse, reporting, say, say_lost, say_state, steer_fake

connect = cache(sidelock.aio.Client)


async def main():
    calls, tasks = {}, {}
    while line := await asyncio.to_thread(sys.stdin.readline):
        call, verb, *words = line.replace(" cancellable=1", "").split()
        if verb == "cancel":
            tasks[call].cancel()
        elif verb == "fake":
            steer_fake(call, words)
        elif call in calls:
            calls[call].put_nowait([verb, *words])
        else:
            calls[call] = asyncio.Queue()
            tasks[call] = asyncio.create_task(run(call, verb, words, calls[call]))


async def run(call, verb, words, commands):
    try:
        with reporting(call):
            address, patience, name, options = parse(call, words)
            client = connect(address, patience=patience)
            if verb == "leader":
                say_state(call, None, await client.leader(name))
            elif verb == "observe":
                async for seen in client.observe(name):
                    say_state(call, seen.state, seen.leader)
            elif verb == "check_token":
                is_held = await client.check(name, int(options["token"]))
                say(call, "held" if is_held else "not_held")
            elif verb == "close":
                await client.close()
                say(call, "ok")
            else:
                acquire = client.lock if verb == "lock" else client.campaign
                await hold_until_unlock(call, acquire, name, options, commands)
    except asyncio.CancelledError:
        say(call, "cancelled")


async def hold_until_unlock(call, acquire, name, options, commands):
    def on_lost(error):
        say_lost(call, hold, error)

    way = options.pop("way", "check")
    async with acquire(name, on_lost=on_lost, **options) as hold:
        say(call, "granted", hold.fencing_token)
        while (words := await commands.get()) != ["unlock"]:
            with reporting(call):
                if words[0] == "proclaim":
                    await hold.proclaim(words[1])
                elif words[0] == "extend":
                    await hold.extend(**parse(call, words[1:])[-1])
                answer(call, hold, words[0], way)
    say(call, "ok")


asyncio.run(main())

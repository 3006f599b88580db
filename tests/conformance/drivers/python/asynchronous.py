"""The driver of `sidelock.aio.Client`."""

import asyncio
import sys
from functools import cache

import sidelock.aio

from protocol import (
    answer,
    end_work,
    parse,
    reporting,
    say,
    say_lost,
    say_outcome,
    say_state,
    steer_fake,
)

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
            elif verb == "partitions":
                await work_until_cancel(call, client, name, options, commands)
            elif verb == "once":
                await run_once(call, client, name, options, commands)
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


async def work_until_cancel(call, client, name, options, commands):
    count, is_slow, inboxes = int(options.pop("count")), options.pop("slow", None), {}

    async def route():
        while True:
            verb, number = await commands.get()
            inboxes[int(number)].put_nowait(verb)

    async def work(partition):
        inbox = inboxes[partition.number] = asyncio.Queue()
        say(call, "start", partition.number, partition.fencing_token)
        try:
            end_work(await inbox.get())
        except asyncio.CancelledError:
            say(call, "stop", partition.number)
            if is_slow:
                end_work(await inbox.get())
            raise

    router = asyncio.create_task(route())
    try:
        await client.partitions(name, count, work, **options)
    finally:
        router.cancel()


async def run_once(call, client, name, options, commands):
    async def work(hold):
        say(call, "running", hold.fencing_token)
        loss = asyncio.create_task(hold.lost.wait())
        loss.add_done_callback(lambda _: commands.put_nowait(["return", "late"]))
        try:
            return end_work(*await commands.get())
        except asyncio.CancelledError:
            return "late"
        finally:
            loss.cancel()

    say_outcome(call, await client.once(name, options.pop("keep"), work, **options))


asyncio.run(main())

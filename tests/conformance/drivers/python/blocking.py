"""The driver of `sidelock.Client`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue

import sidelock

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

connect = cache(sidelock.Client)
for_main_thread = SimpleQueue()


def read_commands():
    calls, workers = {}, set()
    for line in sys.stdin:
        call, verb, *words = line.split()
        if verb == "partitions":
            workers.add(call)
        if verb == "cancel" and call not in workers:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        elif verb == "fake":
            steer_fake(call, words)
        elif call in calls:
            calls[call].put([verb, *words])
        else:
            calls[call] = SimpleQueue()
            job = (call, verb, words, calls[call])
            # Only the main thread can be interrupted.
            if "cancellable=1" in words:
                words.remove("cancellable=1")
                for_main_thread.put(job)
            else:
                threading.Thread(target=run, args=job).start()
    os._exit(0)


def run(call, verb, words, commands):
    with reporting(call):
        address, patience, name, options = parse(call, words)
        client = connect(address, patience=patience)
        if verb == "leader":
            say_state(call, None, client.leader(name))
        elif verb == "observe":
            for seen in client.observe(name):
                say_state(call, seen.state, seen.leader)
        elif verb == "check_token":
            is_held = client.check(name, int(options["token"]))
            say(call, "held" if is_held else "not_held")
        elif verb == "partitions":
            work_until_cancel(call, client, name, options, commands)
        elif verb == "once":
            run_once(call, client, name, options, commands)
        elif verb == "close":
            client.close()
            say(call, "ok")
        else:
            acquire = client.lock if verb == "lock" else client.campaign
            hold_until_unlock(call, acquire, name, options, commands)


def hold_until_unlock(call, acquire, name, options, commands):
    def on_lost(error):
        say_lost(call, hold, error)

    way = options.pop("way", "check")
    with acquire(name, on_lost=on_lost, **options) as hold:
        say(call, "granted", hold.fencing_token)
        for verb, *words in iter(commands.get, ["unlock"]):
            with reporting(call):
                if verb == "proclaim":
                    hold.proclaim(words[0])
                elif verb == "extend":
                    hold.extend(**parse(call, words)[-1])
                answer(call, hold, verb, way)
    say(call, "ok")


def work_until_cancel(call, client, name, options, commands):
    count, is_slow = int(options.pop("count")), options.pop("slow", None)
    stop, inboxes = threading.Event(), {}

    def route():
        for verb, *words in iter(commands.get, None):
            if verb == "cancel":
                stop.set()
            else:
                inboxes[int(words[0])].put([verb])

    def work(partition):
        inbox = inboxes[partition.number] = SimpleQueue()
        say(call, "start", partition.number, partition.fencing_token)
        if words := next_unless(partition.stopped, inbox):
            return end_work(*words)
        say(call, "stop", partition.number)
        return is_slow and end_work(*inbox.get())

    threading.Thread(target=route, daemon=True).start()
    client.partitions(name, count, work, stop=stop, **options)
    say(call, "cancelled")


def run_once(call, client, name, options, commands):
    def work(hold):
        say(call, "running", hold.fencing_token)
        return end_work(*next_unless(hold.lost, commands) or ["return", "late"])

    say_outcome(call, client.once(name, options.pop("keep"), work, **options))


def next_unless(event, commands):
    while not event.wait(0.02):
        with suppress(Empty):
            return commands.get_nowait()
    return None


signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=read_commands, daemon=True).start()
for job in iter(for_main_thread.get, None):
    try:
        run(*job)
    except KeyboardInterrupt:
        say(job[0], "cancelled")

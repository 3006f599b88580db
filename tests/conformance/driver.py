"""Talks to a driver program. README.md has the protocol."""

import itertools
import subprocess
import threading
from collections import defaultdict
from pathlib import Path
from queue import Empty, SimpleQueue

import pytest

from servers import CLEAN_ENV, Process, setting

LANGUAGES = setting("LANGUAGES").split()
CLIENTS = LANGUAGES + ["python-async"] * ("python" in LANGUAGES)
ANSWER_LIMIT = 90  # A first answer may have to wait for a JVM to start on a busy machine.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def installed(path):
    return Path(setting("INSTALLED")) / path


def command_of(client):
    if client == "rust":
        return [setting("RUST_DRIVER")]
    python = installed("python/venv/bin/python")
    return {
        "go": [installed("go/bin/driver")],
        "python": [python, installed("python/blocking.py")],
        "python-async": [python, installed("python/asynchronous.py")],
        "node": ["node", installed("node/driver.mjs")],
        "java": [*JAVA, "-cp", f"{installed('java')}:{installed('java/sidelock/*')}", "Driver"],
    }[client]


class Driver(Process):
    def __init__(self, command, address=""):
        env = CLEAN_ENV | {"SIDELOCK_ADDR": address}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, **pipes, env=env, text=True, bufsize=1)
        self._ids = itertools.count()
        self._answers = defaultdict(SimpleQueue)
        threading.Thread(target=self._read, daemon=True).start()

    def start(self, verb, name, **args):
        call_id = str(next(self._ids))
        call = Call(call_id, self.process.stdin, self._answers[call_id])
        words = (f"{key}={1 if value is True else value}" for key, value in args.items())
        return call.send(verb, f"name={name}", *words)

    def lock(self, name, **args):
        return self.start("lock", name, **args)

    def hold(self, name, **args):
        return self.lock(name, **args).granted()

    def _read(self):
        for line in self.process.stdout:
            call_id, *answer = line.split()
            self._answers[call_id].put(answer)


class Call:
    def __init__(self, call_id, commands, answers):
        self._id, self._commands, self._answers = call_id, commands, answers

    def send(self, *words):
        self._commands.write(" ".join([self._id, *words]) + "\n")
        return self

    def next(self, limit=ANSWER_LIMIT):
        try:
            return self._answers.get(timeout=limit)
        except Empty:
            pytest.fail(f"call {self._id} said nothing for {limit} s")

    def expect(self, word, limit=ANSWER_LIMIT):
        """The rest of the next answer, which must start with this word."""
        answer = self.next(limit)
        assert answer[0] == word, f"expected {word}, got: {' '.join(answer)}"
        return " ".join(answer[1:])

    def granted(self):
        self.token = int(self.expect("granted"))
        return self

    def unlock(self):
        self.send("unlock").expect("ok")

    def is_silent(self):
        return self._answers.empty()

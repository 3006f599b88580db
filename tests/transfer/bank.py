"""A real PostgreSQL, and the recipe's program as a replica beside its own sidecar."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from servers import CLEAN_ENV, ROOT, Port, Process, wait_until

RECIPE = ROOT / "examples/transfer"
LIMIT = 180  # For a starved machine. The longest wait is otherwise about 4 s.


def command_of(language):
    if language == "java":
        target = RECIPE / "java/target"
        classes = f"{target / 'classes'}:{(target / 'classpath').read_text()}"
        return ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classes, "Transfer"]
    return {
        "go": [RECIPE / "go/target/transfer"],
        "node": ["node", RECIPE / "node/transfer.js"],
        "python": [sys.executable, RECIPE / "python/transfer.py"],
    }[language]


class Postgres:
    def __init__(self, data):
        self._port, self._db = Port(), None
        # PostgreSQL does not run as root, and no other account may be able to read its files.
        user = ["unshare", "--map-user=nobody"] if os.geteuid() == 0 else []
        subprocess.check_call([*user, "initdb", "--no-sync", "-A", "trust", "-U", "test", data])
        flags = ["-F", "-D", data, "-h", "127.0.0.1", "-p", str(self._port.number), "-k", ""]
        self._server = subprocess.Popen([*user, "postgres", *flags])

    def url(self, user):
        return f"postgresql://{self._port.address}/postgres?user={user}&sslmode=disable"

    def create_tables(self):
        def connects():
            assert self._server.poll() is None
            with suppress(psycopg.OperationalError):
                self._db = psycopg.connect(self.url("test"), autocommit=True)
            return self._db

        wait_until(connects, "PostgreSQL", LIMIT)
        self.run((RECIPE / "schema.sql").read_text())
        self.run(Path(__file__).with_name("gates.sql").read_text())

    def stop(self):
        # Its children have process groups of their own, and it has shared memory to give back.
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def run(self, sql, *values):
        return self._db.execute(sql, values or None)

    def balances(self):
        return dict(self.run("SELECT id, balance FROM accounts").fetchall())

    def blocks(self, user):
        waiting = "SELECT FROM pg_stat_activity WHERE usename = %s AND wait_event_type = 'Lock'"
        return self.run(waiting, user).rowcount > 0

    def disconnect(self, user):
        ending = "SELECT pg_terminate_backend(pid, %s) FROM pg_stat_activity WHERE usename = %s"
        self.run(ending, LIMIT * 1000, user)

    @contextmanager
    def gate(self, point):
        """Closes one of those in gates.sql, and gives a function that opens it early."""

        def open_gate():
            self.run("SELECT pg_advisory_unlock_all()")

        self.run("SELECT pg_advisory_lock(hashtext(%s))", point)
        try:
            yield open_gate
        finally:
            open_gate()


class Replica(Process):
    """On a starved machine any transfer can lose its lock, so these methods repeat as needed."""

    def __init__(self, language, user, sidecar, postgres, log):
        self.user, self.sidecar, self.log, self._postgres = user, sidecar, log, postgres
        env = CLEAN_ENV | {"SIDELOCK_ADDR": sidecar.address, "DATABASE_URL": postgres.url(user)}
        with open(log, "w") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            self.process = subprocess.Popen(command_of(language), env=env, bufsize=0, **pipes)

    def send(self, transfer):
        self.process.stdin.write(f"{transfer}\n".encode())

    def has_answered(self, limit=0):
        return bool(select.select([self.process.stdout], [], [], limit)[0])

    def answer(self):
        assert self.has_answered(LIMIT), f"{self.user} was blocked for {LIMIT} s"
        answer = self.process.stdout.readline().decode().strip()
        assert answer in ("paid", "declined", "unknown"), self.log.read_text()
        return answer

    def settle(self, transfer):
        """Repeats the transfer until the answer is certain, as the guide tells callers to."""
        answer = None

        def is_certain():
            nonlocal answer
            self.send(transfer)
            answer = self.answer()
            return answer != "unknown"

        wait_until(is_certain, f"the outcome of {transfer}", LIMIT)
        return answer

    def fail(self, transfer, cause):
        """Repeats the transfer until it fails with this cause. It must never succeed."""
        start = self.log.stat().st_size

        def names_the_cause():
            self.send(transfer)
            assert self.answer() == "unknown"
            return cause.encode() in self.log.read_bytes()[start:]

        wait_until(names_the_cause, f"the error {cause}", LIMIT)

    def run_to_gate(self, transfer):
        def has_arrived():
            if self.has_answered():
                assert self.answer() == "unknown"
                # What is left of that attempt must not be taken for the next one.
                self._postgres.disconnect(self.user)
                self.send(transfer)
            return self._postgres.blocks(self.user)

        self.send(transfer)
        wait_until(has_arrived, f"{self.user} to reach the gate", LIMIT)

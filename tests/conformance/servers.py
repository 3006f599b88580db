"""Real etcd and the real binary."""

import base64
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 30
CLEAN_ENV = {k: v for k, v in os.environ.items() if not k.startswith(("SIDELOCK_", "ETCD"))}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def setting(name):
    assert name in os.environ, f"{name} is not set; run scripts/test conformance"
    return os.environ[name]


def wait_until(condition, what, limit=PATIENCE):
    deadline = time.monotonic() + limit
    while not condition():
        assert time.monotonic() < deadline, f"waited {limit} s for {what}"
        time.sleep(0.05)


class Port:
    """A free port that stays ours between listeners, as it is bound but never listened on."""

    def __init__(self):
        self._claim = socket.socket()
        self._claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._claim.bind(("127.0.0.1", 0))
        self.number = self._claim.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"

    def wait_until_listening(self):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.number)) == 0

        wait_until(listens, "a server", limit=120)


class Process:
    process = None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Etcd(Process):
    def __init__(self, directory):
        self._ports = client, peer = Port(), Port()
        self.url, peer_url = f"http://{client.address}", f"http://{peer.address}"
        flags = {
            "data-dir": directory / "data",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        }
        command = [setting("ETCD"), *(f"--{flag}={value}" for flag, value in flags.items())]
        with open(directory / "log", "w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=CLEAN_ENV)

    def is_ready(self):
        try:
            return self.keys("probe") == {}
        except OSError:
            return False

    def keys(self, prefix):
        """The create revision of each key under the prefix."""
        found = self._call("range", key=prefix, range_end=prefix + "\x7f").get("kvs", [])
        return {base64.b64decode(kv["key"]).decode(): int(kv["create_revision"]) for kv in found}

    def put(self, key):
        self._call("put", key=key)

    def delete(self, key):
        self._call("deleterange", key=key)

    def _call(self, method, **fields):
        body = {field: base64.b64encode(text.encode()).decode() for field, text in fields.items()}
        with DIRECT.open(
            f"{self.url}/v3/kv/{method}", json.dumps(body).encode(), PATIENCE
        ) as reply:
            return json.load(reply)


class Sidecar(Process):
    def __init__(self, etcd, prefix, address, log):
        self.etcd, self.prefix, self.address, self._log = etcd, prefix, address, log
        self.id = log.stem

    def start(self, *flags):
        command = [setting("SIDELOCK"), "serve", "--endpoints", self.etcd.url, "--id", self.id]
        command += ["--prefix", self.prefix, "--listen", self.address, *flags]
        self._log.touch()
        before = self.logs().count("listening")
        with open(self._log, "a") as log:
            self.process = subprocess.Popen(command, stderr=log, env=CLEAN_ENV)

        def listens():
            assert self.process.poll() is None, self.logs()
            return self.logs().count("listening") > before

        wait_until(listens, "the sidecar to listen")
        return self

    def terminate(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def logs(self):
        return self._log.read_text()

    def tickets(self, name):
        return self.etcd.keys(f"{self.prefix}{name}/")

    def is_empty(self):
        """Whether no name has a ticket. The key that numbers the tokens stays for good."""
        return self.etcd.keys(self.prefix).keys() <= {f"{self.prefix}offset"}

    def tokens(self, name):
        """The fencing token of each ticket, in the queue's order."""
        with DIRECT.open(f"http://{self.address}/v1/queue?name={name}", None, PATIENCE) as reply:
            return [int(ticket["fencingToken"]) for ticket in json.load(reply)["queue"]["tickets"]]

    def wait_for_tickets(self, name, count):
        wait_until(lambda: len(self.tickets(name)) == count, f"{count} tickets on {name}")

    @contextmanager
    def taken(self, name):
        """Holds the name as another etcd client, which no fault of the sidecar disturbs."""
        key = f"{self.prefix}{name}/rival"
        self.etcd.put(key)
        yield
        self.etcd.delete(key)

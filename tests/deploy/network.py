"""Hosts with addresses and DNS names of their own, inside the tests' network namespace."""

import ipaddress
import os
import signal
import socket
import subprocess
from pathlib import Path

import dnslib.server

from support import eventually, run

SUBNET = ipaddress.ip_network("192.0.2.0/24")
GATEWAY = str(SUBNET[1])


class Network:
    def __init__(self, directory):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], "run scripts/test deploy, which makes a network namespace"
        run("ip", "link", "set", "lo", "up")
        # Otherwise its address follows its ports', and hosts that knew the old one lose DNS.
        run("ip", "link", "add", "bridge", "address", "02:00:00:00:00:01", "up", "type", "bridge")
        run("ip", "address", "add", f"{GATEWAY}/{SUBNET.prefixlen}", "dev", "bridge")
        self.directory = directory
        self.addresses = (str(address) for address in list(SUBNET.hosts())[1:])
        self.records = {}
        self.resolv_conf = directory / "resolv.conf"
        self.resolv_conf.write_text(f"nameserver {GATEWAY}\n")
        silent = dnslib.server.DNSLogger(logf=lambda _: None)
        dnslib.server.DNSServer(self, GATEWAY, logger=silent).start_thread()

    def resolve(self, request, _handler):
        reply = request.reply()
        address = self.records.get(str(request.q.qname).rstrip("."))
        if not address:
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
        elif request.q.qtype == dnslib.QTYPE.A:
            reply.add_answer(dnslib.RR(request.q.qname, rdata=dnslib.A(address)))
        return reply


class Host:
    """A pod's sandbox: its processes share one loopback and one address."""

    def __init__(self, network, name):
        self.address = network.records[name] = next(network.addresses)
        self.directory = network.directory / self.address
        self.directory.mkdir()
        self.processes = []
        self.anchor = subprocess.Popen(["unshare", "--net", "--mount", "sleep", "infinity"])
        pid = str(self.anchor.pid)
        eventually(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
        self.enter = ["nsenter", "--target", pid, "--net", "--mount", "--"]
        link = f"veth{pid}"
        run("ip", "link", "add", link, "type", "veth", "peer", "name", "eth0", "netns", pid)
        run("ip", "link", "set", link, "up", "master", "bridge")
        self.run("ip", "address", "add", f"{self.address}/{SUBNET.prefixlen}", "dev", "eth0")
        self.run("ip", "link", "set", "eth0", "up")
        self.run("ip", "link", "set", "lo", "up")
        self.run("mount", "--bind", network.resolv_conf, "/etc/resolv.conf")

    def run(self, *command):
        return run(*self.enter, *command)

    def start(self, command, env=None):
        log = self.directory / f"{len(self.processes)}.log"
        self.processes.append(Process([*self.enter, *command], log, env))
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            process.close()
        self.anchor.kill()
        self.anchor.wait()


class Process(subprocess.Popen):
    def __init__(self, command, log, env=None):
        self.log = log
        with log.open("w") as output:
            super().__init__(
                command,
                env={"PATH": os.environ["PATH"], **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self):
        return self.log.read_text()

    def says(self, text):
        eventually(lambda: text in self.output())

    def close(self):
        # The whole session, as a container's end takes every process in it.
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if os.getsid(int(entry.name)) == self.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
            except ProcessLookupError:
                pass
        self.wait()
        print(f"--- {self.args}\n{self.output()[-2000:]}")


def relocate(command, env, mounts):
    """Stands in for mounts: rewrites their paths in a command and its variables."""

    def rewrite(text):
        for path, directory in mounts.items():
            if path in text:
                return text.replace(path, str(directory))
        return text

    return [rewrite(word) for word in command], {k: rewrite(v) for k, v in env.items()}

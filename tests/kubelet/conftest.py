import json
import os
import secrets
from contextlib import closing, suppress

import pytest

from apps import PATIENT, Journal, Namespace
from machine import on_node
from network import GATEWAY, Process
from support import eventually, fetch, run
from testbed import testbed

LOCKS = f"http://{GATEWAY}:2379"


@pytest.fixture(scope="session")
def cluster():
    with testbed() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def etcd(cluster, tmp_path_factory):
    """One outside the guest, where it costs no emulation."""
    directory = tmp_path_factory.mktemp("etcd")
    command = [
        os.environ["ETCD"],
        f"--data-dir={directory}/data",
        f"--listen-client-urls={LOCKS}",
        f"--advertise-client-urls={LOCKS}",
        "--listen-peer-urls=http://127.0.0.1:0",
        "--unsafe-no-fsync",
    ]
    with closing(Process(command, directory / "log")) as process:
        eventually(lambda: fetch(f"{LOCKS}/health")[0] == 200)
        yield process


@pytest.fixture
def namespace(cluster, etcd):
    """It enforces `restricted`, and has locks of its own."""
    name = f"shop-{secrets.token_hex(3)}"
    cluster.add_namespace(name)
    with closing(Namespace(cluster, name)) as namespace:
        namespace.configure(SIDELOCK_ENDPOINTS=LOCKS, SIDELOCK_PREFIX=f"{name}/", **PATIENT)
        yield namespace


@pytest.fixture
def outsider(namespace, tmp_path):
    """A sidecar outside the guest that shares the namespace's locks."""
    program = f"{os.environ['ROOTFS']}/usr/local/bin/sidelock"
    command = [program, "serve", "--endpoints", LOCKS, "--prefix", f"{namespace.name}/"]
    with closing(Process(command, tmp_path / "outsider.log")) as process:
        process.says("listening")
        yield Outsider()


class Outsider:
    def call(self, route, **request):
        status, body = fetch(f"http://localhost:7420/v1/{route}", json.dumps(request).encode())
        assert status == 200, body
        return json.loads(body)

    def tickets(self, name):
        program = f"{os.environ['ROOTFS']}/usr/local/bin/sidelock"
        return json.loads(run(program, "inspect", "--json", name))["queue"].get("tickets", [])

    def await_tickets(self, name, count):
        eventually(lambda: len(self.tickets(name)) == count)


@pytest.fixture
def journal(cluster):
    with Journal() as journal:
        yield journal
        journal.shutdown()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A failure shows the pods as they were before the clean-up."""
    report = yield
    if report.failed and (cluster := item.funcargs.get("cluster")):
        with suppress(AssertionError):
            report.sections.append(("pods", cluster.kubectl("get", "pods", "-A")))
            warnings = ["get", "events", "-A", "--field-selector=type=Warning"]
            report.sections.append(("warnings", cluster.kubectl(*warnings)))
            logs = "tail -n 15 /var/log/pods/*/*/*.log | cut -c -400"
            report.sections.append(("logs", on_node(logs)))
    return report

"""Unix sockets, address families and idle connections, for every client and grpcurl."""

import json
import subprocess
import tempfile

import pytest

from driver import CLIENTS, command_of
from servers import PATIENCE

HOSTS = ["localhost", "127.0.0.1", "[::1]"]


@pytest.fixture
def socket_path():
    # pytest's own directories can exceed the length limit of a socket's path.
    with tempfile.TemporaryDirectory() as directory:
        yield f"{directory}/sidelock.sock"


def grpcurl_takes_a_lock(*target):
    def call(method, request):
        command = ["grpcurl", "-plaintext", "-d", json.dumps(request), *target]
        reply = subprocess.check_output(
            [*command, f"sidelock.v1.LockService/{method}"], timeout=PATIENCE
        )
        return json.loads(reply)

    handle = call("Lock", {"name": "a"})["grant"]["handle"]
    return call("Unlock", {"handle": handle}) == {"wasHeld": True}


def test_a_client_locks_over_a_unix_socket(app, new_sidecar, socket_path):
    new_sidecar(f"unix:{socket_path}").start()

    app.hold("a", addr=f"unix:{socket_path}").unlock()
    app.hold("a", addr=f"unix://{socket_path}").unlock()


def test_a_client_reaches_localhost_in_both_address_families(app, new_sidecar, port):
    new_sidecar(f"localhost:{port.number}").start()

    for host in HOSTS:
        app.hold("a", addr=f"{host}:{port.number}").unlock()


@pytest.mark.xdist_group("tools")
def test_grpcurl_locks_over_a_unix_socket(new_sidecar, socket_path):
    new_sidecar(f"unix:{socket_path}").start()

    assert grpcurl_takes_a_lock(f"unix://{socket_path}")


@pytest.mark.xdist_group("tools")
def test_grpcurl_reaches_localhost_in_both_address_families(new_sidecar, port):
    new_sidecar(f"localhost:{port.number}").start()

    for host in HOSTS:
        assert grpcurl_takes_a_lock(f"{host}:{port.number}")


@pytest.mark.xdist_group("idle")
def test_pings_in_either_direction_break_no_idle_connection(new_driver, sidecar):
    apps = {client: new_driver(command_of(client), sidecar.address) for client in CLIENTS}
    # No renewal is due for minutes, and a broken connection would free the lock.
    quiet = {"ttl": 600_000, "release_on_disconnect": True}
    holders = [app.hold(client, **quiet) for client, app in apps.items()]
    request = json.dumps({"lock": {"name": "grpcurl", "ttl": "600s", "releaseOnDisconnect": True}})
    command = ["grpcurl", "-plaintext", "-keepalive-time", "10", "-d", request, sidecar.address]

    with subprocess.Popen(
        [*command, "sidelock.v1.LockService/Hold"], stdout=subprocess.DEVNULL
    ) as grpcurl:
        try:
            sidecar.wait_for_tickets("grpcurl", 1)
            # Servers that punish pings do so at the third or fourth, and these come every 10 s.
            apps[CLIENTS[0]].lock("grpcurl", wait=45_000).expect("busy")
            assert grpcurl.poll() is None
        finally:
            grpcurl.kill()

    for holder in holders:
        holder.unlock()

"""The client keeps to HTTP/2 as specified, whatever stands between it and its sidecar."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

import sidelock

from proxy import Proxy, answering

# A break of the connection would lose such a hold.
FRAGILE = {"ttl": 600, "release_on_disconnect": True}


@pytest.mark.parametrize("limits", [{"streams": 1}, {"table": 0}, {"table": 64}], ids=str)
def test_a_proxys_limits_are_kept_and_cost_no_hold(dev_port, limits):
    with closing(Proxy(dev_port, **limits)) as proxy, ExitStack() as stack:
        client = stack.enter_context(sidelock.Client(proxy.address))
        observers = [client.observe("e") for _ in range(3)]
        assert [next(each).state for each in observers] == ["vacant"] * 3
        holds = {name: stack.enter_context(client.lock(name, **FRAGILE)) for name in "abcd"}

        with ThreadPoolExecutor(8) as pool:
            checks = pool.map(lambda it: client.check(it, holds[it].fencing_token), "abcd" * 4)
            assert all(checks)
        with client.campaign("e", "one"):
            assert [next(each).leader.value for each in observers] == [b"one"] * 3

    assert proxy.breaches == []


def test_a_proxy_that_drains_its_connection_costs_no_hold(dev_port):
    with closing(Proxy(dev_port, drains=True)) as proxy, sidelock.Client(proxy.address) as client:
        with client.lock("a", **FRAGILE) as hold, client.lock("b", **FRAGILE):
            assert proxy.connections == 1
            assert all(client.check("a", hold.fencing_token) for _ in range(2))

        assert (proxy.connections, proxy.breaches) == (3, [])


@pytest.mark.parametrize(
    ("status", "kind"), [(403, sidelock.SidelockError), (503, sidelock.UnavailableError)]
)
def test_a_proxys_own_answer_is_named_and_only_an_outage_is_retried(status, kind):
    with answering(status) as address, sidelock.Client(address, patience=1) as client:
        for call in (client.lock("a")(pytest.fail), lambda: client.leader("e")):
            with pytest.raises(kind, match=f"HTTP status {status}") as error:
                call()
            assert error.type is kind


def test_an_error_quotes_a_peer_that_speaks_only_http_1():
    def answer():
        with suppress(OSError):
            while True:
                peers.append(server.accept()[0])
                peers[-1].sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        peers = []
        threading.Thread(target=answer, daemon=True).start()
        with (
            sidelock.Client(f"127.0.0.1:{server.getsockname()[1]}", patience=1) as client,
            pytest.raises(sidelock.UnavailableError, match="not speak HTTP/2.*403 Forbidden"),
        ):
            client.lock("a")(pytest.fail)()
        server.shutdown(socket.SHUT_RDWR)

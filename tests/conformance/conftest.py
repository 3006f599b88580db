import uuid

import pytest

from driver import CLIENTS, LANGUAGES, Driver, command_of
from servers import Etcd, Port, Sidecar, wait_until
from stage import FakeStage, RealStage
from wire import SessionRelay


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*languages): runs only if all are in LANGUAGES")


def pytest_collection_modifyitems(items):
    def needs(item):
        return {language for mark in item.iter_markers("needs") for language in mark.args}

    items[:] = [item for item in items if needs(item) <= set(LANGUAGES)]


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    etcd = Etcd(tmp_path_factory.mktemp("etcd"))
    try:
        wait_until(etcd.is_ready, "etcd")
        yield etcd
    finally:
        etcd.kill()


@pytest.fixture(scope="session")
def port():
    """Where every test's sidecar listens, so that a driver needs only one client."""
    return Port()


@pytest.fixture(scope="session")
def spare_port():
    return Port()


@pytest.fixture
def new_sidecar(etcd, tmp_path):
    """Makes sidecars that share a prefix of this test's own. They are not started yet."""
    prefix, sidecars = f"{uuid.uuid4().hex[:8]}/", []

    def make(address):
        sidecars.append(Sidecar(etcd, prefix, address, tmp_path / f"sidecar{len(sidecars)}.log"))
        return sidecars[-1]

    yield make
    for sidecar in sidecars:
        sidecar.kill()
        print(sidecar.logs() if sidecar.process else "")


@pytest.fixture
def sidecar(new_sidecar, port):
    return new_sidecar(port.address).start()


@pytest.fixture
def relay(sidecar, port, spare_port):
    relay = SessionRelay(spare_port, port)
    yield relay
    relay.close()


@pytest.fixture
def warm_relay(app, relay):
    """One through which the app is connected, as it cannot connect during a stall."""
    app.hold("warm-up", addr=relay.address).unlock()
    return relay


@pytest.fixture(scope="session")
def drivers():
    running = {}
    yield running
    for driver in running.values():
        driver.kill()


@pytest.fixture(params=[pytest.param(c, marks=pytest.mark.xdist_group(c)) for c in CLIENTS])
def client(request):
    return request.param


@pytest.fixture
def app(client, drivers, port):
    """A driver that finds the sidecar by SIDELOCK_ADDR. Tests share it, as a JVM starts slowly."""
    if client not in drivers or drivers[client].process.poll() is not None:
        drivers[client] = Driver(command_of(client), port.address)
    return drivers[client]


@pytest.fixture
def fake(app):
    return FakeStage(app)


@pytest.fixture(params=["real", "fake"])
def stage(request, app):
    if request.param == "fake":
        return FakeStage(app)
    return RealStage(app, request.getfixturevalue("sidecar"))


@pytest.fixture
def new_driver():
    started = []

    def start(command, address=""):
        started.append(Driver(command, address))
        return started[-1]

    yield start
    for driver in started:
        driver.kill()

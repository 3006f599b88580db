import pytest

from bank import LIMIT, Postgres, Replica
from servers import Etcd, Port, Sidecar, setting, wait_until

LANGUAGES = [
    pytest.param(language, marks=pytest.mark.xdist_group(language))
    for language in setting("LANGUAGES").split()
]


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    etcd = Etcd(tmp_path_factory.mktemp("etcd"))
    try:
        wait_until(etcd.is_ready, "etcd", LIMIT)
        yield etcd
    finally:
        etcd.kill()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    postgres = Postgres(tmp_path_factory.mktemp("postgres"))
    try:
        postgres.create_tables()
        yield postgres
    finally:
        postgres.stop()


@pytest.fixture
def db(postgres):
    postgres.run("TRUNCATE fences, accounts, transfers")
    postgres.run("INSERT INTO accounts VALUES ('alice', 100), ('bob', 100), ('carol', 100)")
    return postgres


@pytest.fixture(scope="session", params=LANGUAGES)
def replicas(request, etcd, postgres, tmp_path_factory):
    """Two replicas, with a sidecar each. Tests share them, as a JVM starts slowly."""
    logs, started = tmp_path_factory.mktemp(request.param), []
    ports = {"first": Port(), "second": Port()}
    try:
        for user, port in ports.items():
            sidecar = Sidecar(etcd, f"{request.param}/", port.address, logs / f"beside-{user}.log")
            started.append(Replica(request.param, user, sidecar, postgres, logs / f"{user}.log"))
        yield started
    finally:
        for replica in started:
            replica.kill()
            replica.sidecar.kill()


@pytest.fixture(name="pair")
def replicas_with_live_sidecars(replicas):
    # The first gets frozen, and by default its sidecar would go on renewing for 10 s.
    for replica, flags in zip(replicas, [["--app-timeout=1s"], []], strict=True):
        if not replica.sidecar.process or replica.sidecar.process.poll() is not None:
            replica.sidecar.start(*flags)
    yield replicas
    for replica in replicas:
        print(f"{replica.user}:\n{replica.log.read_text()}")

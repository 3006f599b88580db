"""The services' commands as real processes, each container in a network of its own."""

import json
from contextlib import ExitStack, closing

from network import Host, relocate
from support import DEPLOY, PATIENCE, eventually, run


class Compose(ExitStack):
    def __init__(self, network, directory):
        super().__init__()
        config = run("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format=json")
        self.services = json.loads(config)["services"]
        self.network, self.directory, self.hosts = network, directory, {}

    def start(self, name):
        """Every start of a container has a new network namespace, as in Docker."""
        service = self.services[name]
        assert "network_mode" not in service
        self.hosts[name] = self.enter_context(closing(Host(self.network, name)))
        mounts = {v["target"]: self.directory / v["source"] for v in service["volumes"]}
        for directory in mounts.values():
            directory.mkdir(exist_ok=True)
        from_image = ["sidelock"] if name.startswith("sidecar") else []
        command = [*(service.get("entrypoint") or from_image), *service["command"]]
        command = [word.replace("$$", "$") for word in command]
        return self.hosts[name].start(*relocate(command, service.get("environment", {}), mounts))

    def healthy(self, name):
        return self.hosts[name].start(self.services[name]["healthcheck"]["test"][1:]).wait() == 0


def await_turn(worker):
    turns = worker.output().count("my turn")
    eventually(lambda: worker.output().count("my turn") > turns)


def test_two_workers_take_turns_and_go_on_after_a_sidecar_restarts(network, tmp_path_factory):
    # A short name, because a socket's path has at most 107 bytes.
    with Compose(network, tmp_path_factory.mktemp("c")) as compose:
        members = compose.services["sidecar-a"]["depends_on"]
        for name in members:
            compose.start(name)
        eventually(lambda: all(map(compose.healthy, members)))
        sidecar = compose.start("sidecar-a")
        compose.start("sidecar-b")
        workers = [compose.start("worker-a"), compose.start("worker-b")]

        await_turn(workers[0])
        await_turn(workers[1])
        sidecar.kill()
        sidecar.wait()
        compose.start("sidecar-a")

        # A holder unlocks before it exits. A waiter's key goes later, and a grant may cross that.
        for worker in workers:
            await_turn(worker)
            worker.terminate()
            worker.wait(PATIENCE)
        keys = compose.hosts["etcd-0"].run("etcdctl", "get", "--prefix", "--keys-only", "sidelock/")
        # The offset of the fencing tokens belongs to no lock, and stays.
        assert keys.split() == ["sidelock/offset"]

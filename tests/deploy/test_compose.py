import json
from contextlib import ExitStack, closing

from network import Host
from support import DEPLOY, PATIENCE, eventually, run


def stop_in_its_turn(worker):
    """A holder unlocks before it exits. A waiter's key goes later, and a grant may cross that."""
    turns = worker.output().count("my turn")
    eventually(lambda: worker.output().count("my turn") > turns)
    worker.terminate()
    worker.wait(PATIENCE)


def test_the_services_commands_make_two_workers_take_turns(network):
    config = run("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format=json")
    services = json.loads(config)["services"]
    with ExitStack() as stack:
        hosts = {
            name: stack.enter_context(closing(Host(network, name)))
            for name, service in services.items()
            if "network_mode" not in service
        }

        def start(name):
            service = services[name]
            host = hosts[service.get("network_mode", name).removeprefix("service:")]
            from_image = ["sidelock"] if name.startswith("sidecar") else []
            command = [*(service.get("entrypoint") or from_image), *service["command"]]
            command = [w.replace("/var/lib", str(host.directory)) for w in command]
            return host.start([w.replace("$$", "$") for w in command], service.get("environment"))

        def healthy(name):
            return hosts[name].start(services[name]["healthcheck"]["test"][1:]).wait() == 0

        members = services["sidecar-a"]["depends_on"]
        for name in members:
            start(name)
        eventually(lambda: all(map(healthy, members)))
        start("sidecar-a")
        start("sidecar-b")
        workers = [start("worker-a"), start("worker-b")]

        eventually(lambda: all(worker.output().count("my turn") >= 2 for worker in workers))
        for worker in workers:
            stop_in_its_turn(worker)
        assert hosts["etcd-0"].run("etcdctl", "get", "--prefix", "sidelock/") == ""

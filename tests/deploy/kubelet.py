"""Plays a pod's manifest with real processes, in the order that the kubelet documents.

Images are not used: programs come from PATH.
"""

import re

from network import Host
from support import PATIENCE, eventually, fetch

NAMESPACE = "shop"


class Pod(Host):
    def __init__(self, network, manifest, config, domain=""):
        self.name = manifest["metadata"]["name"]
        super().__init__(network, self.name + domain)
        self.spec = manifest["spec"]
        self.config = {config["metadata"]["name"]: config["data"]}
        self.containers = {}

    def boot(self):
        """Init containers in order, each started or finished before the next; then the rest."""
        for container in self.spec.get("initContainers", []):
            process = self.start_container(container)
            if container.get("restartPolicy") == "Always":
                self.await_probe(container["startupProbe"])
            else:
                assert process.wait(PATIENCE) == 0
        for container in self.spec["containers"]:
            self.start_container(container)
        return self

    def stop_sidecar(self):
        """What follows the exit of the last ordinary container."""
        self.containers["sidelock"].terminate()
        return self.containers["sidelock"].wait(PATIENCE)

    def start_container(self, container):
        env = self.environment(container)
        command = [*container.get("command", ["sidelock"]), *container.get("args", [])]
        command = [expand(word, env) for word in command]
        for mount in container.get("volumeMounts", []):
            path = mount["mountPath"]
            command = [word.replace(path, f"{self.directory}{path}") for word in command]
        self.containers[container["name"]] = self.start(command, env)
        return self.containers[container["name"]]

    def environment(self, container):
        fields = {"metadata.name": self.name, "metadata.namespace": NAMESPACE}
        env = {}
        for source in container.get("envFrom", []):
            env |= self.config[source["configMapRef"]["name"]]
        for entry in container.get("env", []):
            if "value" in entry:
                env[entry["name"]] = expand(entry["value"], env)
            else:
                env[entry["name"]] = fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        return env

    def probe(self, probe):
        """From outside the pod, at its address."""
        return self.get(probe["httpGet"]["port"], probe["httpGet"]["path"])[0] == 200

    def await_probe(self, probe):
        eventually(lambda: self.probe(probe))

    def get(self, port, path):
        return fetch(f"http://{self.address}:{port}{path}")


def expand(text, env):
    return re.sub(r"\$\((\w+)\)", lambda match: env.get(match[1], match[0]), text)

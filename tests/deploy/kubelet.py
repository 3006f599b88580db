"""Starts a pod's containers as plain processes, for tests that cannot wait for a real kubelet.

Images are not used: programs come from PATH. Nothing is restarted, stopped in order or limited.
"""

import base64
import re
import uuid
from functools import partial

from network import GATEWAY, Host, relocate
from support import PATIENCE, eventually, fetch

NAMESPACE = "shop"


class Pod(Host):
    """`sources` are the ConfigMaps and Secrets of the pod's namespace."""

    def __init__(self, network, manifest, sources):
        self.metadata = {"namespace": NAMESPACE, "uid": str(uuid.uuid4())} | manifest["metadata"]
        self.name, self.spec = self.metadata["name"], manifest["spec"]
        domain = self.spec.get("subdomain")
        domain = f".{domain}.{self.metadata['namespace']}.svc" if domain else ""
        super().__init__(network, self.name + domain)
        self.config = data_by_name(sources, "ConfigMap")
        self.containers = {}
        self.volumes = {v["name"]: self.directory / v["name"] for v in self.spec["volumes"]}
        self.mount_secrets(sources)

    def mount_secrets(self, sources):
        secrets = data_by_name(sources, "Secret")
        for volume in self.spec["volumes"]:
            directory = self.volumes[volume["name"]]
            directory.mkdir(exist_ok=True)
            if "secret" in volume:
                for name, content in secrets[volume["secret"]["secretName"]].items():
                    (directory / name).write_bytes(base64.b64decode(content))

    def boot(self):
        """Init containers in order, each started or finished before the next; then the rest."""
        for container in self.spec.get("initContainers", []):
            process = self.start_container(container)
            if container.get("restartPolicy") == "Always":
                eventually(partial(self.probe, container["startupProbe"]))
            else:
                assert process.wait(PATIENCE) == 0
        for container in self.spec["containers"]:
            self.start_container(container)
        return self

    def start_container(self, container):
        self.containers[container["name"]] = self.start(*self.invocation(container))
        return self.containers[container["name"]]

    def invocation(self, container):
        """The container's command and variables."""
        env = self.environment(container)
        command = [*container.get("command", ["sidelock"]), *container.get("args", [])]
        command = [expand(word, env) for word in command]
        mounts = container.get("volumeMounts", [])
        return relocate(command, env, {m["mountPath"]: self.volumes[m["name"]] for m in mounts})

    def exec_prefix(self):
        """What `kubectl exec` puts before a command."""
        _, env = self.invocation(self.spec["containers"][0])
        return [*self.enter, "env", *(f"{name}={value}" for name, value in env.items())]

    def environment(self, container):
        env = {}
        for source in container.get("envFrom", []):
            env |= self.config[source["configMapRef"]["name"]]
        for entry in container.get("env", []):
            match entry.get("valueFrom"):
                case None:
                    env[entry["name"]] = expand(entry["value"], env)
                case {"fieldRef": {"fieldPath": path}} if "annotations[" in path:
                    env[entry["name"]] = self.metadata["annotations"].get(path.split("'")[1], "")
                case {"fieldRef": {"fieldPath": "status.hostIP"}}:
                    env[entry["name"]] = GATEWAY
                case {"fieldRef": {"fieldPath": path}}:
                    env[entry["name"]] = self.metadata[path.removeprefix("metadata.")]
                case {"resourceFieldRef": {"resource": "limits.memory"}}:
                    env[entry["name"]] = str(memory_limit(container))
                case other:
                    raise NotImplementedError(other)
        return env

    def probe(self, probe):
        """From outside the pod, at its address."""
        return self.get(probe["httpGet"]["port"], probe["httpGet"]["path"])[0] == 200

    def get(self, port, path):
        return fetch(f"http://{self.address}:{port}{path}")


def expand(text, env):
    return re.sub(r"\$\((\w+)\)", lambda match: env.get(match[1], match[0]), text)


def data_by_name(sources, kind):
    return {s["metadata"]["name"]: dict(s["data"]) for s in sources if s["kind"] == kind}


def memory_limit(container):
    return int(container["resources"]["limits"]["memory"].removesuffix("Mi")) << 20

"""deploy/etcd, set up by the commands of its page, with kubelet.Pod to run the members."""

import os
import re
import shlex
import shutil
import time
from contextlib import ExitStack, closing, suppress
from subprocess import TimeoutExpired

from kubelet import Pod
from network import Process
from support import PATIENCE, ROOT, run

HOME = "sidelock"
MEMBERS = ["etcd-0", "etcd-1", "etcd-2"]
# A volume is not used twice, and the tests lose many.
VOLUMES = 16
PAGE = (ROOT / "docs/deploy.md").read_text()


def commands(heading):
    """The shell blocks under a heading of the page."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def is_ready(pod):
    conditions = pod["status"].get("conditions", [])
    return any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)


class Etcd(ExitStack):
    def __init__(self, network, cluster, directory):
        super().__init__()
        self.network, self.cluster, self.directory = network, cluster, directory
        self.members = {}
        # Members whose containers are not started, as if their nodes were in trouble.
        self.stopped = set()
        # `kubectl exec` goes through a kubelet, so it alone is stood in for.
        self.install(
            "kubectl",
            f"""case " $* " in *" exec "*) ;; *) exec {shutil.which("kubectl")} "$@" ;; esac
            until [ "$1" = exec ]; do shift; done
            pod=$2
            until [ "$1" = -- ]; do shift; done
            shift
            exec "{directory}/in-${{pod#*/}}" "$@" """,
        )

    def install(self, name, script):
        # A shell may be starting it, and Linux runs no file that is being written.
        draft = self.directory / f"{name}.new"
        draft.write_text(f"#!/bin/sh\n{script}\n")
        draft.chmod(0o755)
        draft.replace(self.directory / name)

    def boot(self):
        self.cluster.add_nodes({"a-1": "a", "a-2": "a", "b-1": "b", "c-1": "c"})
        self.cluster.add_volumes(VOLUMES)
        self.follow(*commands("1. Start etcd"))
        self.follow(commands("2. Connect a namespace")[0])
        return self

    def type(self, script):
        """Starts a shell in the repository's root, as the page's reader has."""
        env = {name: os.environ[name] for name in ("KUBECONFIG", "KUBECACHEDIR")}
        env["PATH"] = f"{self.directory}:{os.environ['PATH']}"
        log = self.directory / f"{len(list(self.directory.glob('*.log')))}.log"
        shell = Process(["env", "-C", ROOT, "bash", "-e", "-c", script], log, env)
        return self.enter_context(closing(shell))

    def follow(self, script, status=0):
        """Runs the script to its end, and meanwhile the members."""
        shell = self.type(script)
        # Most commands are over by then, and need no kubelet.
        with suppress(TimeoutExpired):
            shell.wait(1)
        self.tend_until(lambda: shell.poll() is not None, shell.output)
        assert shell.returncode == status, shell.output()
        return shell.output()

    def tend_until(self, check, explain=str):
        deadline = time.monotonic() + 5 * PATIENCE
        while not check():
            assert time.monotonic() < deadline, explain()
            self.tend()
            time.sleep(0.2)

    def tend(self):
        """One round of the kubelets: stops, starts and probes what the controller has made."""
        found = self.cluster.get(HOME, "pods,persistentvolumeclaims,secrets") or {"items": []}
        by_name = {item["metadata"]["name"]: item for item in found["items"]}
        for name in MEMBERS:
            manifest = by_name.get(name)
            if manifest and "deletionTimestamp" in manifest["metadata"]:
                self.remove(name)
            elif manifest and "nodeName" in manifest["spec"] and "etcd-member" in by_name:
                self.keep_running(manifest, by_name)

    def keep_running(self, manifest, by_name):
        name = manifest["metadata"]["name"]
        secrets = [by_name["etcd-member"], by_name["etcd-root"]]
        if name not in self.members:
            pod = self.enter_context(closing(Pod(self.network, manifest, secrets)))
            pod.volumes["data"] = self.directory / by_name[f"data-{name}"]["metadata"]["uid"]
            self.members[name] = pod
        pod = self.members[name]
        (container,) = pod.spec["containers"]
        # A container that has exited would only do so again with the same variables.
        is_changed = pod.metadata["annotations"] != manifest["metadata"]["annotations"]
        pod.metadata = manifest["metadata"]
        process = pod.containers.get("etcd")
        if name not in self.stopped and (not process or is_changed and process.poll() is not None):
            pod.start_container(container)
            self.allow_exec(name, pod)

        probes = (container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness"))
        ready = all(pod.probe(probe) for probe in probes)
        if ready != is_ready(manifest):
            self.cluster.report(HOME, name, ready)
        if ready:
            self.allow_exec("etcd", pod)

    def stop(self, name):
        """Ends the member's process, and returns its volume."""
        process = self.members[name].containers.pop("etcd", None)
        if process:
            process.terminate()
            process.wait(PATIENCE)
        return self.members[name].volumes["data"]

    def remove(self, name):
        if name in self.members:
            self.stop(name)
            del self.members[name]
        self.cluster.kubectl("delete", "-n", HOME, "pod", name, "--force", strict=False)

    def ready(self):
        pods = self.cluster.get(HOME, "pods")["items"]
        return [pod["metadata"]["name"] for pod in pods if is_ready(pod)]

    def allow_exec(self, name, pod):
        self.install(f"in-{name}", f'exec {shlex.join(pod.exec_prefix())} "$@"')

    def sources(self, namespace):
        return self.cluster.get(namespace, "configmaps,secrets")["items"]

    def etcdctl(self, *arguments):
        return run(*self.members["etcd-0"].exec_prefix(), "etcdctl", *arguments)

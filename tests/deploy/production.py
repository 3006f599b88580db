"""deploy/etcd, set up by the commands of its page, with kubelet.Pod to run the members."""

import os
import re
import shlex
import shutil
from contextlib import ExitStack, closing

from kubelet import Pod
from network import Process
from support import PATIENCE, ROOT, eventually, run

HOME = "sidelock"
MEMBERS = ["etcd-0", "etcd-1", "etcd-2"]
PAGE = (ROOT / "docs/deploy.md").read_text()


def commands(heading):
    """The shell blocks under a heading of the page."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


class Etcd(ExitStack):
    def __init__(self, network, cluster, directory):
        super().__init__()
        self.network, self.cluster, self.directory = network, cluster, directory
        self.members = {}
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
        path = self.directory / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def boot(self):
        self.cluster.add_nodes({"a-1": "a", "a-2": "a", "b-1": "b", "c-1": "c"})
        self.cluster.add_volumes(len(MEMBERS) + 1)
        (block,) = commands("1. Start etcd")
        setup = self.type(block)
        eventually(lambda: setup.poll() is not None or "secret/etcd-root" in setup.output())
        assert setup.returncode is None, setup.output()
        self.start(*MEMBERS)
        assert setup.wait(PATIENCE) == 0, setup.output()
        self.follow(*commands("2. Connect a namespace"))
        return self

    def type(self, script):
        """Starts a shell in the repository's root, as the page's reader has."""
        env = {name: os.environ[name] for name in ("KUBECONFIG", "KUBECACHEDIR")}
        env["PATH"] = f"{self.directory}:{os.environ['PATH']}"
        log = self.directory / f"{len(list(self.directory.glob('*.log')))}.log"
        shell = Process(["env", "-C", ROOT, "bash", "-e", "-c", script], log, env)
        return self.enter_context(closing(shell))

    def follow(self, script, status=0):
        shell = self.type(script)
        assert shell.wait(PATIENCE) == status, shell.output()
        return shell.output()

    def start(self, *names):
        """Runs the pods that the StatefulSet's controller has made."""
        manifests = [self.cluster.scheduled(HOME, name) for name in names]
        sources = self.sources(HOME)
        for name, manifest in zip(names, manifests, strict=True):
            pod = self.enter_context(closing(Pod(self.network, manifest, sources))).boot()
            self.members[name] = pod
            self.allow_exec(name, pod)
        self.allow_exec("etcd", self.members["etcd-0"])
        for name in names:
            for kind in ("startup", "liveness", "readiness"):
                pod = self.members[name]
                pod.await_probe(pod.spec["containers"][0][f"{kind}Probe"])
            self.cluster.report(HOME, name, ready=True)

    def allow_exec(self, name, pod):
        self.install(f"in-{name}", f'exec {shlex.join(pod.exec_prefix())} "$@"')

    def sources(self, namespace):
        return self.cluster.get(namespace, "configmaps,secrets")["items"]

    def etcdctl(self, *arguments):
        return run(*self.members["etcd-0"].exec_prefix(), "etcdctl", *arguments)

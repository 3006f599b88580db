"""The scenarios' namespaces and apps, and the journal in which the apps say what they do."""

import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

from machine import on_node
from network import GATEWAY
from support import PATIENCE, eventually, load

Entry = namedtuple("Entry", "pod event token")

# An emulated sidecar can be so slow that by the defaults it would give etcd up for dead.
PATIENT = {"SIDELOCK_DIAL_TIMEOUT": "20s", "SIDELOCK_COMMAND_TIMEOUT": "20s"}

# It takes a while to stop, so a successor that came too early would show.
WORK = """
tell() { wget -qO /dev/null "%s/$(hostname)/$1/$SIDELOCK_FENCING_TOKEN"; }
trap 'sleep 3; tell stop; exit 0' TERM
tell start
%s & wait
"""


class Journal(HTTPServer):
    """An app goes on only when its entry is made, so the entries are in their true order."""

    def __init__(self):
        super().__init__((GATEWAY, 0), Scribe)
        self.entries = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, work="sleep inf"):
        return ["sh", "-c", WORK % (f"http://{GATEWAY}:{self.server_port}", work)]

    def starts(self):
        return [entry for entry in self.entries if entry.event == "start"]

    def await_start(self, number=1):
        return eventually(lambda: self.starts()[number - 1 :])[0]

    def assert_no_overlap(self):
        starts = self.starts()
        in_turn = [it for start in starts for it in (start, start._replace(event="stop"))]
        assert self.entries == in_turn[:-1]
        assert all(earlier.token < later.token for earlier, later in pairwise(starts))


class Scribe(BaseHTTPRequestHandler):
    def do_GET(self):
        _, pod, event, token = self.path.split("/")
        self.server.entries.append(Entry(pod, event, int(token)))
        self.send_response(200)
        self.end_headers()


def worker(journal, *flags, replicas=1):
    """The example's singleton worker, writing to the journal. Flags replace the example's."""
    (deployment,) = load("examples/deployment.yaml")
    deployment["spec"]["replicas"] = replicas
    app = deployment["spec"]["template"]["spec"]["containers"][0]
    app["args"] = journal.script()
    if flags:
        app["command"] = ["sidelock", "run", *flags, "worker", "--"]
    return deployment


class Namespace:
    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.name, *arguments, **options)

    def apply(self, *manifests):
        self.kubectl("apply", "-f-", manifests=manifests)

    def configure(self, **settings):
        config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sidelock"}}
        manager = f"--field-manager={min(settings)}"
        self.kubectl(
            "apply", "--server-side", manager, "-f-", manifests=[config | {"data": settings}]
        )

    def wait(self, what, condition):
        self.kubectl("wait", what, f"--for={condition}", f"--timeout={PATIENCE}s")

    def pod(self, name):
        return self.cluster.get(self.name, "pod", name)

    def pods(self, selector=""):
        found = self.cluster.get(self.name, "pods", f"--selector={selector}") or {"items": []}
        return [pod["metadata"]["name"] for pod in found["items"]]

    def status(self, pod, container="sidelock"):
        """Empty until the kubelet has reported on it."""
        status = self.pod(pod)["status"]
        every = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return next((it for it in every if it["name"] == container), {})

    def await_restart(self, pod, count, container="sidelock"):
        def restarted():
            status = self.status(pod, container)
            return status["restartCount"] >= count and status["started"] and status

        return eventually(restarted)

    def pid(self, pod, container="sidelock"):
        """The container's first process, as the guest numbers it."""
        _, id = eventually(lambda: self.status(pod, container).get("containerID")).split("://")
        return int(on_node(f"cat /run/containerd/*/k8s.io/{id}/init.pid"))

    def cgroup(self, pod):
        """The folder of its sidecar's in the guest."""
        return "/sys/fs/cgroup" + on_node(f"cut -d: -f3 /proc/{self.pid(pod)}/cgroup").strip()

    def close(self):
        """Returns once the node has room for the next scenario."""
        self.kubectl("delete", "deployments,statefulsets,cronjobs,jobs", "--all", "--wait=false")
        self.kubectl("delete", "pods", "--all", "--grace-period=1", f"--timeout={PATIENCE}s")
        self.cluster.kubectl("delete", "namespace", self.name, "--wait=false")

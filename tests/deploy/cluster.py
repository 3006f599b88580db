"""A real Kubernetes control plane: API server, controllers and scheduler. Nodes are only records."""

import json
import os
from contextlib import ExitStack, closing

import yaml

from network import Process
from support import eventually, fetch, run, until_it_works

SERVER = "https://127.0.0.1:6443"
CONTROLLERS = [
    "statefulset",
    "disruption",
    "resourcequota",
    "serviceaccount",
    "persistentvolume-binder",
    "pvc-protection",
]


class Cluster(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.processes = []

    def connect(self):
        """Leads kubectl and Helm here."""
        os.environ["KUBECONFIG"] = f"{self.directory}/kubeconfig"
        os.environ["KUBECACHEDIR"] = f"{self.directory}/cache"

    def boot(self, server_flags=(), controllers=CONTROLLERS):
        directory = self.directory
        key, tokens, config = directory / "key", directory / "tokens", directory / "kubeconfig"
        run("openssl", "genrsa", "-out", key, "2048")
        tokens.write_text("token,admin,admin,system:masters\n")
        server = {"server": SERVER, "certificate-authority": f"{directory}/apiserver.crt"}
        context = {"cluster": "test", "user": "test", "namespace": "trial"}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "token"}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        config.touch(0o600)
        config.write_text(yaml.safe_dump(kubeconfig))
        self.connect()

        self.start("etcd", f"--data-dir={directory}/etcd")
        eventually(lambda: fetch("http://127.0.0.1:2379/health")[0] == 200)
        self.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            f"--cert-dir={directory}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={SERVER}",
            f"--token-auth-file={tokens}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            # No kubelet would ever report a node as ready.
            "--disable-admission-plugins=TaintNodesByCondition",
            *server_flags,
        ).says("Serving securely")
        until_it_works(lambda: self.kubectl("get", "--raw=/readyz"))
        alone = [f"--kubeconfig={config}", "--leader-elect=false", "--secure-port=0"]
        self.start("kube-controller-manager", *alone, f"--controllers={','.join(controllers)}")
        self.start("kube-scheduler", *alone)
        return self

    def start(self, *command):
        self.processes.append(Process(command, self.directory / f"{command[0]}.log"))
        return self.enter_context(closing(self.processes[-1]))

    def kubectl(self, *arguments, manifests=(), strict=True):
        flags = ["--warnings-as-errors"] if strict else []
        return run("kubectl", *flags, *arguments, input=yaml.safe_dump_all(manifests))

    def get(self, namespace, *what):
        """The object, or None."""
        found = self.kubectl("get", "-n", namespace, "--ignore-not-found", "-ojson", *what)
        return json.loads(found or "null")

    def add_namespace(self, name, level="restricted"):
        labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
        self.kubectl("create", "-f-", manifests=[core("Namespace", name, labels)])
        eventually(lambda: self.get(name, "serviceaccount/default"))

    def add_nodes(self, zones):
        def node(name, zone):
            labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone}
            room = {"cpu": "8", "memory": "32Gi", "pods": "100"}
            return core("Node", name, labels) | {"status": {"allocatable": room, "capacity": room}}

        self.kubectl("create", "-f-", manifests=[node(*entry) for entry in zones.items()])

    def add_volumes(self, count):
        spec = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
        volumes = [
            core("PersistentVolume", name) | {"spec": spec | {"hostPath": {"path": f"/{name}"}}}
            for name in (f"disk-{index}" for index in range(count))
        ]
        self.kubectl("create", "-f-", manifests=volumes)

    def scheduled(self, namespace, name):
        """Waits for the pod to have a node."""

        def pod():
            found = self.get(namespace, "pod", name)
            return found and "nodeName" in found["spec"] and found

        return eventually(pod)

    def report(self, namespace, name, ready):
        """What a kubelet says of a running pod."""
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
        patch = json.dumps({"status": status})
        self.kubectl("patch", "-n", namespace, "pod", name, "--subresource=status", "-p", patch)


def core(kind, name, labels=None):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels or {}}}

"""A cluster of one real node. Its control plane and DNS run outside the guest, at full speed.

As a program, it keeps the cluster for later runs of the scenarios.
"""

import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import machine
from cluster import CONTROLLERS, Cluster
from images import Images
from network import GATEWAY
from support import DEPLOY, PATIENCE, bare_pod, eventually, until_it_works

HOME = Path(os.environ.get("TESTBED", ""))
PIDS = HOME / "pids"
# Not the one for CronJobs, which would start pods that no scenario expects.
MORE_CONTROLLERS = [
    "deployment",
    "replicaset",
    "job",
    "namespace",
    "garbagecollector",
    "endpointslice",
    "root-ca-cert-publisher",
]
COREFILE = """. {{
  bind {address}
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig {kubeconfig} test
  }}
}}
"""


@contextmanager
def testbed():
    """Uses the cluster that is kept, or else boots one."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Cluster(HOME) as cluster:
        if PIDS.exists():
            cluster.connect()
            cluster.callback(signal_all, signal.SIGSTOP)
            signal_all(signal.SIGCONT)
        else:
            HOME.mkdir()
            cluster.callback(shutil.rmtree, HOME)
            boot(cluster)
        yield cluster


def boot(cluster):
    (HOME / "bin").mkdir()
    (HOME / "bin/etcd").symlink_to(os.environ["ETCD"])
    os.environ["PATH"] = f"{HOME}/bin:{os.environ['PATH']}"
    machine.wire()
    images = Images(HOME / "images").build()
    reachable = ["--bind-address=0.0.0.0", "--kubelet-preferred-address-types=InternalIP"]
    cluster.boot(reachable, CONTROLLERS + MORE_CONTROLLERS)
    cluster.kubectl("apply", "-k", DEPLOY / "inject/v1beta1")
    corefile = HOME / "Corefile"
    corefile.write_text(COREFILE.format(address=GATEWAY, kubeconfig=os.environ["KUBECONFIG"]))
    cluster.start("coredns", "-conf", corefile)

    guest = cluster.start(*machine.boot_command())
    eventually(lambda: guest.poll() is not None or "node is up" in guest.output())
    assert guest.returncode is None, guest.output()
    until_it_works(lambda: machine.on_node("ctr version"))
    images.send()
    eventually(lambda: cluster.get("default", "node/node"))
    cluster.kubectl("wait", "node/node", "--for=condition=Ready", f"--timeout={PATIENCE}s")
    trial = ["create", "--namespace=default", "--dry-run=server", "-oyaml", "-f-"]
    eventually(lambda: "initContainers" in cluster.kubectl(*trial, manifests=[bare_pod()]))


def signal_all(number):
    for pid in PIDS.read_text().split():
        os.kill(int(pid), number)


def keep():
    with testbed() as cluster:
        PIDS.write_text("".join(f"{process.pid}\n" for process in cluster.processes))
        # Even an idle guest takes much of a CPU to emulate.
        signal_all(signal.SIGSTOP)
        print("The guest is up. Run scripts/kubelet in another terminal.", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            pass


if __name__ == "__main__":
    keep()

import json
import os
import shutil
from contextlib import ExitStack, closing

import pytest
import yaml

from cluster import Cluster
from kubelet import NAMESPACE, Pod
from network import Network
from production import Etcd
from support import DEPLOY, ROOT, bare_pod, documents, eventually, find, kustomize, pod_of, run


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    for name in ("sidelock", "etcd", "etcdctl"):
        (programs / name).symlink_to(shutil.which(os.environ[name.upper()]))
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    return Network(tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="session")
def examples():
    return kustomize("examples")


@pytest.fixture(scope="session")
def cluster(network, tmp_path_factory):
    """Its default namespace enforces `restricted`."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.boot().add_namespace("trial")
        yield cluster


@pytest.fixture(scope="session")
def kubectl(cluster):
    return cluster.kubectl


@pytest.fixture(scope="session")
def admit(kubectl):
    """Returns a pod as the API server would store it, with the policy installed."""

    def create(pod, *flags, strict=True):
        pod["spec"]["automountServiceAccountToken"] = False
        command = ["create", "--dry-run=server", "-ojson", "-f-", *flags]
        return json.loads(kubectl(*command, manifests=[pod], strict=strict))

    kubectl("apply", "-k", DEPLOY / "inject/v1beta1")
    eventually(lambda: "initContainers" in create(bare_pod())["spec"])
    return create


@pytest.fixture(scope="session")
def etcd(network, cluster, tmp_path_factory):
    with Etcd(network, cluster, tmp_path_factory.mktemp("etcd")) as etcd:
        yield etcd.boot()


@pytest.fixture(scope="session")
def sources(etcd):
    """The ConfigMap and the Secret that lead the apps' namespace to etcd."""
    return etcd.sources(NAMESPACE)


@pytest.fixture
def new_pod(network, examples, sources):
    """Makes a pod of a rendered example, without starting it."""
    with ExitStack() as stack:

        def make(name, kind="Deployment", example="worker"):
            pod = Pod(network, pod_of(find(examples, kind, example), name), sources)
            return stack.enter_context(closing(pod))

        yield make


@pytest.fixture
def sidecar_pod(new_pod):
    """Starts a pod with the sidecar alone."""

    def start(name):
        pod = new_pod(name)
        pod.spec["containers"] = []
        return pod.boot()

    return start


@pytest.fixture(scope="session")
def chart(tmp_path_factory):
    """A chart that depends on the library chart."""
    directory = tmp_path_factory.mktemp("helm")
    shutil.copytree(DEPLOY / "helm/sidelock", directory / "sidelock")
    chart = shutil.copytree(ROOT / "tests/deploy/chart", directory / "app")
    run(os.environ["HELM3"], "dependency", "update", "--skip-refresh", chart)
    return chart


@pytest.fixture(scope="session")
def helm(chart):
    """Renders that chart."""

    def render(**values):
        command = [os.environ["HELM4"], "template", chart, "--values=-"]
        return documents(run(*command, input=yaml.safe_dump({"sidelock": values})))[0]

    return render

import os
import shutil
from contextlib import ExitStack, closing

import pytest
import yaml

from kubelet import Pod
from network import Network, Process
from support import (
    DEPLOY,
    ROOT,
    documents,
    eventually,
    fetch,
    find,
    kustomize,
    pod_of,
    run,
    until_it_works,
)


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
def config(examples):
    return find(examples, "ConfigMap", "sidelock")


@pytest.fixture(scope="session")
def etcd(network, examples, config):
    """The three members of the example StatefulSet."""
    workload = find(examples, "StatefulSet", "etcd")
    domain = "." + workload["spec"]["serviceName"]
    with ExitStack() as stack:
        members = []
        for index in range(workload["spec"]["replicas"]):
            member = Pod(network, pod_of(workload, f"etcd-{index}"), config, domain)
            members.append(stack.enter_context(closing(member)))
        for member in members:
            member.boot()
        for member in members:
            member.await_probe(member.spec["containers"][0]["readinessProbe"])
        yield members


@pytest.fixture
def new_pod(network, examples, config, etcd):
    """Makes a pod of a rendered example, without starting it."""
    with ExitStack() as stack:

        def make(name, kind="Deployment", example="worker"):
            pod = Pod(network, pod_of(find(examples, kind, example), name), config)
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
def helm(tmp_path_factory):
    """Renders a chart that depends on the library chart."""
    directory = tmp_path_factory.mktemp("helm")
    shutil.copytree(DEPLOY / "helm/sidelock", directory / "sidelock")
    chart = shutil.copytree(ROOT / "tests/deploy/chart", directory / "app")
    run("helm", "dependency", "update", "--skip-refresh", chart)

    def render(**values):
        values = yaml.safe_dump({"sidelock": values})
        return documents(run("helm", "template", chart, "--values=-", input=values))[0]

    return render


@pytest.fixture(scope="session")
def kubectl(network, tmp_path_factory):
    """A real API server whose namespace `shop` enforces `restricted`. Warnings are errors."""
    directory = tmp_path_factory.mktemp("apiserver")
    key, tokens = directory / "key", directory / "tokens"
    run("openssl", "genrsa", "-out", key, "2048")
    tokens.write_text("token,admin,admin,system:masters\n")
    server = "https://127.0.0.1:6443"
    storage = ["etcd", f"--data-dir={directory}/etcd"]
    apiserver = [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={directory}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer={server}",
        f"--token-auth-file={tokens}",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]
    client = [
        "kubectl",
        "--kubeconfig=/dev/null",
        f"--server={server}",
        f"--certificate-authority={directory}/apiserver.crt",
        f"--cache-dir={directory}/cache",
        "--token=token",
        "--namespace=shop",
        "--warnings-as-errors",
    ]

    def call(*arguments, manifests=()):
        return run(*client, *arguments, input=yaml.safe_dump_all(manifests))

    with closing(Process(storage, directory / "etcd.log")):
        eventually(lambda: fetch("http://127.0.0.1:2379/health")[0] == 200)
        with closing(Process(apiserver, directory / "apiserver.log")) as process:
            process.says("Serving securely")
            until_it_works(lambda: call("get", "--raw=/readyz"))
            call("create", "namespace", "shop")
            levels = [f"pod-security.kubernetes.io/{m}=restricted" for m in ("enforce", "warn")]
            call("label", "namespace", "shop", *levels)
            call("create", "serviceaccount", "default")
            yield call

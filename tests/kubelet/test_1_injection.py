"""Each way to add the sidecar, beside an app that reaches it by gRPC on localhost."""

import os
import shutil

import pytest
import yaml

from apps import worker
from images import EXAMPLE
from machine import NODE_IP, on_node
from support import DEPLOY, ROOT, eventually, fetch, kustomize, load, names, pod_of, run


def with_component(workload, directory):
    (directory / "workload.yaml").write_text(yaml.safe_dump(workload))
    component = os.path.relpath(DEPLOY / "kustomize", directory)
    kustomization = {"resources": ["workload.yaml"], "components": [component]}
    (directory / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    (built,) = kustomize(directory)
    return built


def by_policy(namespace, journal, _directory):
    namespace.apply(worker(journal))


def by_kustomize(namespace, journal, directory):
    built = with_component(worker(journal), directory)
    # Otherwise the policy would make up for it.
    assert names(pod_of(built)["spec"]["initContainers"]) == ["sidelock"]
    namespace.apply(built)


def by_helm(namespace, journal, directory):
    shutil.copytree(DEPLOY / "helm/sidelock", directory / "sidelock")
    chart = shutil.copytree(ROOT / "tests/deploy/chart", directory / "app")
    run("helm", "dependency", "update", "--skip-refresh", chart)
    values = {"image": EXAMPLE, "command": ["sidelock", "run", "--ttl=60s", "worker", "--"]}
    values["command"] += journal.script()
    install = ["helm", "install", "worker", chart, "--namespace", namespace.name, "--values=-"]
    run(*install, input=yaml.safe_dump(values))


@pytest.mark.parametrize("inject", [by_policy, by_kustomize, by_helm])
def test_an_app_takes_a_lock_and_only_health_is_public(
    namespace, journal, outsider, tmp_path, inject
):
    inject(namespace, journal, tmp_path)

    start = journal.await_start()
    pod = namespace.pod(start.pod)
    (ticket,) = outsider.tickets("worker")
    assert ticket["sidecar"] == f"{namespace.name}/{start.pod}/{pod['metadata']['uid']}"
    assert int(ticket["fencingToken"]) == start.token
    address = eventually(lambda: namespace.pod(start.pod)["status"].get("podIP"))
    assert "sidelock_holds 1" in fetch(f"http://{address}:7421/metrics")[1]
    assert "refused" in fetch(f"http://{address}:7420/v1/locks")[1]
    process = on_node(f"cat /proc/{namespace.pid(start.pod)}/status")
    for confined in ("Uid:\t65532", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert confined in process


def test_the_variables_of_services_change_nothing(namespace, journal):
    for name in ("sidelock", "sidelock-ui", "sidelock-admin"):
        namespace.kubectl("create", "service", "clusterip", name, "--tcp=7421")
    namespace.apply(worker(journal))
    pod = journal.await_start().pod

    script = "echo $SIDELOCK_UI_PORT; (sidelock ui & echo $!) | (read pid; head -n 1; kill $pid)"
    said = namespace.kubectl("exec", pod, "-c", "worker", "--", "sh", "-c", script).split()

    assert said[0].startswith("tcp://") and said[1:] == ["http://127.0.0.1:7423/"]


@pytest.fixture
def on_host_network(namespace, journal):
    """A worker of two replicas that has the label, but no sidecar yet."""
    levels = [f"pod-security.kubernetes.io/{mode}=privileged" for mode in ("enforce", "warn")]
    namespace.kubectl("label", "--overwrite", "namespace", namespace.name, *levels)
    deployment = worker(journal, replicas=2)
    deployment["spec"]["template"]["spec"]["hostNetwork"] = True
    return deployment


def test_host_network_is_refused_by_the_policy_and_by_the_sidecar(
    namespace, journal, on_host_network, tmp_path
):
    with pytest.raises(AssertionError, match="every process on the node"):
        namespace.apply(pod_of(on_host_network))

    namespace.apply(pod_of(with_component(on_host_network, tmp_path), "agent"))

    eventually(lambda: namespace.status("agent").get("lastState"))
    assert "every process on the node" in namespace.kubectl("logs", "agent", "-c", "sidelock")
    assert "waiting" in namespace.status("agent", "worker")["state"]


def test_host_network_works_on_a_unix_socket_and_opens_no_port(
    namespace, journal, outsider, on_host_network, tmp_path
):
    ports = on_node("netstat -ltn")
    (example,) = load("examples/host-network.yaml")
    example["spec"]["template"]["spec"]["containers"][0]["args"] = journal.script()
    # Two on the node, which a hostPort would prevent.
    pods = [pod_of(example, name) for name in ("agent-0", "agent-1")]

    namespace.apply(*pods)

    journal.await_start()
    outsider.await_tickets("agent", 2)
    journal.assert_no_overlap()
    assert namespace.pod("agent-0")["status"]["podIP"] == NODE_IP
    assert on_node("netstat -ltn") == ports

"""The manifests, against a real API server."""

import os
from pathlib import Path

import pytest
import yaml

from support import DEPLOY, bare_pod, documents, find, load, pod_of, run, until_it_works

LABEL = {"sidelock/sidecar": "true"}
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob")


def test_the_examples_and_their_pods_pass_restricted(kubectl, examples):
    pods = [pod_of(m, m["metadata"]["name"]) for m in examples if m["kind"] in WORKLOADS]
    created = kubectl("create", "--dry-run=server", "-oname", "-f-", manifests=examples + pods)
    assert len(created.split()) == 2 * len(examples)


def test_the_host_network_example_is_valid_and_takes_no_port(kubectl):
    pod = pod_of(*load("examples/host-network.yaml"))
    created = kubectl("create", "-ndefault", "--dry-run=server", "-oyaml", "-f-", manifests=[pod])
    assert "hostNetwork: true" in created and "hostPort" not in created


def test_restricted_is_enforced_on_the_sidecar(kubectl, examples):
    pod = pod_of(find(examples, "Deployment", "worker"))
    del pod["spec"]["initContainers"][0]["securityContext"]
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        kubectl("create", "--dry-run=server", "-f-", manifests=[pod])


def test_the_monitoring_manifests_fit_the_operators_schemas(kubectl):
    for kind in ("podmonitors", "prometheusrules"):
        kubectl("create", "-f", Path(os.environ["CRDS"]) / f"monitoring.coreos.com_{kind}.yaml")
    # Discovery lags behind the condition Established.
    until_it_works(lambda: kubectl("get", "podmonitors,prometheusrules"))
    created = kubectl("create", "--validate=strict", "-oname", "-k", DEPLOY / "monitoring")
    assert len(created.split()) == 4


def test_the_component_the_chart_and_the_policy_add_the_same_sidecar(admit, examples, helm):
    component = admit(pod_of(find(examples, "Deployment", "worker")))["spec"]
    for other in (admit(pod_of(helm())), admit(bare_pod("deployment"))):
        assert other["spec"]["initContainers"] == component["initContainers"]
        assert other["spec"]["volumes"] == component["volumes"]


@pytest.mark.parametrize("builder", [("kustomize", "build"), ("kubectl", "kustomize")])
def test_the_component_changes_labelled_workloads_of_every_kind_and_no_others(tmp_path, builder):
    def workload(kind, name, labels):
        spec = {"template": {"spec": {"initContainers": [{"name": "sidelock-setup"}]}}}
        return {
            "apiVersion": "batch/v1" if "Job" in kind else "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "labels": labels},
            "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
        }

    labelled = [workload(kind, "with", LABEL) for kind in WORKLOADS]
    others = [workload(kind, "without", {"app": "other"}) for kind in WORKLOADS]
    (tmp_path / "workloads.yaml").write_text(yaml.safe_dump_all(labelled + others))
    kustomization = {
        "resources": ["workloads.yaml"],
        "components": [os.path.relpath(DEPLOY / "kustomize", tmp_path)],
        "images": [{"name": "sidelock", "newName": "registry.example/sidelock"}],
        "configMapGenerator": [{"name": "sidelock", "literals": ["SIDELOCK_ENDPOINTS=etcd"]}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))

    config, *built = documents(run(*builder, tmp_path))

    assert len(built) == 2 * len(WORKLOADS)
    assert all(other in built for other in others)
    for kind in WORKLOADS:
        pod = pod_of(find(built, kind, "with"))
        sidecar, own = pod["spec"]["initContainers"]
        assert own == {"name": "sidelock-setup"}
        assert pod["metadata"]["labels"] == LABEL
        assert pod["spec"]["volumes"] == load("kustomize/sidecar.yaml")[0]["spec"]["volumes"]
        assert sidecar["image"].startswith("registry.example/sidelock:")
        assert sidecar["envFrom"] == [{"configMapRef": {"name": config["metadata"]["name"]}}]

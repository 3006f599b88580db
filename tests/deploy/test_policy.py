"""The admission policy, run by a real API server."""

import json
import os

import pytest
import yaml

from support import DEPLOY, bare_pod, find, kustomize, names


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("deployment", ["sidelock"]),
        ("cronjob", ["sidelock"]),
        ("migration", ["sidelock", "migrate"]),
    ],
)
def test_the_sidecar_is_injected_first_and_only_once(admit, example, expected):
    pod = bare_pod(example)
    pod["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    injected = admit(pod)["spec"]
    assert names(injected["initContainers"]) == expected
    assert sorted(names(injected["volumes"])) == ["scratch", "sidelock"]
    assert admit({**pod, "spec": injected})["spec"] == injected


@pytest.mark.parametrize("labels", [{}, {"sidelock/sidecar": "false"}])
def test_a_pod_without_the_label_is_left_alone(admit, labels):
    pod = bare_pod("deployment")
    pod["metadata"]["labels"] = labels
    assert "initContainers" not in admit(pod)["spec"]


@pytest.fixture(scope="module")
def anywhere(admit, cluster):
    """Admits a pod where Pod Security allows all, and warnings are only that."""
    cluster.add_namespace("lax", "privileged")
    return lambda pod: admit(pod, "--namespace=lax", strict=False)["spec"]


def twice(entry):
    return [entry, dict(entry)]


def empty_volumes(*names):
    return [{"name": name, "emptyDir": {}} for name in names]


ODD_PODS = {
    "repeats in a container": (
        {},
        {"env": twice({"name": "A", "value": "1"}), "ports": twice({"containerPort": 80})},
    ),
    "repeats in the pod": (
        {
            "hostAliases": twice({"ip": "192.0.2.9", "hostnames": ["db"]}),
            "imagePullSecrets": twice({"name": "registry"}),
            "initContainers": [{"name": "a", "image": "a", "env": twice({"name": "A"})}],
        },
        {},
    ),
    "the sidecar's names": (
        {"volumes": empty_volumes("sidelock-0", "sidelock", "sidelock-2")},
        {"ports": [{"name": "sidelock-admin", "containerPort": 80}]},
    ),
    "many volumes": ({"volumes": empty_volumes(*(f"v{index}" for index in range(200)))}, {}),
    "a budget below the sidecar's": (
        {"resources": {"limits": {"cpu": "100m", "memory": "128Mi"}}},
        {"resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}},
    ),
}


@pytest.mark.parametrize("oddity", ODD_PODS)
def test_a_valid_pod_gains_the_sidecar_and_its_volume_and_is_otherwise_unchanged(anywhere, oddity):
    pod = bare_pod()
    pod["spec"] |= ODD_PODS[oddity][0]
    pod["spec"]["containers"][0] |= ODD_PODS[oddity][1]
    injected = anywhere(pod)
    pod["metadata"]["labels"] = {}
    plain = anywhere(pod)

    sidecar, volume = injected["initContainers"].pop(0), injected["volumes"].pop()
    assert sidecar["name"] == "sidelock"
    assert names(sidecar["volumeMounts"]) == [volume["name"]]
    assert volume["secret"]["secretName"] == "sidelock"
    assert injected == {"initContainers": [], "volumes": []} | plain


@pytest.mark.parametrize(("pods", "sidecars"), [(0, 65532), (1000, None)])
def test_the_sidecar_inherits_the_pods_user_unless_that_is_root(anywhere, pods, sidecars):
    pod = bare_pod()
    pod["spec"]["securityContext"] = {"runAsUser": pods}
    assert anywhere(pod)["initContainers"][0]["securityContext"].get("runAsUser") == sidecars


def test_a_pod_on_the_nodes_network_is_refused_unless_it_brings_its_own_sidecar(anywhere):
    pod = bare_pod()
    pod["spec"]["hostNetwork"] = True
    with pytest.raises(AssertionError, match="every process on the node could take locks"):
        anywhere(pod)
    pod["spec"]["initContainers"] = [{"name": "sidelock", "image": "mine"}]
    assert anywhere(pod)["initContainers"][0]["image"] == "mine"


def test_the_mirror_of_a_static_pod_is_left_alone(anywhere):
    pod = bare_pod()
    pod["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "hash"}
    pod["spec"]["nodeName"] = "a-1"
    assert "initContainers" not in anywhere(pod)


def test_the_policys_image_can_be_set_as_documented(tmp_path):
    patch = [{"op": "replace", "path": "/spec/variables/0/expression", "value": '"mine:1"'}]
    kustomization = {
        "resources": [os.path.relpath(DEPLOY / "inject/v1", tmp_path)],
        "patches": [{"target": {"kind": "MutatingAdmissionPolicy"}, "patch": json.dumps(patch)}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    policy = find(kustomize(tmp_path), "MutatingAdmissionPolicy", "sidelock")
    assert policy["spec"]["variables"][0] == {"name": "image", "expression": '"mine:1"'}

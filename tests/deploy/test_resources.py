"""The documented ways to size the sidecar."""

import os
import re

import pytest
import yaml

from cluster import core
from support import DEPLOY, ROOT, bare_pod, eventually, find, kustomize, pod_of

SECTION = (ROOT / "docs/deploy.md").read_text().split("### Resources\n")[1].split("\n##")[0]
PATCH, VALUES, ANNOTATIONS = map(
    yaml.safe_load, re.findall(r"```yaml\n(.*?)```", SECTION, re.DOTALL)
)


@pytest.fixture(scope="module")
def under_quota(admit, cluster):
    cluster.add_namespace("metered")
    quota = core("ResourceQuota", "cpu") | {"spec": {"hard": {"limits.cpu": "2"}}}
    cluster.kubectl("create", "--namespace=metered", "-f-", manifests=[quota])
    eventually(lambda: cluster.get("metered", "resourcequota/cpu")["status"].get("used"))

    def create(pod):
        pod["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "1", "memory": "1Gi"}}
        return admit(pod, "--namespace=metered")

    return create


def test_the_quota_refuses_the_default_sidecar(under_quota):
    with pytest.raises(AssertionError, match="must specify limits.cpu for: sidelock"):
        under_quota(bare_pod())


def test_each_way_keeps_a_pod_guaranteed_and_within_the_quota(under_quota, helm, tmp_path):
    base = {"resources": [os.path.relpath(DEPLOY / "examples", tmp_path)]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(base | PATCH))
    annotated = bare_pod()
    annotated["metadata"] |= ANNOTATIONS
    patched = pod_of(find(kustomize(tmp_path), "Deployment", "worker"))

    pods = [under_quota(pod) for pod in (patched, pod_of(helm(**VALUES["sidelock"])), annotated)]

    for pod in pods:
        assert pod["status"]["qosClass"] == "Guaranteed"
        assert pod["spec"]["initContainers"] == pods[0]["spec"]["initContainers"]


def test_an_annotation_raises_the_cpu_request_without_a_limit(admit):
    pod = bare_pod()
    pod["metadata"]["annotations"] = {"sidelock/cpu-request": "500m"}
    resources = admit(pod)["spec"]["initContainers"][0]["resources"]
    assert resources["requests"]["cpu"] == "500m" and "cpu" not in resources["limits"]


def test_an_annotation_that_is_no_quantity_is_refused(admit):
    pod = bare_pod()
    pod["metadata"]["annotations"] = {"sidelock/memory": "256 MB"}
    with pytest.raises(AssertionError, match="sidelock/memory"):
        admit(pod)

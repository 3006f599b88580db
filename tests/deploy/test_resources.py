"""The sidecar's memory limit, and the documented ways to give it a CPU limit."""

import json
import os
import re
from pathlib import Path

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


def test_an_annotation_that_is_no_quantity_is_refused(admit):
    pod = bare_pod()
    pod["metadata"]["annotations"] = {"sidelock/memory": "256 MB"}
    with pytest.raises(AssertionError, match="sidelock/memory"):
        admit(pod)


def fill(pod, calls):
    """Asks for locks with the longest names and notes. Returns how many were granted."""
    requests = pod.directory / "requests"
    bodies = [
        {"name": f"{pod.name}/{index}".ljust(512, "n"), "note": "n" * 1024, "ttl": "5m"}
        for index in range(calls)
    ]
    entries = [f"url=localhost:7420/v1/lock\ndata={json.dumps(json.dumps(b))}\n" for b in bodies]
    requests.write_text("next\n".join(entries))
    answers = pod.run(
        "curl", "--silent", "--parallel", "--parallel-immediate", "--config", requests
    )
    granted = answers.count("fencingToken")
    assert granted + answers.count("MAX_TICKETS") == calls, answers[-1000:]
    return granted


def heap_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+) kB", status)[1]) << 10


def test_a_full_sidecars_tickets_take_under_half_of_its_memory_limit(new_pod):
    pod = new_pod("full")
    pod.spec["containers"] = []
    # An eighth of the default, to be quick.
    pod.spec["initContainers"][0]["resources"]["limits"]["memory"] = "32Mi"
    # An etcd of its own, which the other tests need not share with these keys.
    pod.start(["etcd", f"--data-dir={pod.directory}/etcd", "--unsafe-no-fsync"])
    pod.config = {"sidelock": {"SIDELOCK_ENDPOINTS": "127.0.0.1:2379"}}
    sidecar = pod.boot().containers["sidelock"]
    eventually(lambda: pod.get(7421, "/readyz?etcd")[0] == 200)
    idle = heap_bytes(sidecar)

    assert fill(pod, 2100) == 32 * 64
    assert heap_bytes(sidecar) - idle < 16 << 20


def test_the_configmap_can_still_set_the_most_tickets(new_pod):
    pod = new_pod("few")
    pod.spec["containers"] = []
    pod.config["sidelock"]["SIDELOCK_MAX_TICKETS"] = "3"
    assert fill(pod.boot(), 5) == 3

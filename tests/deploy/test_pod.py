"""The manifests' commands and probes, as real processes. tests/kubelet has the life of a pod."""

import json

import pytest

from support import PATIENCE


def test_probes_pass_at_the_pods_address_where_the_api_is_not_served(sidecar_pod):
    pod = sidecar_pod("probed")
    assert pod.probe(pod.spec["initContainers"][0]["livenessProbe"])
    status, error = pod.get(7420, "/")
    assert status is None and "refused" in error
    pod.run("sidelock", "run", "probed", "true")


def test_probes_pass_while_etcd_is_out_of_reach(new_pod):
    pod = new_pod("alone")
    pod.config = {"sidelock": {"SIDELOCK_ENDPOINTS": "127.0.0.1:2379"}}
    pod.spec["containers"] = []
    pod.boot()
    assert pod.probe(pod.spec["initContainers"][0]["livenessProbe"])
    assert pod.get(7421, "/readyz?etcd")[0] == 503


@pytest.mark.parametrize(
    ("kind", "example", "container", "text"),
    [("Deployment", "web", "migrate", "migrated"), ("CronJob", "report", "report", "with token")],
)
def test_an_examples_command_runs_under_its_lock(new_pod, kind, example, container, text):
    process = new_pod(example, kind, example).boot().containers[container]
    assert process.wait(PATIENCE) == 0 and text in process.output()


def call(pod, route, **request):
    return json.loads(
        pod.run("curl", "-s", f"localhost:7420/v1/{route}", "-d", json.dumps(request))
    )


@pytest.mark.parametrize("first_id", [None, "$(POD_NAMESPACE)/$(POD_NAME)"], ids=["now", "0.1.0"])
def test_a_pod_and_its_namesake_cannot_take_over_each_others_holds(new_pod, first_id, request):
    first, second = new_pod("web-0"), new_pod("web-0")
    if first_id:
        first.spec["initContainers"][0]["env"][-1] = {"name": "SIDELOCK_ID", "value": first_id}
    for pod in (first, second):
        pod.spec["containers"] = []
        pod.boot()
    name = request.node.name
    handle = call(first, "lock", name=name, ttl="30s")["grant"]["handle"]

    assert "shop/web-0" in call(second, "keepalive", handle=handle)["message"]
    assert call(second, "lock", name=name, wait="0s")["reason"] == "LOCK_BUSY"
    assert call(first, "unlock", handle=handle) == {"wasHeld": True}
    assert "grant" in call(second, "lock", name=name, wait="10s")


def test_a_pod_with_the_longest_names_takes_a_lock(new_pod):
    pod = new_pod("n" * 253)
    pod.metadata["namespace"] = "n" * 63
    pod.spec["containers"] = []
    pod.boot().run("sidelock", "run", "long", "true")

"""The rendered examples as real processes, on the example etcd."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import PATIENCE, eventually


def tickets(etcd, name):
    keys = etcd.etcdctl("get", "--prefix", "--keys-only", f"sidelock/{name}/")
    return len(keys.split())


def locked(name, script, *flags):
    return ["sidelock", "run", *flags, name, "--", "sh", "-c", script]


def token(process):
    return int(eventually(lambda: re.search(r"token (\d+)\n", process.output()))[1])


def test_probes_pass_at_the_pods_address_where_the_api_is_not_served(sidecar_pod):
    pod = sidecar_pod("probed")
    assert pod.probe(pod.spec["initContainers"][0]["livenessProbe"])
    status, error = pod.get(7420, "/")
    assert status is None and "refused" in error
    pod.run(*locked("probed", "true"))


def test_probes_pass_while_etcd_is_out_of_reach(new_pod):
    pod = new_pod("alone")
    pod.config = {"sidelock": {"SIDELOCK_ENDPOINTS": "127.0.0.1:2379"}}
    pod.spec["containers"] = []
    pod.boot()
    assert pod.probe(pod.spec["initContainers"][0]["livenessProbe"])
    assert pod.get(7421, "/readyz?etcd")[0] == 503


def test_the_api_listens_by_the_time_the_startup_probe_passes(sidecar_pod):
    sidecar_pod("ordered").run("bash", "-c", ": < /dev/tcp/127.0.0.1/7420")


def test_an_app_that_calls_before_the_sidecar_listens_gets_its_lock(new_pod):
    pod = new_pod("early")
    app = pod.start_container(pod.spec["containers"][0])
    refusals = ("awk", "/^Tcp: [0-9]/ { print $8 }", "/proc/net/snmp")
    eventually(lambda: int(pod.run(*refusals)))
    pod.start_container(pod.spec["initContainers"][0])
    assert token(app) > 0
    app.terminate()
    app.wait(PATIENCE)


def test_replicas_that_start_together_migrate_one_at_a_time(new_pod, tmp_path):
    pods = [new_pod(f"web-{index}", example="web") for index in range(3)]
    for pod in pods:
        pod.spec["initContainers"][1]["args"][-1] = "exec >> {}; {}".format(
            tmp_path / "log", pod.spec["initContainers"][1]["args"][-1]
        )
    with ThreadPoolExecutor() as pool:
        for pod in pool.map(lambda pod: pod.boot(), pods):
            pod.containers["web"].says("serving")
    assert (tmp_path / "log").read_text().split() == ["migrating", "migrated"] * 3


def test_a_deleted_worker_hands_over_to_the_other_replica(new_pod, etcd):
    first = new_pod("worker-0").boot()
    first_token = token(first.containers["worker"])
    second = new_pod("worker-1").boot()
    # The id starts with the pod's namespace and name.
    second.containers["worker"].says("shop/worker-0")
    assert "working" not in second.containers["worker"].output()

    for pod in (first, second):
        assert token(pod.containers["worker"]) >= first_token + (pod is second)
        pod.containers["worker"].terminate()
        pod.containers["worker"].wait(PATIENCE)
        assert pod.stop_sidecar() == 0
    assert tickets(etcd, "worker") == 0


def test_an_app_works_on_under_its_lock_when_both_get_sigterm(sidecar_pod, etcd, tmp_path):
    log = tmp_path / "log"
    pod, other = sidecar_pod("ending"), sidecar_pod("rival")
    script = f"trap 'sleep 5; echo finished >> {log}; exit 0' TERM; echo working; sleep 600 & wait"
    # Five seconds outlast this ttl, so only renewals keep the rival out.
    app = pod.start(locked("drain", script, "--ttl=4s"))
    app.says("working")
    rival = other.start(locked("drain", f"echo rival >> {log}"))
    eventually(lambda: tickets(etcd, "drain") == 2)
    assert "shop/ending" in other.run("sidelock", "inspect", "drain")

    app.terminate()
    pod.containers["sidelock"].terminate()

    assert app.wait(PATIENCE) == 0
    # Unlocked, and not merely left to run out.
    assert "shop/ending" not in other.run("sidelock", "inspect", "drain")
    assert rival.wait(PATIENCE) == 0
    assert pod.containers["sidelock"].wait(PATIENCE) == 0
    assert log.read_text().split() == ["finished", "rival"]


def test_a_job_completes_and_leaves_its_lock_free(new_pod, etcd):
    pod = new_pod("report", "CronJob", "report")
    # A sidecar that sat out its drain would fail this test, not merely slow it.
    pod.spec["initContainers"][0]["args"].append("--drain-timeout=1h")
    app = pod.boot().containers["report"]
    assert app.wait(PATIENCE) == 0
    assert token(app) > 0
    assert pod.stop_sidecar() == 0
    assert tickets(etcd, "report") == 0


def test_a_hold_survives_a_restart_of_the_sidecars_container(sidecar_pod, etcd, tmp_path):
    pod = sidecar_pod("restarted")
    done = tmp_path / "done"
    app = pod.start(locked("restart", f"echo working; until [ -e {done} ]; do sleep 0.1; done"))
    app.says("working")

    pod.containers["sidelock"].send_signal(signal.SIGKILL)
    pod.containers["sidelock"].wait()
    pod.boot()

    eventually(lambda: "sidelock_adoptions_total 1" in pod.get(7421, "/metrics")[1])
    done.touch()
    assert app.wait(PATIENCE) == 0
    # The hold is re-entrant, so once adopted it stays for its ttl.
    eventually(lambda: tickets(etcd, "restart") == 0)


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
    pod.boot().run(*locked("long", "true"))

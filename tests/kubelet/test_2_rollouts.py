"""Pods that start, are replaced and end, in the order that the kubelet really keeps."""

import json
from datetime import datetime

from apps import worker
from machine import on_node
from support import PATIENCE, bare_pod, eventually, find, kustomize

# Far beyond any wait here, so a successor shows that the lock was unlocked.
NEVER_RUNS_OUT = "--ttl=10h"


def test_a_rolling_update_has_one_worker_at_a_time(namespace, journal, outsider):
    namespace.apply(worker(journal, NEVER_RUNS_OUT, replicas=2))
    journal.await_start()
    outsider.await_tickets("worker", 2)
    old = set(namespace.pods())

    namespace.kubectl("rollout", "restart", "deployment/worker")

    namespace.kubectl("rollout", "status", "deployment/worker", f"--timeout={PATIENCE}s")
    eventually(lambda: not old & set(namespace.pods()))
    eventually(lambda: journal.starts()[-1].pod not in old)
    journal.assert_no_overlap()
    outsider.await_tickets("worker", 2)


def test_a_deleted_holder_cleans_up_under_its_lock(namespace, journal, outsider):
    namespace.apply(worker(journal, NEVER_RUNS_OUT))
    first = journal.await_start()
    # Its replacement comes at once, and has to wait.
    namespace.kubectl("delete", "pod", first.pod, f"--timeout={PATIENCE}s")

    assert journal.await_start(2).pod != first.pod
    journal.assert_no_overlap()


def test_a_holder_deleted_by_force_is_gone_before_its_successor_starts(namespace, journal):
    namespace.apply(worker(journal, "--ttl=30s"))
    first = journal.await_start()
    its_processes = f"grep -l TOKEN={first.token} /proc/[0-9]*/environ 2>/dev/null || true"
    assert on_node(its_processes)

    namespace.kubectl("delete", "pod", first.pod, "--force", strict=False)

    assert journal.await_start(2).token > first.token
    assert not on_node(its_processes)


def test_replicas_that_start_together_migrate_one_at_a_time(namespace, outsider):
    gate = outsider.call("lock", name="migrations/web", ttl="3600s")["grant"]["handle"]
    namespace.apply(find(kustomize("examples"), "Deployment", "web"))
    outsider.await_tickets("migrations/web", 4)

    outsider.call("unlock", handle=gate)

    namespace.kubectl("rollout", "status", "deployment/web", f"--timeout={PATIENCE}s")
    logs = namespace.kubectl("logs", "-l", "app=web", "-c", "migrate", "--timestamps", "--tail=-1")
    lines = sorted(line.split(" ", 1) for line in logs.splitlines())
    assert [text for _, text in lines if text.startswith("migrat")] == ["migrating", "migrated"] * 3


def test_a_job_completes_and_leaves_its_lock_free(namespace, outsider):
    namespace.apply(find(kustomize("examples"), "CronJob", "report"))

    namespace.kubectl("create", "job", "once", "--from=cronjob/report")

    namespace.wait("job/once", "condition=Complete")
    (pod,) = namespace.pods()
    assert "reporting with token" in namespace.kubectl("logs", pod, "-c", "report")
    assert namespace.status(pod)["state"]["terminated"]["exitCode"] == 0
    assert outsider.tickets("report") == []


def test_a_job_that_exits_with_a_hold_open_ends_promptly(namespace, outsider):
    pod = bare_pod("cronjob")
    request = json.dumps({"name": "forgotten", "ttl": "3600s"})
    forget = ["wget", "-qO/dev/null", f"--post-data={request}", "http://127.0.0.1:7420/v1/lock"]
    pod["spec"]["containers"][0] |= {"command": forget, "args": []}

    namespace.apply(pod)

    namespace.wait("pod/pod", "jsonpath={.status.phase}=Succeeded")
    assert namespace.status("pod")["state"]["terminated"]["exitCode"] == 0
    lines = map(json.loads, namespace.kubectl("logs", "pod", "-c", "sidelock").splitlines())
    times = {line.get("message", "").split(";")[0]: line["timestamp"] for line in lines}
    draining, stopped = (datetime.fromisoformat(times[it]) for it in ("draining", "stopped"))
    # The drain outside Kubernetes takes 25 s.
    assert (stopped - draining).total_seconds() < 15
    assert len(outsider.tickets("forgotten")) == 1

"""A holder whose sidecar is killed, short of memory or short of CPU."""

import json
import signal
import time

from apps import worker
from machine import on_node
from support import PATIENCE, eventually, fetch, pod_of, run

SPIN = "for _ in 1 2 3 4; do (while :; do :; done) & done; wait"


def await_adoption(namespace, pod):
    metrics = f"http://{namespace.pod(pod)['status']['podIP']}:7421/metrics"
    eventually(lambda: "sidelock_adoptions_total 1" in fetch(metrics)[1])


def test_the_example_holds_through_three_kills_of_its_sidecar(namespace, journal, outsider):
    namespace.apply(worker(journal))
    start = journal.await_start()

    # The kubelet waits 0, 10 and 20 s before it starts the container again.
    for kills in (1, 2, 3):
        on_node(f"kill -KILL {namespace.pid(start.pod)}")
        namespace.await_restart(start.pod, kills)
        await_adoption(namespace, start.pod)

    assert journal.entries == [start]
    assert [int(it["fencingToken"]) for it in outsider.tickets("worker")] == [start.token]


def test_the_example_recovers_from_an_outage_beyond_its_ttl(namespace, journal, outsider, etcd):
    namespace.apply(worker(journal, replicas=2))
    holder = journal.await_start().pod
    outsider.await_tickets("worker", 2)
    (standby,) = set(namespace.pods()) - {holder}

    etcd.send_signal(signal.SIGSTOP)
    try:
        stopped = namespace.await_restart(holder, 1, "worker")
        # By default, a run gives up on an outage after 30 s.
        time.sleep(15)
    finally:
        etcd.send_signal(signal.SIGCONT)

    journal.await_start(2)
    journal.assert_no_overlap()
    assert stopped["lastState"]["terminated"]["exitCode"] == 76
    assert namespace.status(standby, "worker")["restartCount"] == 0
    assert [namespace.status(pod)["restartCount"] for pod in (holder, standby)] == [0, 0]


def test_at_its_memory_limit_it_refuses_calls_and_keeps_holds(namespace, journal, tmp_path):
    # So that the load can come from outside the guest.
    namespace.configure(SIDELOCK_LISTEN=":7420", SIDELOCK_ALLOW_REMOTE="true")
    pod = pod_of(worker(journal, "--ttl=5m"), "full")
    # The least that it accepts, to be quick.
    pod["metadata"]["annotations"] = {"sidelock/memory": "16Mi"}
    namespace.apply(pod)
    start = journal.await_start()
    address = eventually(lambda: namespace.pod("full")["status"].get("podIP"))
    cgroup = namespace.cgroup("full")

    answers = ask_for_locks(address, 1030, tmp_path)

    assert (answers.count("fencingToken"), answers.count("MAX_TICKETS")) == (1023, 7)
    limit, peak = map(int, on_node(f"cat {cgroup}/memory.max {cgroup}/memory.peak").split())
    print(f"it took at most {peak >> 10} KiB")
    assert limit == 16 << 20 and namespace.status("full")["restartCount"] == 0

    on_node(f"echo 1M > {cgroup}/memory.max")

    killed = namespace.await_restart("full", 1)["lastState"]["terminated"]
    assert killed["reason"] == "OOMKilled"
    await_adoption(namespace, "full")
    assert journal.entries == [start]


def ask_for_locks(address, count, directory):
    """With the longest names and notes. Returns the answers."""
    bodies = (
        json.dumps({"name": f"{index}/".ljust(512, "n"), "note": "n" * 1024, "ttl": "3600s"})
        for index in range(count)
    )
    entries = [f"url={address}:7420/v1/lock\ndata={json.dumps(body)}\n" for body in bodies]
    (directory / "requests").write_text("next\n".join(entries))
    at_once = ["--parallel", "--parallel-immediate", "--parallel-max", "16"]
    return run(
        "curl",
        "--no-progress-meter",
        *at_once,
        "--config",
        directory / "requests",
        timeout=PATIENCE,
    )


def test_the_default_ttl_is_renewed_on_a_node_whose_cpu_is_full(namespace, journal):
    # With the sidecar, these two request all of the node's one CPU, and would use more.
    holder, hog = pod_of(worker(journal, "--ttl=10s"), "holder"), pod_of(worker(journal), "hog")
    holder["spec"]["containers"][0] |= {"args": journal.script(f"({SPIN})"), "resources": cpu(400)}
    hog["metadata"]["labels"] = {}
    hog["spec"]["containers"][0] |= {"command": ["sh", "-c"], "args": [SPIN], "resources": cpu(500)}
    namespace.apply(holder)
    start = journal.await_start()
    namespace.apply(hog)
    namespace.wait("pod/hog", "condition=Ready")

    idle = idle_seconds()
    time.sleep(30)

    assert idle_seconds() - idle < 1
    assert journal.entries == [start]
    assert namespace.status("holder")["restartCount"] == 0
    # 1 is the least, which a container without a request gets too.
    assert int(on_node(f"cat {namespace.cgroup('holder')}/cpu.weight")) > 1


def cpu(thousandths):
    return {"requests": {"cpu": f"{thousandths}m"}}


def idle_seconds():
    return float(on_node("cat /proc/uptime").split()[1])

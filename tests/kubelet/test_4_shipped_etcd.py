"""deploy/etcd under a worker, by the commands of its page. Each scenario leaves it healthy."""

import os
import secrets
from contextlib import ExitStack, closing

import pytest
import yaml

from apps import PATIENT, Journal, Namespace, worker
from cluster import core
from machine import on_node
from production import HOME, MEMBERS, commands
from support import DEPLOY, PATIENCE, ROOT, eventually, run, until_it_works

# The members share the one node, and emulated ones need longer timers to elect a leader.
ON_ONE_SLOW_NODE = """
- {op: remove, path: /spec/template/spec/affinity}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --heartbeat-interval=500}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --election-timeout=5000}
"""


def follow(script):
    said = run("bash", "-ec", f"exec 2>&1\n{script}", cwd=ROOT, timeout=3 * PATIENCE)
    print(said)
    return said


def add_volumes(cluster, count):
    """Local ones, because the kubelet applies fsGroup to no hostPath."""
    any_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    for name in (f"disk-{secrets.token_hex(3)}" for _ in range(count)):
        on_node(f"mkdir -p /disks/{name}")
        spec = {
            "capacity": {"storage": "8Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": f"/disks/{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
        }
        cluster.kubectl(
            "create", "-f-", manifests=[core("PersistentVolume", name) | {"spec": spec}]
        )


@pytest.fixture(scope="module")
def members(cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("one-node")
    kustomization = {
        "resources": [os.path.relpath(DEPLOY / "etcd", directory)],
        "patches": [{"target": {"kind": "StatefulSet"}, "patch": ON_ONE_SLOW_NODE}],
    }
    (directory / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    add_volumes(cluster, 7)
    # An earlier run on this guest may have left them.
    cluster.kubectl("delete", "namespace", HOME, "shop", "--ignore-not-found")
    with closing(Namespace(cluster, HOME)) as members:
        follow(commands("1. Start etcd")[0].replace("-k deploy/etcd", f"-k {directory}"))
        yield members


@pytest.fixture(scope="module")
def connected(cluster, members):
    with ExitStack() as stack:
        journal = stack.enter_context(Journal())
        stack.callback(journal.shutdown)
        shop = stack.enter_context(closing(Namespace(cluster, "shop")))
        follow(commands("2. Connect a namespace")[0])
        shop.configure(**PATIENT)
        shop.apply(worker(journal, "--ttl=2m", "--connect-timeout=24h"))
        journal.await_start()
        yield shop, journal


@pytest.fixture
def shop(connected):
    return connected[0]


@pytest.fixture
def journal(connected):
    return connected[1]


def erase(members, *names):
    """Empties those members' volumes, ends their processes, and waits until they have run again."""
    claims = [members.cluster.get(HOME, f"pvc/data-{name}") for name in names]
    folders = " ".join(f"/disks/{claim['spec']['volumeName']}/*" for claim in claims)
    pids = " ".join(str(members.pid(name, "etcd")) for name in names)
    on_node(f"kill -STOP {pids} && rm -r {folders} && kill -KILL {pids}")
    for name in names:
        await_refusal(members, name)


def await_refusal(members, name):
    def has_refused():
        status = members.status(name, "etcd")
        ended = status["state"].get("terminated") or status["lastState"].get("terminated", {})
        return not status["ready"] and ended.get("exitCode") == 1

    eventually(has_refused)
    eventually(lambda: "couldn't find local name" in members.kubectl("logs", name))


def assert_still_held(shop, journal, entries):
    check = ["sidelock", "check", "worker", str(entries[-1].token)]
    until_it_works(lambda: shop.kubectl("exec", entries[-1].pod, "-c", "sidelock", "--", *check))
    assert journal.entries == entries


def test_set_up_ends_in_a_first_lock(shop, journal):
    # `doctor` has limits of its own, which emulated members miss at times.
    said = until_it_works(lambda: follow(commands("3. Take a lock")[1]))

    assert f"shop/{journal.starts()[-1].pod}/" in said


def test_a_lock_is_held_through_an_update_of_the_members(members, shop, journal):
    def uids():
        return {members.pod(name)["metadata"]["uid"] for name in MEMBERS}

    entries, old = list(journal.entries), uids()
    members.kubectl("rollout", "restart", "statefulset/etcd")

    follow(*commands("Update the members"))

    assert not old & uids()
    assert_still_held(shop, journal, entries)


def test_a_member_that_lost_its_volume_stays_down_until_it_is_replaced(members, shop, journal):
    entries = list(journal.entries)

    erase(members, "etcd-2")
    follow(*commands("Replace a member"))

    local_read = ["etcdctl", "get", "--consistency=s", "--prefix", "sidelock/worker/"]
    assert entries[-1].pod in members.kubectl("exec", "etcd-2", "--", *local_read)
    assert_still_held(shop, journal, entries)


def test_after_losing_every_volume_work_goes_on_with_higher_tokens(members, shop, journal):
    starts = len(journal.starts())

    erase(members, *MEMBERS)
    follow(*commands("Recover from a disaster"))

    journal.await_start(starts + 1)
    journal.assert_no_overlap()
    assert [shop.status(pod)["restartCount"] for pod in shop.pods()] == [0]

"""deploy/etcd and its page. The other pod tests run on this etcd too, as its least role."""

import json
from contextlib import closing

import pytest

from kubelet import NAMESPACE, Pod
from production import HOME, MEMBERS, commands
from support import PATIENCE, eventually, find, names, pod_of, run, until_it_works

ADMIN = "deploy/etcd/admin"


def as_user(pod, folder, *arguments):
    """Runs etcdctl in a pod with the certificate in that folder, and returns what it says."""
    flags = [f"--cacert={folder}/ca.crt", f"--cert={folder}/tls.crt", f"--key={folder}/tls.key"]
    endpoint = f"--endpoints=https://etcd-0.etcd.{HOME}.svc:2379"
    process = pod.start(["etcdctl", endpoint, *flags, *arguments])
    process.wait(PATIENCE)
    return process.output()


def answers(pod, port, folder, with_certificate=True):
    """Whether a member serves that port to the pod, which has its certificates in the folder."""
    flags = ["--fail", "--http1.1", "--cacert", folder / "ca.crt"]
    if with_certificate:
        flags += ["--cert", folder / "tls.crt", "--key", folder / "tls.key"]
    url = f"https://etcd-0.etcd.{HOME}.svc:{port}/version"
    return pod.start(["curl", *flags, url]).wait(PATIENCE) == 0


def test_the_page_ends_in_a_first_lock(network, cluster, etcd, sources):
    apply, use = commands("3. Take a lock")
    etcd.follow(apply)
    manifest = pod_of(cluster.get(NAMESPACE, "deployment/worker"), "first")
    with closing(Pod(network, manifest, sources)) as pod:
        worker = pod.boot().containers["worker"]
        worker.says("working with token")
        etcd.allow_exec("worker", pod)
        assert "shop/first" in etcd.follow(use)
        worker.terminate()
        worker.wait(PATIENCE)


def test_an_app_may_use_its_prefix_and_nothing_else(new_pod):
    pod = new_pod("curious")
    secret = pod.volumes["sidelock"]
    assert as_user(pod, secret, "del", "sidelock/absent") == "0\n"
    for forbidden in (["put", "sidelock", "x"], ["get", "other/x"], ["user", "list"]):
        assert "permission denied" in as_user(pod, secret, *forbidden)


def test_clients_need_a_certificate_and_peers_a_members(new_pod, etcd):
    app, peer = new_pod("stranger"), etcd.members["etcd-1"]
    assert answers(app, 2379, app.volumes["sidelock"])
    assert not answers(app, 2379, app.volumes["sidelock"], with_certificate=False)
    assert answers(peer, 2380, peer.volumes["member"])
    assert not answers(peer, 2380, app.volumes["sidelock"])


def test_every_member_compacts(etcd):
    for member in etcd.members.values():
        assert '"auto-compaction-retention":"5m0s"' in member.containers["etcd"].output()


def test_members_get_a_volume_a_node_and_a_zone_each(cluster, etcd):
    claims = cluster.get(HOME, "persistentvolumeclaims")["items"]
    assert [claim["status"]["phase"] for claim in claims] == ["Bound"] * len(MEMBERS)
    zones = {member.spec["nodeName"].split("-")[0] for member in etcd.members.values()}
    assert len(zones) == len(MEMBERS)


def test_the_network_policy_names_the_labels_and_ports_that_are_in_use(cluster, etcd, examples):
    """Nothing here enforces a NetworkPolicy, so this reads it."""
    policy = cluster.get(HOME, "networkpolicy/etcd")["spec"]
    member = etcd.members["etcd-0"].metadata["labels"]
    app = pod_of(find(examples, "Deployment", "worker"))["metadata"]["labels"]

    def selects(selector, labels):
        return selector.get("matchLabels", {}).items() <= labels.items()

    def open_ports(namespace, pod):
        labels = cluster.get(HOME, "namespace", namespace)["metadata"]["labels"]
        own = {"matchLabels": {"kubernetes.io/metadata.name": HOME}}
        return {
            port["port"]
            for rule in policy["ingress"]
            for peer in rule["from"]
            if selects(peer.get("namespaceSelector", own), labels)
            and selects(peer.get("podSelector", {}), pod)
            for port in rule["ports"]
        }

    assert selects(policy["podSelector"], member)
    assert open_ports(HOME, member) == {2379, 2380}
    assert open_ports(NAMESPACE, app) == {2379}
    assert open_ports(NAMESPACE, {}) == open_ports("trial", app) == set()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sidelock shop other/", "another etcd or prefix"),
        ("sidelock trial a", "slash"),
        ("sidelock absent", "not found"),
        ("shop sidelock", "setup shop"),
    ],
)
def test_connect_refuses_a_slip_and_changes_nothing(etcd, arguments, cause):
    def grants():
        return etcd.etcdctl("user", "list"), etcd.etcdctl("role", "get", "app-shop")

    before = grants()
    assert cause in etcd.follow(f"{ADMIN} connect {arguments}", status=1)
    assert grants() == before


def test_renewal_needs_no_restart_and_keeps_other_settings(cluster, etcd, sources, sidecar_pod):
    pod = sidecar_pod("renewed")
    patch = json.dumps({"data": {"SIDELOCK_LOG_FORMAT": "json"}})
    cluster.kubectl("patch", "-n", NAMESPACE, "configmap/sidelock", "-p", patch)

    etcd.follow(*commands("Renew the certificates"))

    renewed = etcd.sources(NAMESPACE)
    assert find(renewed, "ConfigMap", "sidelock")["data"] == {
        **find(sources, "ConfigMap", "sidelock")["data"],
        "SIDELOCK_LOG_FORMAT": "json",
    }
    old, new = (find(s, "Secret", "sidelock")["data"] for s in (sources, renewed))
    assert old["ca.crt"] == new["ca.crt"] and old["tls.crt"] != new["tls.crt"]
    pod.mount_secrets(renewed)
    member = etcd.members["etcd-0"]
    before = (member.volumes["member"] / "tls.crt").read_text()
    member.mount_secrets(etcd.sources(HOME))
    after = (member.volumes["member"] / "tls.crt").read_text()
    assert after != before
    assert after.strip() in served_certificate(pod)
    assert as_user(pod, pod.volumes["sidelock"], "del", "sidelock/absent") == "0\n"
    pod.run("sidelock", "run", "renewed", "--", "true")


def served_certificate(pod):
    secret = pod.volumes["sidelock"]
    client = ["-cert", secret / "tls.crt", "-key", secret / "tls.key"]
    address = f"etcd-0.etcd.{HOME}.svc:2379"
    return run(*pod.enter, "openssl", "s_client", "-connect", address, *client, input="")


def test_a_member_that_lost_its_volume_is_replaced_under_a_hold(cluster, etcd, sidecar_pod):
    holder = sidecar_pod("steady").start(
        ["sidelock", "run", "--ttl=30s", "steady", "--", "sh", "-c", "echo in; sleep 600"]
    )
    holder.says("in\n")

    def evict(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        url = f"/api/v1/namespaces/{HOME}/pods/{name}/eviction?dryRun=All"
        run("kubectl", "create", f"--raw={url}", "-f-", input=json.dumps(eviction))

    until_it_works(lambda: evict("etcd-1"))
    lost = etcd.members["etcd-2"]
    lost.containers["etcd"].terminate()
    lost.containers["etcd"].wait(PATIENCE)
    cluster.report(HOME, "etcd-2", ready=False)
    eventually(lambda: not cluster.get(HOME, "pdb/etcd")["status"]["disruptionsAllowed"])
    with pytest.raises(AssertionError, match="disruption budget"):
        evict("etcd-1")

    shell = etcd.type(*commands("Replace a member"))
    shell.says('pod "etcd-2" deleted')
    # As the kubelet does once the containers have stopped.
    cluster.kubectl("delete", "-n", HOME, "pod/etcd-2", "--force", strict=False)
    etcd.start("etcd-2")

    assert shell.wait(PATIENCE) == 0, shell.output()
    members = json.loads(etcd.etcdctl("member", "list", "-wjson"))["members"]
    assert sorted(names(members)) == MEMBERS
    local_read = ["etcdctl", "get", "--consistency=s", "--prefix", "sidelock/steady/"]
    assert "shop/steady" in run(*etcd.members["etcd-2"].exec_prefix(), *local_read)
    assert holder.poll() is None

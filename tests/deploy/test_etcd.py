"""deploy/etcd and its page. The other pod tests run on this etcd too, as its least role."""

import json
import os
import re
import shlex
import shutil
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import pytest

from kubelet import NAMESPACE, Pod
from production import HOME, MEMBERS, commands
from support import PATIENCE, eventually, find, kustomize, pod_of, run, until_it_works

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


def test_the_manifests_apply_over_a_statefulset_that_had_rolling_updates(cluster):
    new = find(kustomize("etcd"), "StatefulSet", "etcd")
    new["spec"]["replicas"] = 0
    old = new | {"spec": {k: v for k, v in new["spec"].items() if k != "updateStrategy"}}
    cluster.add_namespace("upgraded")
    cluster.kubectl("apply", "-n", "upgraded", "-f-", manifests=[old])
    cluster.kubectl("apply", "-n", "upgraded", "-f-", manifests=[new])
    strategy = cluster.get("upgraded", "statefulset/etcd")["spec"]["updateStrategy"]
    assert strategy == {"type": "OnDelete"}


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
        ("connect sidelock shop other/", "another etcd or prefix"),
        ("connect sidelock trial a", "slash"),
        ("connect sidelock absent", "not found"),
        ("connect shop sidelock", "setup shop"),
        ("connect sidelock trial", "--share shop"),
        ("connect sidelock trial sidelock/", "--share shop"),
        ("connect sidelock trial sidelock/trial/", "overlaps sidelock/"),
        ("connect sidelock trial --share default", "default is not connected"),
        ("disconnect sidelock trial", "trial is not connected"),
        ("replace sidelock etcd-3", "the members are"),
        ("recover sidelock", "has its quorum"),
        ("recover sidelock 5", "at least 6"),
        ("recover trial", "no etcd"),
    ],
)
def test_admin_refuses_a_slip_and_changes_nothing(etcd, arguments, cause):
    def grants():
        return etcd.etcdctl("user", "list"), etcd.etcdctl("role", "get", "app-shop")

    before = grants()
    assert cause in etcd.follow(f"{ADMIN} {arguments}", status=1)
    assert grants() == before


@pytest.mark.parametrize("prefix", ["/", "$(TEAM)/", "__TEAM__/", "a//", "a b/", "a/None/", "a-/"])
def test_connect_writes_no_prefix_that_serve_refuses(etcd, prefix):
    prefix = shlex.quote(prefix)
    assert "CONFIRM_PREFIX" in etcd.follow(f"! sidelock serve --dev --prefix {prefix}")
    assert "like a slip" in etcd.follow(f"{ADMIN} connect sidelock trial {prefix}", status=1)


def test_namespaces_are_kept_apart_share_by_name_and_are_shut_out(network, cluster, etcd, examples):
    def pod_in(namespace):
        manifest = pod_of(find(examples, "Deployment", "worker"), namespace)
        return etcd.enter_context(closing(Pod(network, manifest, etcd.sources(namespace))))

    def may_use(pod, prefix):
        said = as_user(pod, pod.volumes["sidelock"], "del", f"{prefix}absent")
        assert said == "0\n" or "permission denied" in said, said
        return said == "0\n"

    for namespace in ("bank", "shop-jobs"):
        cluster.add_namespace(namespace)
    # What an earlier connection has left.
    etcd.etcdctl("role", "add", "app-bank")
    etcd.etcdctl("role", "grant-permission", "--prefix", "app-bank", "readwrite", "sidelock/")
    first, others, disconnect = commands("2. Connect a namespace")
    cluster.kubectl("label", "namespace", NAMESPACE, "sidelock/etcd-")
    assert "not on record: shop" in etcd.follow(others, status=1)
    etcd.follow(first.splitlines()[-1])

    etcd.follow(others)

    bank, jobs = pod_in("bank"), pod_in("shop-jobs")
    assert may_use(bank, "bank/") and not may_use(bank, "sidelock/")
    assert may_use(jobs, "sidelock/") and not may_use(jobs, "bank/")
    assert jobs.config["sidelock"]["SIDELOCK_PREFIX"] == "sidelock/"

    # A namespace's users may edit its ConfigMap, which must gain them nothing.
    patch = json.dumps({"data": {"SIDELOCK_PREFIX": "sidelock/"}})
    cluster.kubectl("patch", "-n", "bank", "configmap/sidelock", "-p", patch)
    etcd.follow(f"{ADMIN} connect sidelock bank", status=1)
    assert not may_use(bank, "sidelock/")

    etcd.follow(f"{disconnect}{ADMIN} disconnect sidelock shop-jobs")

    assert not may_use(bank, "bank/") and not may_use(jobs, "sidelock/")
    assert etcd.etcdctl("role", "list").split() == ["app-shop", "root"]
    assert not any(cluster.get("bank", kind, "sidelock") for kind in ("configmap", "secret"))
    assert "sidelock/" not in json.dumps(cluster.get(HOME, "namespace/bank")["metadata"])


def test_renewal_needs_no_restart_and_keeps_other_settings(cluster, etcd, sources, sidecar_pod):
    pod = sidecar_pod("renewed")
    patch = json.dumps({"data": {"SIDELOCK_LOG_FORMAT": "json"}})
    cluster.kubectl("patch", "-n", NAMESPACE, "configmap/sidelock", "-p", patch)

    etcd.follow(commands("Renew the certificates")[0])

    renewed = etcd.sources(NAMESPACE)
    assert find(renewed, "ConfigMap", "sidelock")["data"] == {
        **find(sources, "ConfigMap", "sidelock")["data"],
        "SIDELOCK_LOG_FORMAT": "json",
    }
    old, new = (find(s, "Secret", "sidelock")["data"] for s in (sources, renewed))
    assert old["ca.crt"] != new["ca.crt"] and old["tls.crt"] != new["tls.crt"]
    member = etcd.members["etcd-0"]
    before = (member.volumes["member"] / "tls.crt").read_text()
    member.mount_secrets(etcd.sources(HOME))
    after = (member.volumes["member"] / "tls.crt").read_text()
    assert after != before
    assert after.strip() in served_certificate(pod)
    # Files reach the pods at different times, so old and new ones must go together.
    for files in (sources, renewed):
        pod.mount_secrets(files)
        assert as_user(pod, pod.volumes["sidelock"], "del", "sidelock/absent") == "0\n"
    pod.run("sidelock", "run", "renewed", "--", "true")


def served_certificate(pod):
    secret = pod.volumes["sidelock"]
    client = ["-cert", secret / "tls.crt", "-key", secret / "tls.key"]
    address = f"etcd-0.etcd.{HOME}.svc:2379"
    return run(*pod.enter, "openssl", "s_client", "-connect", address, *client, input="")


def test_cert_manager_gets_certificates_that_no_namespace_can_bend(cluster, etcd):
    """cert-manager itself does not run here: this checks its objects and the policy on them."""
    (automate,) = commands("Renew the certificates")[1:]
    assert "install cert-manager" in etcd.follow(automate, status=1)
    for schema in Path(os.environ["CERT_MANAGER_CRDS"]).glob("cert-manager.io_*.yaml"):
        cluster.kubectl("create", "-f", schema, strict=False)
    cluster.add_namespace("cert-manager")
    kinds = "certificates,certificaterequests,issuers,clusterissuers"
    until_it_works(lambda: cluster.kubectl("get", kinds))

    def refusal(kind, spec, *flags, dry_run="server"):
        manifest = {"apiVersion": "cert-manager.io/v1", "kind": kind, "spec": spec}
        manifest["metadata"] = {"name": "another", "namespace": NAMESPACE}
        try:
            cluster.kubectl("create", f"--dry-run={dry_run}", "-f-", *flags, manifests=[manifest])
        except AssertionError as failure:
            return str(failure)
        return ""

    early = {"secretName": "a", "issuerRef": {"name": "sidelock-etcd-sidelock"}}
    assert not refusal("Certificate", early, dry_run="none")
    assert "Certificate shop/another" in etcd.follow(automate, status=1)
    assert not cluster.get("cert-manager", "secret/sidelock-etcd-sidelock")
    cluster.kubectl("delete", "-n", NAMESPACE, "certificate/another")

    etcd.follow(automate)

    for namespace, name in ((HOME, "etcd-member"), (HOME, "etcd-root"), (NAMESPACE, "sidelock")):
        spec = cluster.get(namespace, "certificate", name)["spec"]
        pem = b64decode(cluster.get(namespace, "secret", spec["secretName"])["data"]["tls.crt"])
        issued = run("openssl", "x509", "-text", input=pem.decode())
        assert re.search(r"Subject: CN ?= ?(.*)", issued)[1] == spec["commonName"]
        assert re.findall(r"DNS:([\w.-]+)", issued) == spec.get("dnsNames", [])
    issuer = cluster.get(HOME, "clusterissuer", spec["issuerRef"]["name"])["spec"]["ca"]
    copy = cluster.get("cert-manager", "secret", issuer["secretName"])
    assert copy["data"] == cluster.get(HOME, "secret/etcd-ca")["data"]

    eventually(lambda: "signs only" in refusal("Certificate", spec | {"commonName": "root"}))
    for change in ({"isCA": True}, {"dnsNames": ["localhost"]}, {"usages": ["server auth"]}):
        assert "signs only" in refusal("Certificate", spec | change)
    assert not refusal("Certificate", spec)
    assert not refusal("Certificate", spec | {"isCA": True, "issuerRef": {"name": "other"}})
    request = {"request": "AAAA", "issuerRef": spec["issuerRef"]}
    assert not refusal("CertificateRequest", request)
    rights = ["--verb=create", "--resource=certificaterequests"]
    cluster.kubectl("create", "-n", NAMESPACE, "role", "team", *rights)
    cluster.kubectl("create", "-n", NAMESPACE, "rolebinding", "team", "--role=team", "--user=team")
    eventually(lambda: "only from" in refusal("CertificateRequest", request, "--as=team"))
    cluster.kubectl("delete", "-n", "cert-manager", "secret", issuer["secretName"])


def hold(pod, name):
    """Starts a command that keeps the lock, and returns it with its token."""
    script = 'echo "token $SIDELOCK_FENCING_TOKEN"; sleep 600'
    holder = pod.start(["sidelock", "run", "--ttl=60s", name, "--", "sh", "-c", script])
    return holder, int(eventually(lambda: re.search(r"token (\d+)\n", holder.output()))[1])


def lose_volumes(etcd, *names):
    """The members start again with empty volumes, and have to stay down."""
    for volume in [etcd.stop(name) for name in names]:
        shutil.rmtree(volume)
    etcd.tend()
    for name in names:
        process = etcd.members[name].containers["etcd"]
        assert process.wait(PATIENCE) == 1
        assert "in the initial cluster configuration" in process.output()
    etcd.tend_until(lambda: not set(names) & set(etcd.ready()))


def test_a_hold_outlasts_an_update_that_waits_for_a_member_that_is_down(cluster, etcd, sidecar_pod):
    holder, _ = hold(sidecar_pod("updated"), "updated")
    before = dict(etcd.members)
    etcd.stopped = {"etcd-1"}
    etcd.stop("etcd-1")
    etcd.tend_until(lambda: etcd.ready() == ["etcd-0", "etcd-2"])
    eventually(lambda: not cluster.get(HOME, "pdb/etcd")["status"]["disruptionsAllowed"])
    (update,) = commands("Update the members")

    cluster.kubectl("rollout", "restart", "-n", HOME, "statefulset/etcd")
    etcd.follow(f"export TIMEOUT=3\n{update}", status=1)
    etcd.tend_until(lambda: etcd.members.get("etcd-1") not in (None, before["etcd-1"]))
    assert "disruption budget" in etcd.follow(f"export TIMEOUT=1\n{update}", status=1)
    assert "etcd-1 is not ready" in etcd.follow(f"{ADMIN} replace sidelock etcd-0", status=1)
    assert all(etcd.members[name] is before[name] for name in ("etcd-0", "etcd-2"))

    etcd.stopped = set()
    etcd.follow(update)

    assert all("restartedAt" in str(etcd.members[name].metadata) for name in MEMBERS)
    assert "shop/updated" in etcd.etcdctl("get", "--prefix", "sidelock/updated/")
    assert holder.poll() is None


def test_a_leader_without_its_data_stays_down_and_is_replaced_under_a_hold(etcd, sidecar_pod):
    def ids():
        members = json.loads(etcd.etcdctl("member", "list", "-wjson"))["members"]
        return {member["name"]: member["ID"] for member in members}

    holder, _ = hold(sidecar_pod("steady"), "steady")
    before = ids()
    leader = json.loads(etcd.etcdctl("endpoint", "status", "-wjson"))[0]["Status"]["leader"]
    (lost,) = (name for name in MEMBERS if before[name] == leader)

    lose_volumes(etcd, lost)
    etcd.tend_until(lambda: len(etcd.ready()) == 2)
    etcd.follow(commands("Replace a member")[0].replace("etcd-2", lost))

    assert [name for name in MEMBERS if ids()[name] != before[name]] == [lost]
    local_read = ["etcdctl", "get", "--consistency=s", "--prefix", "sidelock/steady/"]
    assert "shop/steady" in run(*etcd.members[lost].exec_prefix(), *local_read)
    assert holder.poll() is None
    assert "etcd-0=" not in str(
        [pod["metadata"] for pod in etcd.cluster.get(HOME, "pods")["items"]]
    )


@pytest.mark.parametrize("disaster", ["two volumes", "everything"])
def test_one_command_founds_etcd_again_and_tokens_rise(
    cluster, etcd, sources, sidecar_pod, disaster
):
    pod = sidecar_pod("survivor")
    holder, before = hold(pod, "survivor")
    if disaster == "two volumes":
        lose_volumes(etcd, "etcd-0", "etcd-1")
    else:
        # No controller here would empty a deleted namespace.
        kinds = "statefulsets,pods,persistentvolumeclaims,secrets,configmaps,services"
        cluster.kubectl("delete", "-n", HOME, "--all", "--wait=false", kinds)
        etcd.tend()

    (recover,) = commands("Recover from a disaster")
    etcd.follow(f"{recover.strip()} 6")

    sources[:] = etcd.sources(NAMESPACE)
    pod.mount_secrets(sources)
    assert holder.wait(PATIENCE) != 0
    successor, after = hold(pod, "survivor")
    assert after > before
    assert "sidelock/etcd-client" in cluster.get(HOME, "namespace/shop")["metadata"]["labels"]
    assert "permission denied" in as_user(pod, pod.volumes["sidelock"], "get", "other/x")
    successor.terminate()
    successor.wait(PATIENCE)

import json
import re
import shutil
from contextlib import closing
from urllib.parse import urlencode

import yaml

from network import Process
from support import DEPLOY, PATIENCE, ROOT, eventually, fetch, find, load, pod_of, run

RULE_FILE = load("monitoring/alerts.yaml")[0]["spec"]
RULES = RULE_FILE["groups"][0]["rules"]
RULE_TESTS = ROOT / "tests/deploy/alerts.test.yaml"
MONITOR, ETCD_MONITOR = (it["spec"] for it in load("monitoring/podmonitor.yaml"))
PANELS = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]


def test_promtool_passes_the_rules_and_a_test_of_each(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULE_FILE))
    run("promtool", "check", "rules", tmp_path / "rules.yaml")
    run("promtool", "test", "rules", shutil.copy(RULE_TESTS, tmp_path))
    cases = [
        c for t in yaml.safe_load(RULE_TESTS.read_text())["tests"] for c in t["alert_rule_test"]
    ]
    assert {c["alertname"] for c in cases if "exp_alerts" in c} == {r["alert"] for r in RULES}


def test_each_alert_links_to_its_section_of_the_runbook():
    for rule in RULES:
        path, anchor = rule["annotations"]["runbook"].split("#")
        assert anchor == rule["alert"].lower()
        assert f"\n### {rule['alert']}\n" in (ROOT / path).read_text()


def test_the_podmonitor_selects_the_pods_that_have_the_sidecar(examples, helm):
    for workload in (find(examples, "CronJob", "report"), helm()):
        labels = pod_of(workload)["metadata"]["labels"]
        assert MONITOR["selector"]["matchLabels"].items() <= labels.items()


def test_a_real_prometheus_has_data_for_every_rule_and_panel(sidecar_pod, etcd, tmp_path):
    pod = sidecar_pod("scraped")
    jobs = [
        scrape_job(MONITOR, pod, pod.spec["initContainers"][0]),
        scrape_job(
            ETCD_MONITOR, etcd.members["etcd-0"], etcd.members["etcd-0"].spec["containers"][0]
        ),
    ]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"scrape_configs": jobs}))
    server = [
        "prometheus",
        f"--config.file={tmp_path}/config.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        "--web.listen-address=127.0.0.1:9090",
    ]
    with closing(Process(server, tmp_path / "log")):
        holder = pod.start(["sidelock", "run", "scraped", "--", "sh", "-c", "echo in; sleep 600"])
        holder.says("in\n")
        eventually(lambda: query("sidelock_holds == 1"))

        # `increase` misses a counter's first sample, so one that alerts at once must start at 0.
        at_once = (rule for rule in RULES if "for" not in rule and "increase" in rule["expr"])
        for selector in selectors(at_once):
            assert query(selector), selector

        try_once = ["sidelock", "run", "--wait=0s", "scraped", "--", "true"]
        pod.start(try_once).wait(PATIENCE)
        holder.terminate()
        holder.wait(PATIENCE)
        # The lease margin is shown only while a lease is in use.
        pod.start(["sidelock", "run", "margin", "--", "sleep", "600"])
        for panel in PANELS:
            for target in panel["targets"]:
                expr = target["expr"].replace("$namespace", "shop")
                # Some panels hide series that are zero.
                expr = expr.replace("$__rate_interval", "1m").removesuffix(" > 0")
                labels = eventually(lambda expr=expr: query(expr))[0]["metric"]
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()

        etcd.etcdctl("put", "sidelock/offset", "not an offset")
        try:
            pod.start(try_once)
            eventually(lambda: query('sidelock_requests_total{reason="NO_TOKEN"}'))
        finally:
            etcd.etcdctl("del", "sidelock/offset")

        for member in etcd.members.values():
            pod.run("ip", "route", "add", "unreachable", member.address)
        pod.start(try_once)
        for selector in selectors(RULES):
            eventually(lambda selector=selector: query(selector))


def scrape_job(monitor, pod, container):
    """What the operator makes of the PodMonitor, scraping faster."""
    assert monitor["selector"]["matchLabels"].items() <= pod.metadata["labels"].items()
    (endpoint,) = monitor["podMetricsEndpoints"]
    ports = {p["name"]: p["containerPort"] for p in container["ports"]}
    target = {
        "targets": [f"{pod.address}:{ports[endpoint['port']]}"],
        "labels": {"namespace": pod.metadata["namespace"], "pod": pod.name},
    }
    return {
        "job_name": endpoint["relabelings"][0]["replacement"],
        "metrics_path": endpoint["path"],
        "scrape_interval": "1s",
        "static_configs": [target],
    }


def selectors(rules):
    """Each series selector, with one for each alternative of a pattern."""
    found = re.findall(
        r"\b(?:sidelock_\w+|etcd_\w+|up)(?:{[^}]*})?", " ".join(r["expr"] for r in rules)
    )
    assert found
    for selector in found:
        pattern = re.search(r'=~"([^"]*)"', selector)
        for value in pattern[1].split("|") if pattern else [None]:
            yield selector.replace(pattern[1], value) if pattern else selector


def query(expr):
    status, body = fetch("http://127.0.0.1:9090/api/v1/query?" + urlencode({"query": expr}))
    assert status != 400, body
    return json.loads(body)["data"]["result"] if status == 200 else []

"""Commands, manifests and waiting."""

import copy
import os
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
PATIENCE = int(os.environ.get("PATIENCE", "60"))


def run(*command, **options):
    done = subprocess.run(command, check=False, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def eventually(check):
    """Returns the first true result of `check`."""
    started = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - started
        assert waited < PATIENCE, "gave up waiting"
        time.sleep(min(0.05 + waited / 5, PATIENCE / 300))
    return result


def until_it_works(command):
    """Repeats a call of `run` that fails while a server is not ready. Returns its result."""

    def results():
        try:
            return [command()]
        except AssertionError as failure:
            print(str(failure)[-500:])
            return []

    return eventually(results)[0]


def fetch(url, data=None, timeout=10):
    """Returns the status and the body, or no status if nothing answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, data, timeout) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return None, str(error)


def documents(text):
    return [document for document in yaml.safe_load_all(text) if document]


def load(path):
    return documents((DEPLOY / path).read_text())


def kustomize(directory):
    return documents(run("kustomize", "build", DEPLOY / directory))


def find(manifests, kind, name):
    (found,) = (m for m in manifests if (m["kind"], m["metadata"]["name"]) == (kind, name))
    return found


def pod_of(workload, name="pod"):
    """The pod that the workload's controller would create."""
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", **copy.deepcopy(spec["template"])}
    pod.setdefault("metadata", {})["name"] = name
    return pod


def bare_pod(example="deployment"):
    """A labelled pod that has no sidecar yet."""
    return pod_of(load(f"examples/{example}.yaml")[0])


def names(items):
    return [item["name"] for item in items]

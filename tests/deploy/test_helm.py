"""The library chart, installed into a real API server."""

import os

import pytest
import yaml

from support import names, pod_of, run


@pytest.mark.parametrize("major", ["3", "4"])
def test_it_installs_and_upgrades_with_every_variable_overridden(cluster, chart, helm, major):
    program, release = os.environ[f"HELM{major}"], f"helm-{major}"
    assert run(program, "version", "--short").startswith(f"v{major}.")
    defaults = names(pod_of(helm())["spec"]["initContainers"][0]["env"])
    env = dict.fromkeys([*defaults, "SIDELOCK_LOG_LEVEL"], "mine")

    def deploy(verb, env):
        values = yaml.safe_dump({"sidelock": {"env": env}})
        run(program, verb, release, chart, "--values=-", input=values)
        return pod_of(cluster.get("trial", "deployment", release))["spec"]["initContainers"][0]

    assert deploy("install", env)["env"] == [{"name": n, "value": "mine"} for n in sorted(env)]
    assert names(deploy("upgrade", {})["env"]) == defaults


def test_the_values_reach_the_sidecar_as_text(admit, helm):
    env = {"SIDELOCK_MAX_TICKETS": 1000000, "SIDELOCK_PREFIX": 'a: "b"\n'}
    spec = admit(pod_of(helm(image="mine:1", configMap="123", secret="tls", env=env)))["spec"]
    (sidecar,) = spec["initContainers"]
    assert sidecar["image"] == "mine:1"
    assert sidecar["envFrom"] == [{"configMapRef": {"name": "123"}}]
    assert sidecar["env"][-2:] == [{"name": k, "value": str(v)} for k, v in env.items()]
    assert spec["volumes"][0]["secret"]["secretName"] == "tls"


def test_a_value_can_use_the_charts_variables_and_ones_from_elsewhere(helm, new_pod):
    env = {
        "SIDELOCK_ID": "east/$(POD_NAME)/$(WHERE)",
        "WHERE": {"valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
    }
    (sidecar,) = pod_of(helm(env=env))["spec"]["initContainers"]
    assert new_pod("web").environment(sidecar)["SIDELOCK_ID"] == "east/web/shop"

"""Runs the programs in docs/clients as written, on the default address, in a network of their own."""

import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest

from driver import JAVA, installed
from servers import CLEAN_ENV, ROOT, setting

pytestmark = pytest.mark.xdist_group("docs")

PAGES = Path(os.environ.get("PAGES", ROOT / "docs/clients"))
# The fence of each language's code, the file that a program goes in, and how to run that.
LANGUAGES = {
    "go": ("go", "quick/main.go", ["go", "run", "-trimpath", "./quick"]),
    "python": ("python", "quick.py", ["venv/bin/python", "quick.py"]),
    "node": ("js", "quick.mjs", ["node", "quick.mjs"]),
    "java": ("java", "Quick.java", [*JAVA, "-cp", "sidelock/*", "Quick.java"]),
}
NETWORKS = {
    "no-ipv6": "ip -6 address flush dev lo; echo 127.0.0.1 localhost >$HOSTS",
    "localhost-is-ipv6": "echo ::1 localhost >$HOSTS",
}
# The sidecar is not waited for: the clients do that. It ends with its PID namespace.
SCRIPT = """
set -e
ip link set lo up
{network}
mount --bind $HOSTS /etc/hosts
"$SIDELOCK" serve --dev &
"$@"
"""


def run_beside_a_sidecar(command, network, directory, tmp_path):
    unshare = [
        "unshare",
        "--map-root-user",
        "--net",
        "--mount",
        "--pid",
        "--mount-proc",
        "--kill-child",
    ]
    script = ["sh", "-c", SCRIPT.format(network=NETWORKS[network]), "sh"]
    env = CLEAN_ENV | {"SIDELOCK": setting("SIDELOCK"), "HOSTS": str(tmp_path / "hosts")}
    env["PATH"] += ":/usr/sbin:/sbin"
    return subprocess.check_output(
        [*unshare, *script, *command], cwd=directory, env=env, text=True, timeout=120
    )


@pytest.mark.parametrize(
    "language", [pytest.param(each, marks=pytest.mark.needs(each)) for each in LANGUAGES]
)
def test_the_documented_programs_run(language, tmp_path):
    fence, file, command = LANGUAGES[language]
    page = (PAGES / f"{language}.md").read_text()
    programs = re.findall(rf"^```{fence}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)

    assert len(programs) >= len(NETWORKS), "each client has to meet both networks"
    for program, network in zip(programs, itertools.cycle(NETWORKS)):
        source = installed(language) / file
        source.parent.mkdir(exist_ok=True)
        source.write_text(program)

        output = run_beside_a_sidecar(command, network, installed(language), tmp_path)

        assert re.search(r"with token \d+", output)


@pytest.mark.parametrize("network", NETWORKS)
def test_grpcurl_and_the_rust_client_reach_the_default_address(network, tmp_path):
    grpcurl = [
        "grpcurl",
        "-plaintext",
        "-d",
        '{"name": "b"}',
        "localhost:7420",
        "sidelock.v1.LockService/Lock",
    ]
    command = [setting("SIDELOCK"), "run", "a", "--", *grpcurl]

    assert "fencingToken" in run_beside_a_sidecar(command, network, tmp_path, tmp_path)


@pytest.mark.parametrize("page", ["docs/clients/README.md", "docs/migrating.md"])
def test_code_that_a_page_quotes_is_in_the_file_that_the_clients_tests_run(page):
    page = ROOT / page
    quote = re.compile(r"\]\((\S+)\):\n\n```\w+\n(.*?)^```", re.MULTILINE | re.DOTALL)
    examples = quote.findall(page.read_text())

    assert len(examples) == len(re.findall(r"^```(?!sh$)\w", page.read_text(), re.MULTILINE)) > 0
    for path, example in examples:
        assert example in (page.parent / path).read_text(), f"{page.name} differs from {path}"

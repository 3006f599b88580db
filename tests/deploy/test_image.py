"""The Dockerfile's final stage, around a debug binary built on this host."""

import json
import os
import re
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from network import GATEWAY, Process
from support import DEPLOY, ROOT, run

IMAGE = "localhost/sidelock:test"
PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]


@pytest.fixture(scope="module")
def storage(network, tmp_path_factory):
    """The environment for a buildah whose own storage has the image, and a container of it."""
    directory = tmp_path_factory.mktemp("buildah")
    (directory / "storage.conf").write_text(
        f'[storage]\ndriver="vfs"\ngraphroot="{directory}/graph"\nrunroot="{directory}/run"\n'
    )
    env = os.environ | {
        "CONTAINERS_STORAGE_CONF": f"{directory}/storage.conf",
        "BUILDAH_ISOLATION": "chroot",
    }
    assert "took a lock" in run(DEPLOY / "build-image", "--debug", IMAGE, env=env)
    run("buildah", "from", "--pull=never", f"--dns={GATEWAY}", "--name=test", IMAGE, env=env)
    return env


def test_the_image_runs_as_a_numeric_user_who_can_write_nothing(storage):
    image = json.loads(run("buildah", "inspect", "--type=image", IMAGE, env=storage))
    assert image["OCIv1"]["config"]["User"] == "65532:65532"
    root = Path(run("buildah", "mount", "test", env=storage).strip())
    for path in root.rglob("*"):
        assert path.stat().st_uid == 0 and not path.stat().st_mode & 0o002, path
    assert (root / image["OCIv1"]["config"]["Entrypoint"][0].lstrip("/")).is_file()


def test_the_static_binary_finds_etcd_by_dns_and_itself_as_localhost(storage, new_pod, tmp_path):
    pod = new_pod("in-image")
    settings = [f"--env={name}={value}" for name, value in pod.config["sidelock"].items()]
    mount = f"--volume={pod.volumes['sidelock']}:/etc/sidelock:ro"
    in_image = ["buildah", "run", "test", "--", "sidelock"]
    serve = ["buildah", "run", *settings, mount, "test", "--", "sidelock", "serve"]
    with closing(Process(serve, tmp_path / "log", storage)) as server:
        server.says("listening")
        locks = run(*in_image, "run", "in-image", "--", "sidelock", "locks", env=storage)
        server.terminate()
        server.wait()
    assert "in-image" in locks


def test_the_build_stages_context_has_all_that_cargo_needs(storage, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    context = tmp_path / "context"
    run("buildah", "build", "-f", tmp_path / "Dockerfile", "--output", context, ROOT, env=storage)
    # Unlike `cargo metadata`, this minds a target whose file is missing, as a build does.
    run("cargo", "fetch", "--locked", "--target", "host-tuple", cwd=context)
    for path in {*PACKAGE["include"], "/Cargo.lock", "/deploy/build-rootfs"} - {"/README.md"}:
        assert (context / path.lstrip("/")).exists(), path
    assert not (context / "target").exists()


def test_every_manifest_names_the_crates_version_and_the_dockerfile_its_rust():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    versions = re.findall(r"(?:sidelock:|sidelock-example:|[vV]ersion: )(\d+\.\d+\.\d+)", text)
    assert set(versions) == {PACKAGE["version"]}
    assert f"/rust:{PACKAGE['rust-version']}-" in text

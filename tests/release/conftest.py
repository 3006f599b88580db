"""The rehearsal's stage: a renamed and tagged release, its registries, and a sidecar."""

import json
import os
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import ThreadingHTTPServer

import pytest
from project import Project, run
from uploads import Uploads


class Release(Project):
    # By the ".git", Go knows a repository without asking its host.
    repository = "git.example/acme/locks.git"
    group = "example.acme"
    version = "1.234.5"

    def __init__(self, directory):
        super().__init__(directory / "project")
        self.built = directory / "built"
        self.built.mkdir()
        self.image_port = free_port()
        self.image = f"127.0.0.1:{self.image_port}/acme/sidelock"
        options = {key: getattr(self, key) for key in ("repository", "group", "image", "version")}
        self.module = self.names(scope="@acme", **options)["module"]
        self.commit()
        self.hosted = directory / "hosted"
        origin = self.hosted / self.repository
        self.run("git", "tag", "--no-sign", f"v{self.version}")
        self.run("git", "clone", "--bare", ".", origin)
        self.run("git", "remote", "add", "origin", origin)

    def publish(self, part, *flags, env=None):
        self.run("deploy/publish", part, self.built, *flags, env=env)

    def install_line(self, language, source):
        page = self.read(f"docs/clients/{language}.md")
        return re.search(rf"^\| {source} \|.*?`(.*?)`", page, re.MULTILINE)[1]

    def quick_start(self, language):
        page = self.read(f"docs/clients/{language}.md")
        return re.search(r"^```(?!sh)\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("release"))
    with pytest.MonkeyPatch.context() as patch:
        # Git then finds every repository in that folder.
        patch.setenv("GIT_CONFIG_COUNT", "1")
        patch.setenv("GIT_CONFIG_KEY_0", f"url.{release.hosted.as_uri()}/.insteadOf")
        patch.setenv("GIT_CONFIG_VALUE_0", "https://")
        patch.setenv("GIT_ALLOW_PROTOCOL", "file:https")
        patch.setenv("CARGO_NET_GIT_FETCH_WITH_CLI", "true")
        yield release


@pytest.fixture(scope="session")
def sidecar():
    """The environment in which a client finds it."""
    address = f"127.0.0.1:{(port := free_port())}"
    with server(port, os.environ["SIDELOCK"], "serve", "--dev", f"--listen={address}"):
        yield {"SIDELOCK_ADDR": address}


@pytest.fixture(scope="session")
def image_registry(release, tmp_path_factory):
    """The environment in which buildah and Helm trust it, and keep their files apart."""
    home = tmp_path_factory.mktemp("images")
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=test"
    )
    run(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", cwd=home)
    tls = {"certificate": f"{home}/certificate", "key": f"{home}/key"}
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": f"{home}/registry"}},
        "http": {"addr": f"127.0.0.1:{release.image_port}", "tls": tls},
    }
    (home / "registry.yaml").write_text(json.dumps(settings))
    (home / "storage.conf").write_text(
        f'[storage]\ndriver="vfs"\ngraphroot="{home}/graph"\nrunroot="{home}/run"\n'
    )
    with server(release.image_port, "docker-registry", "serve", home / "registry.yaml"):
        yield {
            "SSL_CERT_FILE": tls["certificate"],
            "CONTAINERS_STORAGE_CONF": f"{home}/storage.conf",
            "BUILDAH_ISOLATION": "chroot",
            "HELM_CACHE_HOME": f"{home}/helm",
        }


@pytest.fixture
def python_index(tmp_path_factory):
    port = free_port()
    flags = f"-i 127.0.0.1 -p {port} -a . -P . --disable-fallback".split()
    with server(port, "pypi-server", "run", *flags, tmp_path_factory.mktemp("wheels")):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def npm_registry(tmp_path_factory):
    """The environment in which npm uses it for the release's scope."""
    home, port = tmp_path_factory.mktemp("npm"), free_port()
    settings = {"storage": "storage", "packages": {"**": {"access": "$all", "publish": "$all"}}}
    (home / "config.yaml").write_text(json.dumps(settings | {"web": {"enable": False}}))
    (home / "npmrc").write_text(
        f"@acme:registry=http://127.0.0.1:{port}/\n//127.0.0.1:{port}/:_authToken=any\n"
    )
    with server(port, "verdaccio", "-c", home / "config.yaml", "-l", f"127.0.0.1:{port}"):
        yield {"npm_config_globalconfig": f"{home}/npmrc"}


@pytest.fixture
def uploads(tmp_path_factory):
    """The address and the folder of a stand-in for crates.io and Maven Central."""
    home = tmp_path_factory.mktemp("uploads")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Uploads, directory=home)) as http:
        url = f"http://127.0.0.1:{http.server_port}"
        (home / "index").mkdir()
        (home / "index/config.json").write_text(json.dumps({"dl": f"{url}/crates", "api": url}))
        threading.Thread(target=http.serve_forever).start()
        yield url, home
        http.shutdown()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def server(port, *command):
    with subprocess.Popen(command) as process:
        try:
            deadline = time.monotonic() + 120
            while not listens(port):
                assert process.poll() is None and time.monotonic() < deadline, command
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

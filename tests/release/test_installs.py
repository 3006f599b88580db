"""Publishes each part as the workflow does, and installs it in an empty folder as the manual says.
scripts/rehearse runs these."""

import json
import os
import platform
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from project import run

# The binary under test is both the sidecar and its caller.
LOCK_WITH_BINARY = """
set -e
sidelock serve --dev --listen unix:socket &
trap 'kill $!; wait' EXIT
sidelock run --addr unix:socket --wait 1m installed -- sidelock --version
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(line, env=None):
    return run("bash", "-c", line, env=env)


def write(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)


def on_path(folder):
    return {"PATH": f"{Path(folder).resolve()}:{os.environ['PATH']}"}


def assert_took_a_lock(output):
    assert re.search(r"with token [1-9]", output)


def assert_binary_takes_a_lock(release, folder):
    output = shell(LOCK_WITH_BINARY, on_path(folder))
    assert output == f"sidelock {release.version}\n"


def test_image(release, image_registry, sidecar, tmp_path):
    arch = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    release.run("deploy/build-rootfs", tmp_path / "rootfs")
    run("tar", "-cf", release.built / f"rootfs-{arch}.tar", "-C", "rootfs", ".")
    release.publish("image", env=image_registry)
    run("buildah", "rmi", "--all", env=image_registry)

    run(
        "buildah", "from", "--name=pulled", f"{release.image}:{release.version}", env=image_registry
    )
    lock = f"sidelock run --addr {sidecar['SIDELOCK_ADDR']} image -- sidelock --version"
    output = run("buildah", "run", "pulled", "--", *lock.split(), env=image_registry)

    assert output == f"sidelock {release.version}\n"


def test_chart(release, image_registry):
    release.publish("chart", env=image_registry)
    shutil.copytree(release.path / "tests/deploy/chart", "app")
    charts = f"oci://127.0.0.1:{release.image_port}/acme/charts"
    write("app/Chart.yaml", re.sub('file://[^"]*', charts, Path("app/Chart.yaml").read_text()))

    run("helm", "dependency", "update", "app", env=image_registry)

    assert f'image: "{release.image}:{release.version}"' in run("helm", "template", "app")


def test_go_from_git_and_through_a_wrapper(release, sidecar, tmp_path):
    release.publish("go")
    modules = [path.parent for path in (release.path / "clients").rglob("go.mod")]
    for module in modules:
        run("go", "mod", "tidy", "-diff", cwd=module)
    # That filled the usual cache with others' modules. Ours go from git to a cache of their own.
    env = sidecar | {
        "GOPROXY": Path(run("go", "env", "GOMODCACHE").strip(), "cache/download").as_uri(),
        "GOMODCACHE": str(tmp_path / "cache"),
        "GOPRIVATE": release.repository,
        "GOSUMDB": "off",
        "GOFLAGS": "-modcacherw -trimpath -buildvcs=false",
    }
    program = release.quick_start("go")
    write(
        "wrapper/lock.go", program.replace("package main", "package lock").replace("main(", "Run(")
    )
    write(
        "app/main.go",
        'package main\nimport lock "wrapper.example/lock"\nfunc main() { lock.Run() }',
    )
    install = release.install_line("go", "A release")
    shell(f"cd wrapper && go mod init wrapper.example/lock && {install} && go mod tidy", env)

    shell("cd app && go mod init app && go mod edit -replace wrapper.example/lock=../wrapper", env)
    assert_took_a_lock(shell("cd app && go mod tidy && go run .", env))

    for module in modules:
        path = f"{release.repository}/{module.relative_to(release.path)}"
        shell(f"cd $(mktemp -dp .) && go mod init app && go get {path}@v{release.version}", env)


def lock_with_python(release, sidecar, source, env=None):
    run(sys.executable, "-m", "venv", "venv")
    # From the usual index, which is not asked for sidelock.
    run("venv/bin/pip", "install", "h2", "protobuf", "typing-extensions")
    shell(release.install_line("python", source), on_path("venv/bin") | (env or {}))
    assert_took_a_lock(run("venv/bin/python", "-c", release.quick_start("python"), env=sidecar))


def test_python_and_the_wheel_from_an_index(release, sidecar, python_index):
    release.run("deploy/build-clients", release.built, "python")
    release.run("deploy/build-wheel", release.built, "--compression-method=stored")
    release.publish("python", f"--repository-url={python_index}", "-uany", "-pany")
    index = {"PIP_INDEX_URL": f"{python_index}/simple"}

    lock_with_python(release, sidecar, "A release", index)
    run("venv/bin/pip", "install", "sidelock-bin", env=index)
    assert_binary_takes_a_lock(release, "venv/bin")


def test_python_from_git(release, sidecar):
    lock_with_python(release, sidecar, "Git")


def lock_with_node(release, sidecar, source, env=None):
    write("package.json", "{}")
    shell(release.install_line("node", source), env)
    write("quick.mjs", release.quick_start("node"))
    assert_took_a_lock(run("node", "quick.mjs", env=sidecar))
    run("node", "--eval", 'require("@acme/sidelock/testing").FakeSidecar.name')


def test_node_from_a_registry(release, sidecar, npm_registry):
    release.run("deploy/build-clients", release.built, "node")
    release.publish("node", env=npm_registry)

    lock_with_node(release, sidecar, "A release", npm_registry)


def test_node_from_git(release, sidecar):
    commit = release.run("git", "rev-parse", "HEAD").strip()
    asked_about = f"@acme/sidelock@git+https://{release.repository}#{commit}&path:clients/node"
    write("pnpm-workspace.yaml", json.dumps({"onlyBuiltDependencies": [asked_about]}))

    lock_with_node(release, sidecar, "Git")


@pytest.fixture
def maven(release):
    """Its environment. Maven keeps what it downloads, so this forgets the release's group."""
    cached = Path.home() / ".m2/repository" / release.group.replace(".", "/")
    shutil.rmtree(cached, ignore_errors=True)
    yield {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    shutil.rmtree(cached, ignore_errors=True)


def lock_with_java(release, sidecar, maven, repository):
    """The app names only the adapters, and so gets the client through their POMs."""
    group, client, version = release.install_line("java", "A release").split(":")
    adapters = [path.name for path in (repository / group.replace(".", "/")).glob(f"{client}-*")]
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></dependency>"
        for name in adapters
        if name != "sidelock-adapters"
    )
    write(
        "pom.xml",
        f"""<project><modelVersion>4.0.0</modelVersion>
        <groupId>app</groupId><artifactId>app</artifactId><version>0</version>
        <repositories>
          <repository><id>release</id><url>{repository.as_uri()}</url></repository>
        </repositories>
        <dependencies>{dependencies}</dependencies></project>""",
    )
    copy = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
    run("mvn", "--batch-mode", copy, env=maven)
    write("Quick.java", release.quick_start("java"))
    assert_took_a_lock(run("java", "-cp", "target/dependency/*", "Quick.java", env=sidecar))


def test_java_from_central(release, sidecar, maven, uploads, tmp_path):
    url, home = uploads
    login = "<id>central</id><username>any</username><password>any</password>"
    write("settings.xml", f"<settings><servers><server>{login}</server></servers></settings>")
    key = shell(
        "export GNUPGHOME=$(mktemp -d); trap 'gpgconf --kill all; rm -rf $GNUPGHOME' EXIT;"
        "gpg --batch --passphrase '' --quick-generate-key test rsa2048 && gpg -a --export-secret-keys"
    )
    flags = [f"--settings={tmp_path}/settings.xml", f"-DcentralBaseUrl={url}"]
    release.publish("java", *flags, env=maven | {"MAVEN_GPG_KEY": key})

    poms = list((home / "maven").rglob("*.pom"))
    assert len(poms) >= 5
    for pom in poms:
        assert_central_would_take(pom)
    lock_with_java(release, sidecar, maven, home / "maven")


def assert_central_would_take(pom):
    elements = {each.tag.split("}")[1]: each.text for each in ElementTree.parse(pom).getroot()}
    inherited = set() if "parent" in elements else {"url", "licenses", "scm", "developers"}
    assert {"name", "description", *inherited} <= elements.keys(), pom.name
    jars = [] if elements.get("packaging") == "pom" else [".jar", "-sources.jar", "-javadoc.jar"]
    for ending in [".pom", *jars]:
        for proof in (".asc", ".md5", ".sha1"):
            assert pom.with_name(pom.stem + ending + proof).is_file()


def test_java_from_the_archive(release, sidecar, maven, tmp_path):
    release.run("deploy/build-clients", release.built, "java", env=maven)
    run("tar", "-xf", release.built / "sidelock-maven.tar.gz")

    lock_with_java(release, sidecar, maven, tmp_path / "sidelock-maven")


def test_java_builds_without_the_rest_of_the_clone(release, maven):
    shutil.copytree(release.path / "clients/java", "java", ignore=shutil.ignore_patterns("target"))

    run("mvn", "--batch-mode", "--file=java", "compile", env=maven)


@pytest.fixture
def cargo(tmp_path):
    """Its environment, which shares compiled dependencies and puts programs elsewhere."""
    shared = os.environ["CARGO_TARGET_DIR"]
    return {"CARGO_BUILD_BUILD_DIR": shared, "CARGO_TARGET_DIR": str(tmp_path / "target")}


def lock_with_rust(release, sidecar, source, env):
    run("cargo", "init", "--name=app", "--vcs=none")
    shell(release.install_line("rust", source), env)
    run("cargo", "add", "--registry=crates-io", "tokio", "--features=macros,rt", env=env)
    write("src/main.rs", release.quick_start("rust"))
    profile = '--config=profile.dev.package."*".debug=false'
    assert_took_a_lock(run("cargo", "run", profile, env=env | sidecar))


def test_rust_from_a_registry(release, sidecar, cargo, uploads):
    url, home = uploads
    registry = {
        "CARGO_REGISTRY_DEFAULT": "rehearsal",
        "CARGO_REGISTRIES_REHEARSAL_INDEX": f"sparse+{url}/index/",
        "CARGO_REGISTRIES_REHEARSAL_TOKEN": "any",
    }
    release.run("deploy/build-clients", release.built, "rust")
    release.publish("rust", "--registry=rehearsal", env=cargo | registry)
    assert json.loads((home / "index/si/de/sidelock").read_text())["vers"] == release.version

    install = "cargo install --locked --debug --root installed --registry rehearsal sidelock"
    run(*install.split(), env=cargo | registry)
    assert_binary_takes_a_lock(release, "installed/bin")
    lock_with_rust(release, sidecar, "A release", cargo | registry)


def test_rust_from_git(release, sidecar, cargo):
    lock_with_rust(release, sidecar, "Git", cargo)

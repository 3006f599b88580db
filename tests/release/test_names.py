"""scripts/names, and what deploy/publish refuses. scripts/rehearse shows that the result works."""

import subprocess

import pytest
from project import Project

# Each is harder than the usual: the image is called like the repository, and neither "sidelock".
FIRST = {
    "repository": "git.example/acme/locks",
    "scope": "@acme",
    "group": "example.acme",
    "image": "git.example/acme/locks",
    "version": "1.3.0",
}
SECOND = {
    "repository": "git.example/acme/locks/fork",
    "scope": "@acme-labs",
    "group": "example.acme.labs",
    "image": "registry.git.example:5000/acme/sidelock",
    "version": "1.4.0",
}


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def project(copy):
    yield copy
    copy.run("git", "reset", "--hard")
    copy.run("git", "clean", "--force")


def refusal(project, *command):
    done = subprocess.run(command, check=False, cwd=project.path, text=True, capture_output=True)
    assert done.returncode != 0
    return done.stderr


def test_a_fork_of_a_fork_gets_the_same_files_as_a_fork(project):
    project.names(**SECOND)
    at_once = project.run("git", "diff")
    project.run("git", "reset", "--hard")

    project.names(**FIRST)
    project.names(**SECOND)

    assert project.run("git", "diff") == at_once


def test_a_new_file_has_our_names_changed_and_nothing_else(project):
    text = """
        import {{ Client }} from "{package}"; require("{package}/testing"); spawn("sidelock", []);
        // go get {module}/sidelocktest@v{version}, not other.example/x v{old}
        // docker run {image}:{version}, not sidelock-example or --user=sidelock:secret
        // {group}:sidelock-shedlock:{version} has io.sidelock, from https://{repository}
    """
    old = project.names()
    (project.path / "new.js").write_text(text.format(old=old["version"], **old))

    new = project.names(**FIRST)

    assert new["module"] == FIRST["repository"] + "/clients/go"
    assert new["package"] == "@acme/sidelock"
    assert project.read("new.js") == text.format(old=old["version"], **new)
    assert not project.run("git", "diff", "CHANGELOG.md", "tests/formats")
    assert "Nothing is published" not in project.read("docs/clients/go.md")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--repository=https://git.example/acme/locks"], "--repository must be like"),
        (["--scope=acme"], "--scope must be like"),
        (["--image=sidelock"], "--image must be like"),
        (["--version=2.0.0"], "--version must be like"),
        (["--scope=@acme"], "together"),
    ],
)
def test_bad_names_change_nothing(project, flags, cause):
    assert cause in refusal(project, "scripts/names", *flags)
    assert not project.run("git", "status", "--short")


def test_only_a_tagged_commit_with_real_names_is_published(project):
    # This copy has no remote, so nothing could leave it.
    publish = ["deploy/publish", "go", "."]
    project.names(**FIRST | {"repository": "home.invalid/locks"})
    assert "placeholders" in refusal(project, *publish)

    project.names(**FIRST)
    assert "lacks the tag v1.3.0" in refusal(project, *publish)

    project.run("git", "tag", "--no-sign", "v1.3.0")
    assert "differ from the tag" in refusal(project, *publish)

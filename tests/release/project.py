"""A copy of the working tree, as a git repository of its own."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command, cwd=None, env=None):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(
        command, check=False, cwd=cwd, env=os.environ | (env or {}), text=True, capture_output=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-5000:]}\n{done.stderr[-5000:]}"
    return done.stdout


class Project:
    def __init__(self, path):
        self.path = path
        files = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
        for file in files.split("\0")[:-1]:
            if (ROOT / file).exists():
                (path / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / file, path / file, follow_symlinks=False)
        self.run("git", "init", "--quiet", "--initial-branch=main")
        self.commit()

    def run(self, *command, env=None):
        return run(*command, cwd=self.path, env=env)

    def commit(self):
        self.run("git", "add", "--all")
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self.run("git", *author, "commit", "--quiet", "--no-gpg-sign", "--message=Test")

    def names(self, **changes):
        """Sets those names, and returns all of them."""
        printed = self.run("scripts/names", *(f"--{key}={name}" for key, name in changes.items()))
        return dict(line.split("=") for line in printed.splitlines())

    def read(self, file):
        return (self.path / file).read_text()

"""Builds the images with buildah, and hands them to the guest. Nothing is pulled."""

import os
import re
import shutil

from machine import on_node
from support import DEPLOY, ROOT, bare_pod, load, run

DOCKERFILE = DEPLOY / "Dockerfile"
SIDECAR = load("kustomize/sidecar.yaml")[0]["spec"]["initContainers"][0]["image"]
EXAMPLE = bare_pod()["spec"]["containers"][0]["image"]
ETCD = load("etcd/members.yaml")[0]["spec"]["template"]["spec"]["containers"][0]["image"]
BUSYBOX = re.search(r"FROM (\S+) AS example", DOCKERFILE.read_text())[1]
SANDBOX = "localhost/sandbox:1"


class Images:
    def __init__(self, directory):
        self.directory = directory
        self.storage = [f"--root={directory}/graph", f"--runroot={directory}/run"]

    def build(self):
        busybox, etcd = self.busybox_files(), self.etcd_files()
        self.build_from(busybox, BUSYBOX)
        self.build_from(busybox, SANDBOX, "USER 65535", 'ENTRYPOINT ["sleep", "inf"]')
        self.build_from(etcd, ETCD)
        real = ["--file", DOCKERFILE, f"--build-context=rootfs={os.environ['ROOTFS']}"]
        self.buildah("build", "--pull=never", *real, "--tag", SIDECAR, ROOT)
        self.buildah("build", "--pull=never", *real, "--tag", EXAMPLE, "--target=example", ROOT)
        return self

    def send(self):
        # The kubelet starts with the last.
        for image in (SIDECAR, EXAMPLE, ETCD, SANDBOX):
            archive = self.directory / "archive"
            self.buildah("push", image, f"docker-archive:{archive}:{image}")
            with archive.open("rb") as content:
                on_node("ctr -n k8s.io images import -", stdin=content)
            archive.unlink()

    def busybox_files(self):
        root = self.directory / "busybox"
        program = copy(f"{os.environ['GUEST']}/busybox", root / "bin/busybox")
        for name in set(run(program, "--list").split()) - {"busybox"}:
            (root / "bin" / name).symlink_to("busybox")
        return root

    def etcd_files(self):
        """The tests' release of etcd, with its libraries. Like the real image, it has no shell."""
        root = self.directory / "etcd"
        for name in ("etcd", "etcdctl"):
            program = shutil.which(os.environ[name.upper()])
            copy(program, root / "usr/local/bin" / name)
            for library in re.findall(r"/\S+", run("sh", "-c", 'ldd "$0" || true', program)):
                copy(library, root / library.lstrip("/"))
        return root

    def build_from(self, root, image, *instructions):
        lines = ["FROM scratch", "COPY . /", "ENV PATH=/usr/local/bin:/bin", *instructions]
        self.buildah("build", "--file=-", "--tag", image, root, input="\n".join(lines))

    def buildah(self, *arguments, **options):
        env = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        return run("buildah", "--storage-driver=vfs", *self.storage, *arguments, env=env, **options)


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, target)

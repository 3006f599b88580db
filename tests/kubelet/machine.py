"""The QEMU guest. It alone has the kubelet, and all that touches cgroups or mounts."""

import os
import socket
import subprocess

from network import GATEWAY
from support import run

# These are also in the guest's own files.
NODE_IP = "192.0.2.2"
PODS = "198.51.100.0/24"

QEMU = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot"]
KVM = ["-accel", "kvm", "-cpu", "host"]
# Newer vector instructions are slower to emulate than the code that does without them.
EMULATION = ["-accel", "tcg,tb-size=1024", "-cpu", "Nehalem"]
# At fixed addresses, the emulator can use its translation of a program again. The clock stays on
# the cheap counter, although a pause makes that look wrong.
KERNEL_FLAGS = (
    "root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1 "
    "norandmaps tsc=nowatchdog mitigations=off init_on_alloc=0 apparmor=0 audit=0"
)
SSH = ["ssh", "-Fnone", "-q", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"]


def wire():
    """Gives the guest a link to this network namespace, and routes to its pods."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "run scripts/kubelet, which makes a network namespace"
    run("ip", "link", "set", "lo", "up")
    run("ip", "tuntap", "add", "guest", "mode", "tap")
    run("ip", "link", "set", "guest", "up")
    run("ip", "address", "add", f"{GATEWAY}/24", "dev", "guest")
    run("ip", "route", "add", PODS, "via", NODE_IP)


def boot_command():
    """One CPU, so that a scenario can fill it. Writes do not reach the cached disk."""
    folder = os.environ["GUEST"]
    return [
        *QEMU,
        *(KVM if kvm_runs(f"{folder}/kernel") else EMULATION),
        *("-m", "3G", "-serial", "stdio", "-kernel", f"{folder}/kernel", "-append", KERNEL_FLAGS),
        *("-drive", f"id=disk,if=none,file={folder}/disk,format=raw,snapshot=on"),
        # The kernel has this driver built in, so it needs no initrd.
        *("-device", "nvme,drive=disk,serial=root"),
        *("-nic", "tap,ifname=guest,script=no,downscript=no,model=virtio-net-pci"),
    ]


def kvm_runs(kernel):
    """Some nested hosts offer a KVM that cannot run a kernel. This one has no disk, and resets."""
    command = ["timeout", "10", *QEMU, *KVM, "-kernel", kernel, "-append", "console=ttyS0 panic=-1"]
    command += ["-serial", "stdio"]
    trial = subprocess.run(command, check=False, input=b"", capture_output=True)
    return trial.returncode == 0 and b"Kernel panic" in trial.stdout


def on_node(script, **options):
    """Runs it as root in the guest."""
    return run(*SSH, f"root@{NODE_IP}", script, **{"stdin": subprocess.DEVNULL} | options)

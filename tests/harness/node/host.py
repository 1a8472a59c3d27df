"""What the node needs from this machine, and how to get it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from reconciler.sandbox.programs import KUBERNETES_VERSION, programs

_DEBIAN_PACKAGES = (
    "conntrack",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "openjdk-17-jdk-headless",
    "procps",
)
# Docker's own packages bring these too, and would be removed to make room for Debian's.
_UNLESS_ON_PATH = ("containerd", "runc")


def run(*command: object, **options) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **{"timeout": 900, **options}
    )
    if done.returncode:
        raise RuntimeError(
            f"{command} exited with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
    return done.stdout


def obstacle() -> str | None:
    """Why no node can run here, if none can."""
    if sys.platform != "linux" or not shutil.which("apt-get"):
        return "real Flink pods need a Debian-like Linux"
    if os.geteuid() != 0:
        return "real Flink pods need root"
    try:
        run("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "true")
    except (OSError, RuntimeError):
        return "real Flink pods need the right to create namespaces, which a plain container lacks"
    return None


def install_packages() -> None:
    wanted = [*_DEBIAN_PACKAGES, *(name for name in _UNLESS_ON_PATH if not shutil.which(name))]
    if not all(map(_installed, wanted)):
        print(f"Installing {', '.join(wanted)}", file=sys.stderr)
        apt = ("apt-get", "-qq", "-o", "Acquire::Retries=3", "-o", "DPkg::Lock::Timeout=300")
        # An unrelated source that is out of reach must not stop us; the installation will tell.
        subprocess.run([*apt, "update"], capture_output=True, check=False)
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        run(*apt, "install", "-y", "--no-install-recommends", *wanted, env=env)


def node_programs() -> Path:
    return programs((f"kubernetes-node {KUBERNETES_VERSION}.*", "coredns"))


def architecture() -> str:
    return run("dpkg", "--print-architecture").strip()


def jdk() -> Path:
    return Path(f"/usr/lib/jvm/java-17-openjdk-{architecture()}")


def _installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True, check=False).stdout == "installed"

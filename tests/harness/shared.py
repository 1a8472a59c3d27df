"""Clusters that stay up between test runs: `python -m tests.harness.shared up|down cluster|node`."""

import os
import signal
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from reconciler.sandbox.programs import cache_directory
from tests.harness.client import Cluster
from tests.harness.control_plane import own_cluster
from tests.harness.node.cluster import own_node
from tests.harness.product import ROOT
from tests.harness.waiting import eventually

VARIABLES = {"cluster": "TEST_CLUSTER", "node": "TEST_NODE"}


def running(which: str) -> Path | None:
    """The directory of the cluster that the environment names."""
    variable = VARIABLES[which]
    if not (value := os.environ.get(variable)):
        return None
    assert Path(value, "kubeconfig").exists(), (
        f"no cluster runs at {value}: unset {variable} or `make {which}-up`"
    )
    return Path(value)


def up(which: str) -> None:
    link = _link(which)
    if not _holder(which):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        log = link.with_suffix(".log")
        with log.open("wb") as out:
            command = [sys.executable, "-m", "tests.harness.shared", "hold", which]
            holder = subprocess.Popen(
                command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=out, stderr=out, start_new_session=True
            )
        eventually(lambda: link.exists() or holder.poll() is not None, 1800)
        if not link.exists():
            sys.exit(log.read_text())
    print(f"export {VARIABLES[which]}={link}")


def hold(which: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with _start(which) as cluster:
        (cluster.directory / "holder.pid").write_text(str(os.getpid()))
        _link(which).symlink_to(cluster.directory)
        signal.pause()


def down(which: str) -> None:
    if pid := _holder(which):
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not _link(which).exists())
    _link(which).unlink(missing_ok=True)


def _start(which: str) -> AbstractContextManager[Cluster]:
    return own_node() if which == "node" else own_cluster()


def _link(which: str) -> Path:
    return cache_directory() / f"shared-{which}"


def _holder(which: str) -> int | None:
    """Checks the command line, since after a reboot the recorded id may be a stranger's."""
    record = _link(which) / "holder.pid"
    if not record.exists():
        return None
    pid = record.read_text()
    shown = subprocess.run(
        ["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, text=True, check=False
    )
    return int(pid) if f"tests.harness.shared hold {which}" in shown.stdout else None


if __name__ == "__main__":
    {"up": up, "hold": hold, "down": down}[sys.argv[1]](sys.argv[2])

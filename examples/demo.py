"""`make demo`: takes a copy of these examples through creation, the three classes of change, and deletion.

It uses only what a user has: the `flink-reconciler` command, files and kubectl.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rich.console import Console

COMMAND = str(Path(sys.executable).with_name("flink-reconciler"))
OBJECTS = "deployments,replicasets,pods,services,configmaps,ingresses"
console = Console(highlight=False, markup=False, soft_wrap=True)


class Demo:
    """The daemon follows `main`. An edit is planned in `branch` first, as it would be in a pull request."""

    def __init__(self, scratch: Path) -> None:
        self.main, self.branch, self.log = scratch / "main", scratch / "branch", scratch / "log"
        self.main.mkdir()
        for example in Path(__file__).parent.glob("*.yaml"):
            shutil.copy(example, self.main)
        shutil.copytree(self.main, self.branch)
        self.kubectl: list[str] = []
        self.lines_seen = 0
        with self.log.open("w") as log:
            run = [COMMAND, "run", self.main, "--sandbox", "--http-port", "0"]
            self.daemon = subprocess.Popen(run, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start(self) -> None:
        console.print("$ flink-reconciler run examples/ --sandbox", style="bold")

        def hint() -> re.Match[str] | None:
            self.show_log(r"^(?!.*\[default\.)")
            return re.search(r"try: (.+) get ", self.log.read_text())

        self.kubectl = shlex.split(self.wait("the sandbox", hint, timeout=1800)[1])
        self.wait("the snapshot, which is created last", lambda: self.get("flinkstatesnapshots"))
        self.wait("the pods", lambda: self.pods("orders") and self.pods("adhoc"))
        self.show_log(r"\[default\.orders\]")
        self.show("get", "flinkdeployments,deployments")

    def edit(self, file: str, old: str, new: str) -> None:
        proposed = self.branch / file
        proposed.write_text(proposed.read_text().replace(old, new))
        console.print(f"{file}: {old}  ->  {new}\n")
        console.print("$ flink-reconciler plan examples/", style="bold")
        plan = [COMMAND, "plan", ".", *self.kubectl[1:]]
        subprocess.run(plan, cwd=self.branch, check=False)
        report = subprocess.run([*plan, "-o", "json"], cwd=self.branch, capture_output=True, check=False)
        console.print("\nThe patch to the resource:", style="bold")
        for resource in json.loads(report.stdout)["resources"]:
            for operation in resource["patch"]:
                console.print(f"  {json.dumps(operation)}")
        console.print("\nMerged. The daemon's log:", style="bold")
        Path(shutil.copy(proposed, self.main / ".merging")).replace(self.main / file)

    def get(self, *args: str) -> str:
        return subprocess.check_output([*self.kubectl, "get", "--ignore-not-found", *args], text=True).strip()

    def pods(self, app: str) -> set[str]:
        return set(self.get("pods", "-l", f"app={app}", "-o", "name").split())

    def show(self, *args: str) -> None:
        console.print(f"\n$ kubectl {shlex.join(args)}", style="bold")
        subprocess.run([*self.kubectl, *args], stderr=subprocess.STDOUT, check=True)

    def show_log(self, pattern: str) -> None:
        lines = self.log.read_text().split("\n")[self.lines_seen : -1]
        self.lines_seen += len(lines)
        for line in filter(re.compile(pattern).search, lines):
            console.print(f"  {line}", style="dim")

    def wait(self, what: str, check: Callable[[], object], timeout: float = 180):
        deadline = time.monotonic() + timeout
        while not (result := check()):
            if self.daemon.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"Gave up waiting for {what}. The daemon's log:\n{self.log.read_text()}")
            time.sleep(0.3)
        return result


def ignore(demo: Demo) -> None:
    before = demo.pods("orders")
    demo.edit("application.yaml", "upgradeMode: savepoint", "upgradeMode: last-state")
    state = "-o=jsonpath={.spec.job.upgradeMode} {.status.observedGeneration}"
    demo.wait("the edit", lambda: demo.get("flinkdeployment/orders", state) == "last-state 2")
    demo.show_log(r"\[default\.orders\]")
    console.print(f"\nPods replaced: {len(before - demo.pods('orders'))}")


def scale(demo: Demo) -> None:
    demo.wait("two TaskManagers", lambda: len(demo.pods("adhoc")) == 3)
    before = demo.pods("adhoc")
    demo.edit("standalone-session.yaml", "replicas: 2", "replicas: 3")
    demo.wait("a third TaskManager", lambda: len(demo.pods("adhoc")) == 4)
    demo.show_log(r"\[default\.adhoc\]")
    after = demo.pods("adhoc")
    console.print(f"\nPods replaced: {len(before - after)}, added: {len(after - before)}")


def upgrade(demo: Demo) -> None:
    before = demo.pods("orders")
    demo.edit("application.yaml", "orders:1.4.0", "orders:1.5.0")
    demo.wait("the new JobManager", lambda: demo.pods("orders") - before)
    demo.show_log(r"\[default\.orders\]")
    console.print(f"\nPods replaced: {len(before - demo.pods('orders'))}")
    console.print("This job never ran, so it had no state to carry over. A running one would keep its state.")


def delete(demo: Demo) -> None:
    owners = "-o=custom-columns=KIND:.kind,NAME:.metadata.name,OWNER:.metadata.ownerReferences[0].kind"
    demo.show("get", OBJECTS, "-l", "app=orders", owners)
    # Without --prune, removing a file deletes nothing. While the file is there, the resource would come back.
    for file in ("snapshot.yaml", "application.yaml"):
        (demo.main / file).unlink()
    demo.wait("the daemon to miss the file", lambda: re.search(r"(?i)orders\].*orphan", demo.log.read_text()))
    demo.show("delete", "flinkdeployment/orders", "--timeout=180s")
    demo.wait("garbage collection", lambda: not demo.get(OBJECTS, "-l", "app=orders"))
    demo.show_log(r"\[default\.orders\]")
    demo.show("get", OBJECTS, "-l", "app=orders")


STEPS = {
    "1. Create: a directory becomes Flink clusters": Demo.start,
    "2. An `ignore` change: no pod is touched": ignore,
    "3. A `scale` change: done in place": scale,
    "4. An `upgrade` change: the job restarts": upgrade,
    "5. Delete: Kubernetes collects all that the resource owned": delete,
}


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="flink-demo-") as scratch:
        demo = Demo(Path(scratch))
        try:
            for title, step in STEPS.items():
                console.print()
                console.rule(title, align="left")
                step(demo)
        finally:
            demo.daemon.terminate()
            demo.daemon.wait()
    console.print("\nThe sandbox is gone. To try edits of your own, and end with Ctrl-C:")
    console.print("  .venv/bin/flink-reconciler run examples/ --sandbox", style="bold")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)

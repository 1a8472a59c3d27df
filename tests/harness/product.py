"""The product as its users run it: the installed command, in a subprocess."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import urllib3

from reconciler.sandbox.control_plane import free_port
from tests.harness.waiting import eventually

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("flink-reconciler")


def environment(kubeconfig: Path, extra: Mapping[str, object] | None = None) -> dict[str, str]:
    """Ours, without anything that could lead the product to the developer's own cluster."""
    foreign = ("FLINK_RECONCILER_", "KUBERNETES_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile the source again
    added = {"KUBECONFIG": kubeconfig, "PYTHONUNBUFFERED": 1, **(extra or {})}
    return kept | {name: str(value) for name, value in added.items()}


def run_command(
    args: Sequence[object], env: Mapping[str, str], input: str | None, cwd: Path | None, timeout: float
) -> subprocess.CompletedProcess[str]:
    command = [str(part) for part in (COMMAND, *args)]
    return subprocess.run(
        command,
        env=env,
        input=input or "",
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


class Daemon:
    """`flink-reconciler run ARGS` with its HTTP server on a free port and both outputs in `log`."""

    def __init__(
        self, args: Sequence[object], env: Mapping[str, str], log_file: Path, command: Path = COMMAND
    ) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log_file = log_file
        line = [str(part) for part in (command, "run", "--http-port", self.port, *args)]
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                line, env=env, cwd=log_file.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(f"--- daemon {self.process.pid}\n{self.log[-20000:]}")  # pytest shows it if the test failed

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def http(self, path: str) -> tuple[int, str]:
        """Status and body; status 0 if nothing answers."""
        try:
            reply = urllib3.request("GET", self.url + path, retries=False, timeout=30)
        except urllib3.exceptions.HTTPError as error:
            return 0, str(error)
        return reply.status, reply.data.decode()

    def wait_ready(self, timeout: float = 120) -> None:
        def ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"the daemon exited with status {self.process.returncode}:\n{self.log}")
            return self.http("/readyz")[0] == 200

        eventually(ready, timeout, what="/readyz")

    def stop(self) -> int:
        """SIGTERM; returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

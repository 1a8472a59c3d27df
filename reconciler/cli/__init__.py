"""The command line. A command's module is imported only when that command runs."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Any

import click

from reconciler.cli.exits import errors_as_one_line

_ON_ONE_JOB = ("describe", "history", "logs", "ui", "savepoint", "restart", "suspend", "resume", "restore")
COMMANDS = (
    "validate",
    "plan",
    "preflight",
    "apply",
    "wait",
    "run",
    "status",
    *_ON_ONE_JOB,
    "declare-lost",
    "autoscale",
    "crds",
    "completion",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Imports and manifests make many objects and few cycles; collecting took a fifth of a plan.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Manifests are checked in a thread, and the event loop waits this long for each of its turns.
        sys.setswitchinterval(0.0005)
        name = cmd_name.replace("-", "_")
        module = "jobs.commands" if cmd_name in _ON_ONE_JOB else name
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with errors_as_one_line():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="flink-reconciler", prog_name="flink-reconciler")
def main() -> None:
    """Keep Apache Flink jobs on Kubernetes in step with a directory of manifests.

    Each flag can also be set by a variable: --source-id is FLINK_RECONCILER_SOURCE_ID.
    """

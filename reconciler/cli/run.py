"""`run`: the daemon's flags."""

import logging
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from desired.validation.metadata import NAMESPACE
from reconciler.cli.flags import (
    Duration,
    cluster_flags,
    defaults_flag,
    flag,
    loop_flags,
    max_upgrades_flag,
    state_index_flag,
    sync_flags,
    sync_options,
)

if TYPE_CHECKING:
    from reconciler.daemon.config import DaemonConfig

_SYNC_FLAGS = (
    "exclude", "source_id", "prune", "max_prune", "include_kinds", "prune_delay", "prune_timeout",
    "poll_interval", "sync_only", "part", "values", "release_name", "allow_remote_bases",
)  # fmt: skip
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SHORTEST_LEASE = 2

log = logging.getLogger(__name__)


def _namespaces(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(" ".join(values).replace(",", " ").split()))
    if values and not names:
        raise click.BadParameter("name a namespace, or leave the flag out to watch them all")
    for name in names:
        if not NAMESPACE.fullmatch(name):
            raise click.BadParameter(f"{name!r} is not the name of a namespace")
    return names


def _selector(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    from desired.api.selectors import Selector

    try:
        return Selector(text).text
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.argument("directory", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@cluster_flags
@flag("--sandbox", is_flag=True, help="Start a throw-away Kubernetes control plane, and run against it.")
@flag("--sync-only", is_flag=True, help="Only apply DIR; another operator runs the resources.")
@flag(
    "--watch-namespace",
    metavar="NAME",
    multiple=True,
    callback=_namespaces,
    help="Watch only this namespace. Repeatable.  [default: all]",
)
@flag("--selector", metavar="LABELS", callback=_selector, help="Watch only resources with these labels.")
@defaults_flag
@max_upgrades_flag("How many jobs may be restarting at once.")
@flag("--adopt", is_flag=True, help="Take over the running jobs of Apache's operator. Stop that one first.")
@state_index_flag
@sync_flags
@loop_flags
@flag("--leader-elect", is_flag=True, help="Run the loops only while holding a Lease.")
@flag("--lease-name", default="flink-reconciler", metavar="NAME", help="Give each shard its own.")
@flag("--lease-duration", type=Duration(), default="15s", help="How soon a dead leader is replaced.")
@flag(
    "--http-port",
    type=click.IntRange(0, 65535),
    default=8085,
    metavar="PORT",
    help="For /healthz, /readyz and /metrics; 0 for none.",
)
@flag("--bind-address", metavar="IP", help="Where to listen.  [default: everywhere in a pod, else 127.0.0.1]")
@flag(
    "--webhook-cert-dir",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Serve the admission webhook, with the tls.crt and tls.key found here.",
)
@flag("--webhook-port", type=click.IntRange(1, 65535), default=9443, metavar="PORT", help="For the webhook.")
@flag("--flink-ca-file", type=_FILE, help="Authority to trust for jobs whose REST API uses TLS.")
@flag("--flink-cert-file", type=_FILE, help="Client certificate for jobs that ask for one.")
@flag("--flink-key-file", type=_FILE, help="Its key, unless the certificate's file holds it.")
@flag("--log-format", type=click.Choice(["text", "json"]), default="text", help="Of the log and audit lines.")
def run(**flags: Any) -> None:
    """Run the Flink resources of a cluster and, given DIR, keep them in step with its manifests."""
    _check(flags)
    # This handler serves until the event loop takes the signal over.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from reconciler.audit import configure_logging
    from reconciler.daemon.process import run_until_stopped

    configure_logging(flags["log_format"])
    for warning in flags["defaults"].warnings:
        log.warning("%s", warning)
    with ExitStack() as stack:
        kubeconfig = _start_sandbox(stack, flags) if flags["sandbox"] else flags["kubeconfig"]
        run_until_stopped(kubeconfig, flags["context"], lambda namespace: _config(flags, namespace))


def _check(flags: dict[str, Any]) -> None:
    source = click.get_current_context().get_parameter_source
    given = [name for name in _SYNC_FLAGS if source(name) is click.core.ParameterSource.COMMANDLINE]
    if flags["sync_only"]:
        given.append("sync_only")
    if given and not flags["directory"]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs DIR, the directory of manifests.")
    refusals = {
        "run watches a directory, and cannot read standard input. Use apply -.": flags["directory"]
        == Path("-"),
        "--sandbox is a cluster of its own: leave out --kubeconfig and --context.": (
            flags["sandbox"] and (flags["kubeconfig"] or flags["context"])
        ),
        "--adopt needs the operate loop: leave out --sync-only.": flags["adopt"] and flags["sync_only"],
        "--state-index needs the operate loop: leave out --sync-only.": flags["state_index"]
        and flags["sync_only"],
        "--flink-key-file needs --flink-cert-file.": flags["flink_key_file"] and not flags["flink_cert_file"],
        f"--lease-duration must be at least {_SHORTEST_LEASE}s.": flags["lease_duration"] < _SHORTEST_LEASE,
    }
    for message, applies in refusals.items():
        if applies:
            raise click.UsageError(message)


def _start_sandbox(stack: ExitStack, flags: dict[str, Any]) -> Path:
    from desired.api.crds import crds
    from reconciler.sandbox import sandbox

    namespaces = [*flags["watch_namespace"], *filter(None, [flags["namespace"]])]
    box = stack.enter_context(sandbox(crds(), namespaces))
    click.echo(box.banner, err=True)
    return box.kubeconfig


def _config(flags: dict[str, Any], context_namespace: str) -> "DaemonConfig":
    from reconciler.daemon.config import DaemonConfig
    from reconciler.flink.client import TlsFiles

    sync = None
    if flags["directory"]:
        sync = sync_options(
            flags["namespace"] or context_namespace,
            flags["defaults"],
            path=flags["directory"],
            max_concurrent_upgrades=flags["max_concurrent_upgrades"],
            watch_namespaces=flags["watch_namespace"],
            selector=flags["selector"],
            **{name: flags[name] for name in _SYNC_FLAGS},
        )
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return DaemonConfig(
        defaults=flags["defaults"],
        sync=sync,
        operate=not flags["sync_only"],
        namespaces=flags["watch_namespace"],
        selector=flags["selector"],
        max_concurrent_upgrades=flags["max_concurrent_upgrades"],
        adopt=flags["adopt"],
        state_index=flags["state_index"],
        flink_tls=TlsFiles(flags["flink_ca_file"], flags["flink_cert_file"], flags["flink_key_file"]),
        bind_address=flags["bind_address"] or (None if in_pod else "127.0.0.1"),
        http_port=flags["http_port"],
        webhook_port=flags["webhook_port"],
        webhook_cert_dir=flags["webhook_cert_dir"],
        lease_name=flags["lease_name"] if flags["leader_elect"] else None,
        lease_duration=flags["lease_duration"],
    )

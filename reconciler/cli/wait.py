"""`wait`: until a revision, or named resources, run."""

from typing import TYPE_CHECKING

import click

from reconciler.cli.flags import Duration, cluster_flags, flag
from reconciler.cli.names import ResourceName
from reconciler.cli.selection import ResourceFilter, selection_flags

if TYPE_CHECKING:
    from desired.api.selectors import Selector


@click.command()
@selection_flags
@flag("--revision", metavar="COMMIT", help="Wait until the source has applied this commit, or a later one.")
@flag("--source-id", metavar="ID", help="The source whose resources to wait for.  [default: the only one]")
@flag("--timeout", type=Duration(), default="10m", help="Give up after this long.")
@cluster_flags
def wait(
    names: tuple[ResourceName, ...],
    selector: "Selector | None",
    all_namespaces: bool,
    revision: str | None,
    source_id: str | None,
    timeout: float,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
) -> None:
    """Wait until a revision, or the named resources, run.

    Writes nothing. Exits with 2 as soon as one fails, or at the deadline; with 3 if a change is held; else
    with 0.
    """
    if revision == "":
        raise click.BadParameter("it is empty; is the pipeline's variable set?", param_hint="--revision")
    if not (names or selector or revision):
        raise click.UsageError("Say what to wait for: NAME, --selector or --revision.")
    import asyncio

    from reconciler.cli.waiter import Waiter, commit_named
    from reconciler.kube import connect

    commit = commit_named(revision) if revision else None
    selection = ResourceFilter(names, selector, source_id=source_id if commit else None)

    async def run() -> int:
        async with await connect(kubeconfig, context) as kube:
            scope = None if all_namespaces else namespace or kube.namespace
            return await Waiter(kube, scope, selection, commit).run(timeout)

    raise SystemExit(asyncio.run(run()))

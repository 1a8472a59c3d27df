"""What `wait` does: read the resources until each runs, one fails, or the time is up."""

import asyncio
import re
import time
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import click

from desired.api.kinds import Key
from desired.api.status import ErrorReason
from desired.source.git import commit_at, is_ancestor
from desired.source.revision import SourceError
from diffing.text import count, printable
from reconciler.cli.display import command_line, duration
from reconciler.cli.exits import HELD, OK, PROBLEM, CommandError
from reconciler.cli.names import unknown_name
from reconciler.cli.overview import Row, list_resources, rows_of, sources_of
from reconciler.cli.progress import ProgressDisplay
from reconciler.cli.selection import ResourceFilter
from reconciler.cli.status_report import change_of
from reconciler.kube import BadCredentials, Kube, Unreachable
from reconciler.state.readiness import Readiness
from reconciler.state.suspension import is_suspended
from reconciler.sync.source_status import SourceStatus

_PAUSE = 0.5
_HASH = re.compile(r"[0-9a-f]{7,64}")


def commit_named(revision: str) -> str:
    """A hash stands for itself, so a pipeline needs no checkout. Any other name is git's to resolve."""
    if _HASH.fullmatch(revision.lower()):
        return revision.lower()
    try:
        return commit_at(Path.cwd(), revision)
    except SourceError:
        raise CommandError(
            f"{revision!r} is neither a hash of at least 7 digits nor a commit of the repository here."
        ) from None


@cache
def _includes(revision: str, commit: str) -> bool:
    """git-sync skips a commit that another follows closely. Only a checkout can tell that it is in there."""
    return revision.startswith(commit) or is_ancestor(Path.cwd(), commit, revision)


@dataclass
class _Reading:
    """What keeps the wait from ending well, by resource, or by a name for what is no resource."""

    pending: dict[Key | str, str] = field(default_factory=dict)
    failed: dict[Key | str, str] = field(default_factory=dict)
    held: dict[Key | str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)


@dataclass
class Waiter:
    kube: Kube
    namespace: str | None
    selection: ResourceFilter
    commit: str | None
    _applied: bool = False
    _seen: set[Key] = field(default_factory=set)

    async def run(self, timeout: float) -> int:
        began, reading = time.monotonic(), await self._read()
        with ProgressDisplay() as progress:
            while reading.pending and not reading.failed and time.monotonic() - began < timeout:
                progress.waiting(reading.pending, max(len(reading.rows), len(reading.pending)))
                await asyncio.sleep(_PAUSE + len(reading.rows) / 500)
                try:
                    reading = await self._read()
                except BadCredentials:
                    raise
                except Unreachable as error:
                    reading = _Reading({"the API server": str(error)})
        late = {name: f"not ready after {duration(timeout)}: {why}" for name, why in reading.pending.items()}
        for label, found in (("Error", reading.failed or late), ("Held", reading.held)):
            for name, why in found.items():
                click.echo(printable(f"{label}: {name}: {why}"), err=True)
        if first := next((name for name in reading.failed or late if isinstance(name, Key)), None):
            click.echo(f"See: {command_line('describe', first.name, '-n', first.namespace)}", err=True)
        if reading.failed or late:
            return PROBLEM
        if reading.held:
            return HELD
        self._report(reading.rows, time.monotonic() - began)
        return OK

    def _report(self, rows: list[Row], seconds: float) -> None:
        for row in rows:
            if row.sync == "paused" and self.commit:
                click.echo(f"Warning: {row.key} is paused, so the revision has not reached it.", err=True)
            for topic in row.notes.keys() & {"suspend", "edit"}:
                click.echo(printable(f"Warning: {row.key} does not run: {row.notes[topic]}."), err=True)
        suspended = sum(is_suspended(row.resource) for row in rows)
        what = f"{count(len(rows) - suspended, 'resource')} ready" + f", {suspended} suspended" * bool(
            suspended
        )
        lead = f"Revision {self.commit[:12]} runs: " if self.commit else ""
        click.echo(f"{lead}{what}, after {duration(seconds)}.")

    async def _read(self) -> _Reading:
        resources = await list_resources(self.kube, self.namespace)
        sources = await sources_of(self.kube, self.namespace, resources)
        source = self._source(sources) if self.commit else None
        if self.commit and not (source and (self._applied or _includes(source.revision, self.commit))):
            return _Reading({f"revision {self.commit[:12]}": _why_not_applied(source)})
        if source and not self._applied:
            # The source writes its ConfigMap after the resources, so those are listed again after it.
            self._applied = True
            return await self._read()
        if source and self.namespace:
            for namespace in sorted({*source.namespaces} - {self.namespace}):
                resources += await list_resources(self.kube, namespace)
        selection = replace(self.selection, source_id=source.source_id) if source else self.selection
        return self._judge(rows_of(resources, sources), selection, source)

    def _source(self, sources: list[SourceStatus]) -> SourceStatus | None:
        named = [each for each in sources if self.selection.source_id in (None, each.source_id)]
        if len({each.source_id for each in named}) > 1:
            ids = ", ".join(sorted({each.source_id for each in named}))
            raise CommandError(f"There are several sources: {ids}. Choose one with --source-id.")
        return named[0] if named else None

    def _judge(self, rows: list[Row], selection: ResourceFilter, source: SourceStatus | None) -> _Reading:
        chosen = [row for row in rows if selection.includes(row) and not (source and row.sync == "orphan")]
        reading, keys = _Reading(rows=chosen), [row.key for row in chosen]
        for row in chosen:
            _judge_row(reading, row, of_revision=source is not None)
        for name in (name for name in selection.names if not any(map(name.matches, keys))):
            if any(map(name.matches, self._seen)):
                reading.failed[str(name)] = "it has been deleted"
            else:  # What a pipeline has just pushed may not have been created yet.
                found = reading.failed if source else reading.pending
                found[str(name)] = unknown_name(
                    name,
                    self.namespace,
                    [row.key for row in rows if not source or row.source == source.source_id],
                )
        if selection.selector and not (chosen or selection.names):
            (reading.failed if source else reading.pending)[str(selection.selector.text)] = (
                "nothing has these labels"
            )
        if source:
            _judge_source(reading, source, {str(row.key) for row in rows}, selection)
        self._seen.update(keys)
        return reading


def _why_not_applied(source: SourceStatus | None) -> str:
    if source is None:
        return "no source has reported here; it takes a daemon or an `apply` with --source-id"
    return f"source {source.source_id} is at {source.revision[:12]}" + f". {source.trouble}" * bool(
        source.trouble
    )


def _judge_row(reading: _Reading, row: Row, *, of_revision: bool) -> None:
    health = row.health
    if of_revision and row.sync == "problem":
        reading.failed[row.key] = "its change was not applied; `plan` says why"
    elif of_revision and row.sync == "held":
        reading.held[row.key] = "its change waits for consent; `plan` says how to give it"
    elif of_revision and row.sync in {"waiting", "pruning"}:
        reading.pending[row.key] = "it is being deleted" if row.sync == "pruning" else "its change waits"
    elif health.readiness is Readiness.STALLED:
        found = reading.held if health.reason == ErrorReason.HELD else reading.failed
        reason = f"{health.reason}: " if health.reason else ""
        found[row.key] = f"{reason}{health.summary}. Last changed {change_of(row.origin)}."
    elif not health.ready or "mounts" in row.notes or "restart" in row.notes:
        reading.pending[row.key] = health.summary or row.notes.get("mounts") or "it is to restart"


def _judge_source(
    reading: _Reading, source: SourceStatus, existing: set[str], selection: ResourceFilter
) -> None:
    """What the revision declares and the cluster does not have, and files that cannot be read."""
    names = {name.name for name in selection.names}
    whole = not (selection.names or selection.selector)
    for key, state in source.states.items():
        name = key.rpartition("/")[2]
        if key in existing or state not in {"held", "waiting", "problem"} or not (whole or name in names):
            continue
        for typed in (str(each) for each in selection.names if each.name == name):
            reading.failed.pop(typed, None)
        found = {"held": reading.held, "waiting": reading.pending}.get(state, reading.failed)
        found[key] = "it has not been created; `plan` says why"
    if whole and source.problems and not reading.failed:
        reading.failed[f"source {source.source_id}"] = (
            f"{count(source.problems, 'problem')}; `plan` lists them"
        )

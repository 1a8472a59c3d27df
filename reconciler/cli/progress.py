"""What `apply` prints: the plan, each write, and what it is waiting for. Other waits look the same."""

import sys
import time
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import click

from diffing.plan import Plan
from diffing.reports import render
from diffing.reports.wording import located, safe
from diffing.text import count, shorten
from reconciler.cli.diagnosis import NOT_SEEN, NOT_TAKEN_UP
from reconciler.cli.plan import has_color
from reconciler.sync.apply import Applied
from reconciler.sync.executor import WriteOutcome, WriteResult

if TYPE_CHECKING:
    from rich.status import Status

_NAMED_AT_ONCE = 5
# An operator gets this long to take up a change before its silence is news.
_USUAL_DELAY = 3.0
_WRITES = (WriteResult.CREATED, WriteResult.UPDATED, WriteResult.REPAIRED, WriteResult.PRUNED)


class ProgressDisplay:
    """On a terminal a wait is a live display; in a log it is a line each time that something changes."""

    def __init__(self) -> None:
        self._results: Counter[WriteResult] = Counter()
        self._waits: dict[Any, str] = {}
        self._spinner: Status | None = None
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_spinner()

    def planned(self, plan: Plan) -> None:
        click.echo(render(plan, color=has_color()))

    def written(self, outcome: WriteOutcome) -> None:
        self._results[outcome.result] += 1
        detail = outcome.detail
        if outcome.result is WriteResult.REPAIRED:
            detail = f"drift by {detail}"
        elif outcome.result is WriteResult.PRUNED and detail:
            detail = f"its state is kept at {detail}"
        if outcome.result in _WRITES or (outcome.result is WriteResult.PRUNING and detail):
            self._stop_spinner()
            click.echo(f"{outcome.key} {outcome.result}" + (f": {safe(detail)}" if detail else ""))

    def waiting(self, pending: Mapping[Any, str], total: int) -> None:
        early = time.monotonic() - self._began < _USUAL_DELAY
        if early and {NOT_SEEN, NOT_TAKEN_UP}.issuperset(pending.values()) and pending:
            return
        pending = {key: reason.removeprefix("Waiting for ") for key, reason in pending.items()}
        if sys.stderr.isatty():
            self._spin(pending, total)
            return
        for key, reason in pending.items():
            if self._waits.get(key) != reason:
                click.echo(f"Waiting for {key}: {safe(reason)}", err=True)
        self._waits = dict(pending)

    def finish(self, applied: Applied, *, settled: bool) -> None:
        if applied.warning:
            click.echo(f"Warning: {safe(applied.warning)}", err=True)
        for line in located(applied.problems):
            click.echo(f"Error: {line}", err=True)
        for line in located(applied.late_holds):
            click.echo(f"Held: {line}", err=True)
        parts = [f"{self._results[result]} {result}" for result in _WRITES if self._results[result]]
        summary = f"Applied: {', '.join(parts)}." if parts else "Nothing was written."
        if applied.held:
            summary += f" {count(len(applied.held), 'resource')} held."
        click.echo(summary + (" All settled." if settled and not applied.status else ""))

    def _spin(self, pending: Mapping[Any, str], total: int) -> None:
        from rich.console import Console
        from rich.text import Text

        lines = [
            shorten(f"{key}: {safe(reason)}", 200) for key, reason in list(pending.items())[:_NAMED_AT_ONCE]
        ]
        text = Text("\n".join([f"Waiting for {len(pending)} of {total}", *lines] if total > 1 else lines))
        if self._spinner is None:
            self._spinner = Console(stderr=True).status(text)
            self._spinner.start()
        self._spinner.update(text)

    def _stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()
        self._spinner = None

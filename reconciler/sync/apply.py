"""`apply`: passes over one revision until each write is through or cannot be, then the optional wait."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from desired.api.kinds import KINDS, Key
from desired.api.problem import Problem
from desired.source.revision import SourceRevision
from diffing.plan import Plan, PlanAction
from reconciler.kube import Kube, KubeError
from reconciler.state.health import health_of
from reconciler.state.readiness import Readiness, ReadinessReport, readiness_of
from reconciler.sync.executor import Executor, WriteOutcome, WriteResult
from reconciler.sync.observe import Listed, observe_and_plan, read_resources
from reconciler.sync.options import SyncOptions
from reconciler.sync.plan.observed import Observed
from reconciler.sync.plan.sync_plan import SyncPlan
from reconciler.sync.source_status import SourceStatus, save_config_map

_PAUSE = 0.3
_GONE = ReadinessReport(Readiness.STALLED, "someone has deleted it")
_GOING = ReadinessReport(Readiness.PENDING, "it is being deleted")
_UNSEEN = ReadinessReport(Readiness.PENDING, "it has yet to restart for its mounted content")


class Display(Protocol):
    def planned(self, plan: Plan) -> None: ...

    def written(self, outcome: WriteOutcome) -> None: ...

    def waiting(self, pending: Mapping[Key, str], total: int) -> None: ...


@dataclass(frozen=True)
class Applied:
    """How `apply` ended. `problems` and `late_holds` are those that the first plan did not show."""

    status: int
    problems: list[Problem]
    held: list[Key]
    late_holds: list[Problem]
    warning: str | None


@dataclass
class ApplyCommand:
    kube: Kube
    source: SourceRevision
    options: SyncOptions
    display: Display
    timeout: float

    async def run(self, listed: Listed, *, wait: bool) -> Applied:
        deadline = time.monotonic() + self.timeout
        observed, first, stored = await observe_and_plan(self.kube, self.source, self.options, listed)
        self.display.planned(first.report(self.source.revision))
        launches = {
            key: _launch_of(observed, key) for key in observed.changed_mounts if _restarts(first, key)
        }
        observed, plan, errors = await self._converge(observed, first, deadline)
        wrote = bool(first.applies or first.other_applies or first.removals or first.other_removals)
        warning = await self._save_source_status(SourceStatus.after(observed, plan, errors), stored, wrote)
        holds: dict[Key, str] = {}
        if wait:
            unready, holds = await self._wait_until_ready(plan, errors, {} if errors else launches, deadline)
            errors |= unready
        shown = set(first.problems)
        problems = [problem for problem in plan.problems if problem not in shown]
        problems += [_located(observed, key, message) for key, message in errors.items()]
        held = [key for key, entry in plan.entries.items() if entry.held]
        status = 2 if errors else plan.report(self.source.revision).exit_status(None) or (3 if holds else 0)
        late_holds = [_located(observed, key, message) for key, message in holds.items()]
        return Applied(status, problems, [*held, *holds], late_holds, warning)

    async def _converge(
        self, observed: Observed, plan: SyncPlan, deadline: float
    ) -> tuple[Observed, SyncPlan, dict[Key, str]]:
        """The last pass, and what it could not do."""
        while True:
            outcomes = await Executor(self.kube, observed, self.display.written).run(plan)
            pending = _pending(observed, plan, outcomes)
            idle = all(outcome.result in (WriteResult.RACED, WriteResult.FAILED) for outcome in outcomes)
            if not pending or (
                idle and time.monotonic() > deadline and not _is_stopping_a_job(observed, plan)
            ):
                break
            if idle:
                self.display.waiting(pending, len(pending))
                await asyncio.sleep(_PAUSE + len(observed.resources) / 1000)
            observed, plan, _ = await observe_and_plan(self.kube, self.source, self.options)
        errors = {outcome.key: outcome.detail for outcome in outcomes if outcome.result is WriteResult.FAILED}
        late = {key: f"not done after {self.timeout:.0f}s: {reason}" for key, reason in pending.items()}
        return observed, plan, errors | late

    async def _save_source_status(
        self, source_status: SourceStatus, stored: SourceStatus | None, wrote: bool
    ) -> str | None:
        """A warning, if it cannot be written."""
        is_news = source_status.supersedes(stored, revision_counts=wrote or self.source.committed)
        try:
            if self.options.source_id and is_news:
                await save_config_map(self.kube, source_status.config_map(self.options.namespace))
        except KubeError as error:
            return f"`status` will not show this revision: {error}"
        return None

    async def _wait_until_ready(
        self, plan: SyncPlan, failed: Collection[Key], launches: Mapping[Key, str | None], deadline: float
    ) -> tuple[dict[Key, str], dict[Key, str]]:
        """What has failed or is late, and what the operator holds. Each of `launches` has to be replaced."""
        skipped = {*failed, *plan.paused, *plan.failed}
        wanted = {
            key: entry.action is not PlanAction.DELETE
            for key, entry in plan.entries.items()
            if key.kind in KINDS and not entry.held and key not in skipped
        }
        wanted = dict.fromkeys(launches, True) | wanted
        while True:
            live, _ = await read_resources(self.kube, {key.namespace for key in wanted})
            verdicts = {
                key: readiness_of(live[key]) if key in live else _GONE for key in wanted if wanted[key]
            }
            now = Observed(self.options, self.source, live)
            ready = [
                key for key in launches if key in verdicts and verdicts[key].readiness is Readiness.READY
            ]
            verdicts |= {key: _UNSEEN for key in ready if _launch_of(now, key) == launches[key]}
            verdicts |= {key: _GOING for key in wanted if not wanted[key] and key in live}
            pending = {key: v.detail for key, v in verdicts.items() if v.readiness is Readiness.PENDING}
            self.display.waiting(pending, len(wanted))
            if not pending or time.monotonic() > deadline:
                break
            await asyncio.sleep(_PAUSE + len(live) / 1000)
        stalled = {key: v.detail for key, v in verdicts.items() if v.readiness is Readiness.STALLED}
        held = [key for key in stalled if key in live and health_of(live[key]).held is not None]
        holds = {key: stalled.pop(key) for key in held}
        late = {key: f"not ready after {self.timeout:.0f}s: {why}" for key, why in pending.items()}
        return stalled | late, holds


def _restarts(plan: SyncPlan, key: Key) -> bool:
    entry = plan.entries.get(key)
    return bool(entry and entry.assessment.strategy and not (entry.held or entry.assessment.suspended))


def _launch_of(observed: Observed, key: Key) -> str | None:
    """New content makes no new generation, so only a new launch shows that it has been taken up."""
    return observed.in_service(observed.resources[key]).record.launch


def _pending(observed: Observed, plan: SyncPlan, outcomes: list[WriteOutcome]) -> dict[Key, str]:
    """What another pass would take further. A deletion that nothing waits for is left to finish by itself."""
    failed = {outcome.key for outcome in outcomes if outcome.result is WriteResult.FAILED}
    unfinished = (WriteResult.RACED, WriteResult.PRUNING, WriteResult.PRUNED)
    again = {o.key: o.detail or "it keeps changing" for o in outcomes if o.result in unfinished}
    waits = {
        key: str(reason)
        for key, reason in plan.waiting.items()
        if not (key in observed.orphans and observed.orphans[key].terminating)
    }
    # What waits on a refused write would wait for ever.
    stuck = failed & observed.orphans.keys() and not plan.deadlines
    return again if stuck else again | waits


def _is_stopping_a_job(observed: Observed, plan: SyncPlan) -> bool:
    """Such a wait has its own deadline, at which the job is put back as it was."""
    leaving = (observed.orphans[key] for key in plan.waiting if key in observed.orphans)
    return bool(plan.deadlines) and not all(each.terminating for each in leaving)


def _located(observed: Observed, key: Key, message: str) -> Problem:
    manifest = observed.declared.get(key) or next((m for m in observed.included if m.key == key), None)
    return Problem(
        manifest.file if manifest else "", manifest.line if manifest else None, f"{key}: {message}"
    )

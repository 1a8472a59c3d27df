"""`apply`: passes over one revision until each write is through or cannot be, then the optional wait."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from desired.kinds import KINDS, Key
from desired.source import Problem, Snapshot
from diffing.plan import Action, Plan
from owners.prune import is_terminating
from reconciler.kube import Kube, KubeError, Unreachable
from reconciler.sync import fetch
from reconciler.sync.execute import Executor, Outcome, Result
from reconciler.sync.ledger import Ledger, save
from reconciler.sync.options import Options
from reconciler.sync.settle import Standing, Verdict, verdict
from reconciler.sync.survey import survey
from reconciler.sync.work import Work
from reconciler.sync.world import World

_PAUSE = 0.3


class Display(Protocol):
    def planned(self, plan: Plan) -> None: ...

    def written(self, outcome: Outcome) -> None: ...

    def waiting(self, pending: Mapping[Key, str], total: int) -> None: ...


@dataclass
class Applied:
    """How it ended. `problems` and `warnings` are those that the first plan did not show."""

    status: int = 0
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    held: list[Key] = field(default_factory=list)


@dataclass
class Apply:
    kube: Kube
    snapshot: Snapshot
    options: Options
    display: Display
    timeout: float

    async def run(self, *, wait: bool) -> Applied:
        deadline, wrote, applied = time.monotonic() + self.timeout, False, Applied()
        world, work, stored = await survey(self.kube, self.snapshot, self.options)
        shown = set(work.problems)
        self.display.planned(work.plan(self.snapshot.revision))
        while True:
            outcomes = await Executor(self.kube, world, self.display.written).run(work)
            wrote = wrote or bool(outcomes)
            pending = _pending(world, work, outcomes)
            # A prune has its own deadline, at which it puts the job back as it was.
            pruning = any(
                key in world.orphans and not is_terminating(world.orphans[key]) for key in work.waiting
            )
            idle = all(outcome.result in (Result.RACED, Result.FAILED) for outcome in outcomes)
            if not pending or (idle and time.monotonic() > deadline and not (pruning and work.deadlines)):
                break
            if idle:
                self.display.waiting(pending, len(pending))
                await asyncio.sleep(_PAUSE + len(world.resources) / 1000)
            world, work, _ = await survey(self.kube, self.snapshot, self.options)
        errors = {outcome.key: outcome.detail for outcome in outcomes if outcome.result is Result.FAILED}
        errors |= {key: f"not done after {self.timeout:.0f}s: {reason}" for key, reason in pending.items()}
        await self._keep_ledger(
            Ledger.after(world, _without_pruned(work, outcomes), errors), stored, wrote, applied
        )
        if wait:
            errors |= await self._settle(work, errors, deadline)
        applied.problems = [p for p in work.problems if p not in shown] + [
            _located(world, *e) for e in errors.items()
        ]
        applied.held = [key for key, entry in work.entries.items() if entry.held]
        applied.status = 2 if errors else work.plan(self.snapshot.revision).exit_status(None)
        return applied

    async def _keep_ledger(
        self, ledger: Ledger, stored: Ledger | None, wrote: bool, applied: Applied
    ) -> None:
        is_news = ledger.supersedes(stored, revision_counts=wrote or self.snapshot.committed)
        if not (self.options.source_id and is_news):
            return
        try:
            await save(self.kube, ledger.config_map(self.options.namespace))
        except Unreachable:
            raise
        except KubeError as error:
            applied.warnings.append(f"`status` will not show this revision: {error}")

    async def _settle(self, work: Work, failed: Collection[Key], deadline: float) -> dict[Key, str]:
        """What has stalled, and what is not settled by the deadline."""
        skipped = {*failed, *work.paused, *work.failed}
        wanted = {
            key: entry.action is not Action.DELETE
            for key, entry in work.entries.items()
            if key.kind in KINDS and not entry.held and key not in skipped
        }
        while True:
            live, _ = await fetch.read_resources(self.kube, {key.namespace for key in wanted})
            verdicts = {key: verdict(live[key]) if key in live else _GONE for key in wanted if wanted[key]}
            verdicts |= {key: _GOING for key in wanted if not wanted[key] and key in live}
            pending = {key: v.detail for key, v in verdicts.items() if v.standing is Standing.PENDING}
            self.display.waiting(pending, len(wanted))
            if not pending or time.monotonic() > deadline:
                break
            await asyncio.sleep(_PAUSE + len(live) / 1000)
        stalled = {key: v.detail for key, v in verdicts.items() if v.standing is Standing.STALLED}
        return stalled | {
            key: f"not settled after {self.timeout:.0f}s: {why}" for key, why in pending.items()
        }


_GONE = Verdict(Standing.STALLED, "someone has deleted it")
_GOING = Verdict(Standing.PENDING, "it is being deleted")


def _pending(world: World, work: Work, outcomes: list[Outcome]) -> dict[Key, str]:
    """What another pass would take further. A deletion that nothing waits for is left to finish by itself."""
    failed = {outcome.key for outcome in outcomes if outcome.result is Result.FAILED}
    again = {
        o.key: o.detail or "it keeps changing" for o in outcomes if o.result in (Result.RACED, Result.PRUNING)
    }
    waits = {
        key: reason
        for key, reason in work.waiting.items()
        if not (key in world.orphans and is_terminating(world.orphans[key]))
    }
    # What waits on a refused write would wait for ever.
    stuck = failed & world.orphans.keys() and not work.deadlines
    return again if stuck else again | waits


def _without_pruned(work: Work, outcomes: list[Outcome]) -> Work:
    gone = {outcome.key for outcome in outcomes if outcome.result is Result.PRUNED}
    return replace(work, entries={key: entry for key, entry in work.entries.items() if key not in gone})


def _located(world: World, key: Key, message: str) -> Problem:
    manifest = world.declared.get(key) or next((m for m in world.included if m.key == key), None)
    return Problem(
        manifest.file if manifest else "", manifest.line if manifest else None, f"{key}: {message}"
    )

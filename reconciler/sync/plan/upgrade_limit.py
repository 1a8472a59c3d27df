"""Limits concurrent upgrades in front of another operator, by holding patches back.

Nothing is stored: each resource that has been stable and has a change in progress counts as an upgrade.
A failed upgrade never becomes stable, so it goes on counting, and a bad base image stops the roll-out.
"""

from desired.api.kinds import BLUE_GREEN
from desired.api.resource import Resource
from desired.api.status import BlueGreenStage, FlinkJobState, LifecycleState
from diffing.assessment import Impact
from owners.prunable import belongs_to
from reconciler.sync.plan.observed import Observed
from reconciler.sync.plan.suspend import Wait
from reconciler.sync.plan.sync_plan import Apply, SyncPlan


def limit_upgrades(plan: SyncPlan, observed: Observed, limit: int) -> None:
    restarts = [key for key, put in sorted(plan.applies.items()) if _needs_permit(put)]
    if not restarts:
        return
    source_id = observed.options.source_id
    busy = [
        key.name
        for key, live in observed.resources.items()
        if is_changing(live) and belongs_to(live, source_id)
    ]
    free = max(0, limit - len(busy))
    if observed.options.forecast and restarts[free:]:
        plan.notes.append(
            f"With `run --sync-only`, {len(restarts) - free} of {len(restarts)} upgrades wait until others "
            f"are stable: --max-concurrent-upgrades is {limit}."
        )
    for key in restarts[free:]:
        del plan.applies[key]
        plan.waiting[key] = Wait(
            f"waits its turn: --max-concurrent-upgrades is {limit}, and other upgrades are not stable"
        )


def is_changing(live: Resource) -> bool:
    unseen = live.status.observed_generation not in (None, live.generation)
    if live.kind == BLUE_GREEN:
        stage = live.blue_green_state.stage
        return unseen if stage is BlueGreenStage.ACTIVE else stage is not BlueGreenStage.INITIALIZING
    stable = live.reconciliation.last_stable_spec
    return bool(stable) and (unseen or stable != live.reconciliation.last_reconciled_spec)


def _needs_permit(put: Apply) -> bool:
    """A job that is not running has nothing to lose by a restart, so a fix or a revert never waits."""
    live = put.live
    if live is None or put.entry.impact is not Impact.UPGRADE or is_changing(live):
        return False
    if live.has_job:
        return live.job_status.state is FlinkJobState.RUNNING
    return live.status.lifecycle_state is LifecycleState.STABLE

"""What comes before each upgrade's stop: its turn in a roll-out, and its pre-flight check."""

from dataclasses import replace

from desired.api.kinds import BLUE_GREEN
from desired.api.record import PreflightStage
from desired.api.resource import Resource
from desired.api.status import ErrorReason, JobManagerStatus, Note
from desired.config.operator_options import PREFLIGHT
from diffing.assessment import Impact
from diffing.inputs import Policy, ResolvedSpec
from diffing.plan import PlanAction, PlanEntry
from diffing.redact import scrub
from owners.source import source_of
from reconciler.state.preflight import configured_check, stages_of
from reconciler.state.rollouts import (
    DEFAULT_LIMIT,
    UpgradeBudget,
    change_digest,
    counted_upgrade,
    namespace_rollout,
)
from reconciler.sync.plan.observed import Observed
from reconciler.sync.plan.sync_plan import SyncPlan

_NAMED = 3
_NONE = "none"
_PROVES = {
    PreflightStage.POD: "the new pods are tried before the job is stopped",
    PreflightStage.JAR: "the jar is fetched, and searched for its entry class, before the job is stopped",
    PreflightStage.RESTORE: "the new main() is run against the job's state before the job is stopped",
}


def forecast_rollout(plan: SyncPlan, observed: Observed) -> None:
    counted = (counted_upgrade(live) for live in observed.resources.values() if live.kind != BLUE_GREEN)
    limit = observed.options.max_concurrent_upgrades or DEFAULT_LIMIT
    budget = UpgradeBudget(limit, tuple(filter(None, counted)) if observed.options.forecast else ())
    queued = 0
    for entry in list(plan.entries.values()):
        live = observed.resources.get(entry.key)
        if live is None or not _stops_a_job(entry) or observed.policy(live) is Policy.APACHE:
            continue
        target = observed.target(entry.applied_to(live))
        works = entry.key.kind != BLUE_GREEN and _works(observed, live)
        notes = _holds(observed, budget, entry, live, target) if works else ()
        plan.add(replace(entry, preflight=_check(entry, target, works)).with_notes(*notes))
        queued += works
    if queued > limit and observed.options.forecast:
        plan.notes.append(
            f"{queued} running jobs are upgraded, {limit} at a time (--max-concurrent-upgrades). "
            f"The roll-out halts if {limit} of them fail."
        )


def _stops_a_job(entry: PlanEntry) -> bool:
    upgrades = entry.assessment.impact is Impact.UPGRADE and entry.action is not PlanAction.DELETE
    return upgrades and not (entry.held or entry.assessment.suspended)


def _works(observed: Observed, live: Resource) -> bool:
    job = observed.job_state(live)
    if job is None:
        return not live.job.suspended
    if live.has_job:
        rescale = live.record.autoscaling
        return job.running or (job.live and rescale is not None and rescale.launch is None)
    return job.jobmanager_status is JobManagerStatus.READY


def _check(entry: PlanEntry, target: ResolvedSpec, works: bool) -> Note:
    if entry.key.kind == BLUE_GREEN:
        return Note(_NONE, "a colour that runs stays in service until the next one works")
    depth = configured_check(target)
    if depth is None:
        return Note(_NONE, f"{PREFLIGHT} is off")
    if not works:
        return Note(_NONE, "the job is not running, so it is not made to wait")
    stages = stages_of(target, entry.assessment, depth)
    return Note(str(stages[-1]), _PROVES[stages[-1]]) if stages else Note(_NONE, "only its size changes")


def _holds(
    observed: Observed, budget: UpgradeBudget, entry: PlanEntry, live: Resource, target: ResolvedSpec
) -> tuple[str, ...]:
    """What keeps this upgrade back as things stand."""
    record = live.record
    is_same = record.rollout is not None and record.rollout.change == change_digest(entry.assessment)
    if is_same and record.preflight and record.preflight.cause:
        return (scrub(f"its pre-flight check fails: {record.preflight.cause}", live.raw),)
    if record.rollout and is_same:
        rollout = record.rollout.id
    elif (
        observed.options.source_id or source_of(live.raw) is not None or target.digest == record.previous_spec
    ):
        return ()  # Each commit of a source is a roll-out of its own, and so is a revert.
    else:
        rollout = namespace_rollout(live.namespace)
    # The upgrades that halt it may be in namespaces that this plan does not read.
    says_so = is_same and record.queued and live.error and live.error.reason == ErrorReason.ROLLOUT_HALTED
    own = counted_upgrade(live)
    if not (says_so or rollout in budget.halted) or (own and own.rollout == rollout):
        return ()
    names = ", ".join(budget.failed_in(rollout, live.namespace)[:_NAMED]) or "its failed upgrades"
    return (f"it waits, since its roll-out has halted (--max-concurrent-upgrades). Fix or revert {names}",)

"""An upgrade's place in its roll-out: waiting for one, and keeping it when the upgrade fails."""

from desired.api.record import Phase, RolloutRecord
from desired.api.status import ErrorReason, FlinkJobState, JobManagerStatus
from desired.config.flink_keys import CHECKPOINT_INTERVAL
from desired.config.operator_options import READINESS_TIMEOUT
from diffing.assessment import MOUNTED, Impact
from reconciler.operate.job.builder import JobStepBuilder, Severity, Target
from reconciler.operate.step_builder import ACTION_FAILED
from reconciler.state.rollouts import change_digest, counted_upgrade, namespace_rollout, rollout_of

# A failover that is over within this many seconds does not make a job one that is down.
HICCUP = 15.0

_NAMED = 3
# A good upgrade may meet these on its way.
_PASSING = {ACTION_FAILED, "PodEnded", "Unschedulable"}
_STUCK = {"Timeout", "UpgradeFailed"}
_FLAG = "--max-concurrent-upgrades"


def try_queue(step: JobStepBuilder, target: Target) -> bool:
    """Take a place for the upgrade, or wait for one. Returns whether it waits."""
    record, budget, before = step.record, step.observed.budget, counted_upgrade(step.resource)
    digest = change_digest(target.change)
    # A later commit that leaves the change as it is must not move it out of a roll-out that has halted.
    is_new = record.rollout is None or record.rollout.change != digest
    if record.rollout is None or is_new:
        record.rollout = RolloutRecord(id=_rollout(step, target), change=digest)
    rollout = record.rollout
    has_place = before is not None and before.rollout == rollout.id
    has_permit = before is not None and (is_new or bool(step.resource.record.slot))
    rollout_is_full = not has_place and budget.by_rollout[rollout.id] >= budget.limit
    fleet_is_full = not has_permit and budget.running >= budget.limit
    # Only what works has something to lose by a restart, so a job that is down never waits. But one that
    # has been waiting must not be given a bad version, unchecked, because of a failover.
    patience = step.seconds(READINESS_TIMEOUT) if rollout.id in budget.halted else HICCUP
    stumbles = not (step.works or is_new or before) and may_come_back(step, patience)
    if stumbles or ((step.works or is_rescaling(step)) and (rollout_is_full or fleet_is_full)):
        record.slot = None
        _wait(step, rollout.id if rollout_is_full else None)
        return True
    record.slot, rollout.failed = True, None
    return False


def is_rescaling(step: JobStepBuilder) -> bool:
    """Whether the job's tasks are down only because the autoscaler is resizing them in place."""
    rescale, between = step.record.autoscaling, {FlinkJobState.RESTARTING, FlinkJobState.CREATED}
    return rescale is not None and rescale.launch is None and step.job.state in between


def may_come_back(step: JobStepBuilder, within: float) -> bool:
    """Whether a job that does not work just now may only be failing over, or have missed a reply."""
    if not step.running.has_job:
        return step.observed.jobmanager_status in {
            JobManagerStatus.DEPLOYED_NOT_READY,
            JobManagerStatus.DEPLOYING,
        }
    return not (step.ended or step.observed.vanished) and step.age(step.job.update_time) < within


def _rollout(step: JobStepBuilder, target: Target) -> str:
    """What no commit asked for, and a revert, must not wait for the failures of others."""
    key = step.resource.key
    causes = {each.path[0] for each in target.change.changes if each.impact is Impact.UPGRADE}
    shared = namespace_rollout(key.namespace)
    if "spec" not in causes:
        return shared if MOUNTED in causes else f"resource/{key}"
    rollout = rollout_of(step.resource)
    is_revert = target.resolved.digest == step.record.previous_spec
    return f"resource/{key}" if is_revert and rollout == shared else rollout


def _wait(step: JobStepBuilder, full_rollout: str | None) -> None:
    budget, error = step.observed.budget, step.resource.error
    step.queued = step.pending = True
    was_halted = error.message if error and error.reason == ErrorReason.ROLLOUT_HALTED else None
    if full_rollout is not None and full_rollout in budget.halted:
        names = ", ".join(budget.failed_in(full_rollout, step.resource.namespace)[:_NAMED])
        which = f"Here, that includes {names}" if names else "They are in other namespaces"
        # The words stay as they were first written, so that the wait is announced once.
        step.fail(
            ErrorReason.ROLLOUT_HALTED,
            was_halted
            or f"The job is left as it is: its roll-out has halted, since as many of its upgrades have "
            f"failed as {_FLAG} allows ({budget.limit}). {which}. Fix or revert them",
        )
        return
    if was_halted:
        step.record.waiting_since = None
    step.wait_to_begin(
        f"its turn: the limit of {budget.limit} concurrent upgrades is reached ({_FLAG})",
        "An upgrade ends when its job runs again, or when it fails",
        poll=30,
    )


def track_rollout(step: JobStepBuilder) -> None:
    """This comes last in a step, once its error is known."""
    record, rollout = step.record, step.record.rollout
    if rollout is None:
        return
    if record.preflight and record.preflight.cause:
        record.slot, rollout.failed = None, True
    elif record.slot:
        rollout.failed = rollout.failed or _has_failed(step) or None
    elif not step.pending:
        record.rollout = None


def _has_failed(step: JobStepBuilder) -> bool:
    if step.record.stop_failure:
        return True
    if step.pending:  # The new version has yet to start, so any other error is the old one's.
        return step.error is not None and step.error.reason in _STUCK
    if step.error and (step.severity >= Severity.STALLED or step.error.reason not in _PASSING):
        return True
    # A job that runs and never checkpoints has no error, and would keep its permit for ever.
    patience = step.seconds(READINESS_TIMEOUT) + (step.running.settings.seconds(CHECKPOINT_INTERVAL) or 0)
    return step.record.phase is Phase.DEPLOYED and step.age(step.record.since) > patience

"""The pre-flight: check what is to replace a job that works, before it is stopped.

    pod or jar ──> savepoint ──> restore ──> passed: the upgrade goes on
        │              │            │
        └──────────────┴────────────┴──────> inconclusive: it goes on, with a warning
                                             failed: the old spec stays in force; retried with back-off

`stages_of` says which stages an upgrade gets. Each is recorded with an id before its pods are made, and
they are named after that id, so a pass after a crash finds them. All others are removed.
"""

import hashlib
import re

from desired.api.record import Phase, PreflightRecord, PreflightResult, PreflightSavepoint, PreflightStage
from desired.api.status import ErrorReason, FlinkJobState
from desired.config.operator_options import PREFLIGHT, RESTART_FAILED_JOB
from diffing.text import with_full_stop
from reconciler.flink.replies import Progress
from reconciler.flink.traces import FaultKind
from reconciler.operate.job.actions import DisposeCheckSavepoint, RemoveCheck, StartCheck, TakeCheckSavepoint
from reconciler.operate.job.builder import QUICKLY, JobStepBuilder, Target
from reconciler.operate.job.rollout import HICCUP, is_rescaling, may_come_back
from reconciler.operate.step_builder import PREFLIGHT_INCONCLUSIVE, PREFLIGHT_PASSED
from reconciler.state.preflight import (
    PASSED,
    CheckReport,
    by_deadline,
    configured_check,
    inconclusive,
    needs_savepoint,
    savepoint_directory,
    stages_of,
)

_FIRST_RETRY = 5.0
# A restore runs main(), which may have side effects, so it is repeated less often.
_LONGEST_RETRY, _LONGEST_RESTORE_RETRY = 60.0, 600.0
_POLL = 1.0


def try_check(step: JobStepBuilder, target: Target) -> bool:
    """Begin the check of an upgrade that is about to stop its job. Returns whether the stop has to wait."""
    record = step.record
    if record.preflight is None and (stages := _stages(target)):
        if step.works:
            record.preflight = PreflightRecord(target=identity_of(step, target))
            _begin(step, record.preflight, target, stages[0])
        elif is_rescaling(step):
            step.pending = True
            step.report_progress("Waiting for the rescale to end, to check the new version first")
            return True
    if record.preflight is None or record.preflight.stage is None:
        return False
    step.pending = True
    step.report_progress(f"Checking the new version before the job is stopped ({record.preflight.stage})")
    return True


def has_failed(step: JobStepBuilder) -> bool:
    return bool(step.record.preflight and step.record.preflight.cause)


def outlasts_suspension(step: JobStepBuilder) -> bool:
    """Whether a commit has failed its check, and `suspend` or `resume` is to act on the spec in force."""
    check, deployed, declared = step.record.preflight, step.deployed, step.declared
    if not (check and check.cause and deployed) or step.resource.job.suspended:
        return False
    is_same = check.target == identity_of(step, Target(declared)) and declared.digest != deployed.digest
    return is_same and (declared.suspended or deployed.suspended)


def follow_check(step: JobStepBuilder, target: Target | None) -> None:
    """Take the recorded check a step further, or drop it if its upgrade is no longer due."""
    check = step.record.preflight
    if check is None:
        return
    suspends = outlasts_suspension(step)
    if target is None or not (suspends or _still_counts(step, check, target)):
        step.record.preflight = None
        return
    rests = suspends or step.record.phase is not Phase.DEPLOYED
    if rests:
        check.stage = check.id = None  # The old spec is being restarted, and may need the room.
    elif check.stage:
        _follow_stage(step, check, target)
    elif check.cause and step.age(check.retry_at) >= 0:
        _begin(step, check, target, _stages(target)[0])
    if check.cause:
        step.fail(
            ErrorReason.PREFLIGHT_FAILED,
            f"{with_full_stop(check.cause)} The job is left as it is, and the check is retried. Fix the "
            f"cause or revert the change; to go on without the check, set {PREFLIGHT}: off",
        )
        if not (rests or check.stage):
            step.requeue_after(-step.age(check.retry_at))


def _stages(target: Target) -> tuple[PreflightStage, ...]:
    return stages_of(target.resolved, target.change, configured_check(target.resolved))


def identity_of(step: JobStepBuilder, target: Target) -> str:
    """A check holds for one spec, with one content of what its pods mount."""
    mounted = step.record.mounted if target.resolved.changed_mounts else None
    text = f"{target.resolved.digest} {sorted((mounted.changed or {}).items()) if mounted else ''}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _still_counts(step: JobStepBuilder, check: PreflightRecord, target: Target) -> bool:
    if not (target.restarts and _stages(target)) or check.target != identity_of(step, target):
        return False
    if check.cause:
        # A job that may come back by itself is better off with its old spec than with one that cannot start.
        state = step.job.state
        stays_failed = state is FlinkJobState.FAILED and not step.flag(RESTART_FAILED_JOB)
        return step.record.phase is not Phase.DEPLOYED or not (
            stays_failed or state is FlinkJobState.FINISHED
        )
    return check.stage is None or step.works or (may_come_back(step, HICCUP) and not step.job_state().down)


def _begin(step: JobStepBuilder, check: PreflightRecord, target: Target, stage: PreflightStage) -> None:
    record = step.record
    check.stage, check.id, check.since, check.path = stage, step.observed.fresh_id, step.millis, None
    if stage is PreflightStage.RESTORE:
        strategy, saved = step.strategy_for(target.resolved), record.preflight_savepoint
        if saved is None or saved.launch != record.launch or saved.spent:
            saved = None
        if not needs_savepoint(strategy):
            check.path = strategy.point.path if strategy.point else None
        elif saved and saved.path:
            check.path = saved.path
        else:
            check.stage = PreflightStage.SAVEPOINT
            record.preflight_savepoint = saved or PreflightSavepoint(
                trigger_id=check.id, launch=record.launch
            )
    if check.stage in {PreflightStage.POD, PreflightStage.RESTORE}:
        step.actions.append(StartCheck())
    step.requeue_after(0 if check.stage is PreflightStage.JAR else QUICKLY)


def _follow_stage(step: JobStepBuilder, check: PreflightRecord, target: Target) -> None:
    observed = step.observed.preflight
    if check.stage is PreflightStage.SAVEPOINT:
        report = _follow_savepoint(step, check, target)
    else:
        report = by_deadline(observed.report, step.age(check.since), target.resolved)
    if report.result is None:
        if observed.incomplete:
            step.actions.append(StartCheck())
        step.requeue_after(QUICKLY if check.stage is PreflightStage.SAVEPOINT else _POLL)
    elif report == PASSED and check.stage is not _stages(target)[-1]:
        _begin(step, check, target, PreflightStage.RESTORE)
    else:
        _conclude(step, check, report)


def _follow_savepoint(step: JobStepBuilder, check: PreflightRecord, target: Target) -> CheckReport:
    saved, outcome = step.record.preflight_savepoint, step.observed.preflight.savepoint
    directory = savepoint_directory(step.running, target.resolved)
    if directory is None:
        return inconclusive("The job has no savepoint or checkpoint directory to save its state in")
    if saved and outcome and outcome.path:
        saved.path = outcome.path
        return PASSED
    if saved is None or (outcome and outcome.progress is Progress.FAILED):
        cause = outcome.cause if outcome and outcome.cause else "the job was restarted"
        return inconclusive(f"Its savepoint failed: {cause}", temporary=True)
    if step.age(check.since) > step.running.settings.checkpoint_timeout:
        return inconclusive("Its savepoint did not complete in time", temporary=True)
    if outcome and outcome.progress is Progress.UNKNOWN:
        step.actions.append(TakeCheckSavepoint(directory, target.resolved.settings.savepoint_format))
    return CheckReport(None)


def _conclude(step: JobStepBuilder, check: PreflightRecord, report: CheckReport) -> None:
    stage, cause, saved = check.stage, step.safe(report.cause), step.record.preflight_savepoint
    check.stage = check.id = None
    if report.result is PreflightResult.FAILED:
        if _gist(cause) != _gist(check.cause or ""):
            check.cause = cause
        if saved and saved.path == check.path and FaultKind.of(cause) is FaultKind.FILE_NOT_FOUND:
            saved.spent = True  # Someone may have deleted it.
    elif not (check.cause and report.temporary):  # A retry that got nowhere does not clear a failure.
        check.cause = check.retry_at = None
        if report.result is PreflightResult.PASSED:
            step.emit(PREFLIGHT_PASSED, f"The new version passed the {stage} check")
        else:
            message = f"The pre-flight is inconclusive, and the upgrade goes on. {cause}"
            step.emit(PREFLIGHT_INCONCLUSIVE, message, warning=True)
        return
    longest = _LONGEST_RESTORE_RETRY if stage is PreflightStage.RESTORE else _LONGEST_RETRY
    check.retry_at = step.millis + int(min(_FIRST_RETRY * 2 ** min(check.failures, 10), longest) * 1000)
    check.failures += 1


def _gist(cause: str) -> str:
    """A port, an id, or which of two pods was the first to fail, would make news of each retry."""
    return re.sub(r"[0-9a-f]*\d[0-9a-f]*|JobManager|TaskManager", "", cause)


def clean_up(step: JobStepBuilder) -> None:
    """Remove what no check needs any more. It goes first, since the job's new pods may need its room."""
    check, observed = step.record.preflight, step.observed.preflight
    wanted = check.id if check else None
    spent = [each for each in observed.objects if each.check_id != wanted or each.in_the_way]
    if spent:
        step.actions.insert(0, RemoveCheck(tuple(each.delete for each in spent)))
    _dispose_of_savepoint(step)


def _dispose_of_savepoint(step: JobStepBuilder) -> None:
    """A JobManager does that, so it waits until the job runs again and delays no upgrade."""
    record, observed = step.record, step.observed.preflight
    saved, outcome = record.preflight_savepoint, observed.savepoint
    if saved is None:
        return
    saved.path = saved.path or (outcome.path if outcome else None)
    is_current = saved.launch == record.launch
    if saved.path is None:
        is_wanted = record.preflight is not None and record.preflight.stage is PreflightStage.SAVEPOINT
        if not is_current or (outcome and outcome.progress is not Progress.PENDING and not is_wanted):
            record.preflight_savepoint = None
    elif observed.disposed == saved.path:
        record.preflight_savepoint = None
    elif saved.spent or not (is_current and (record.preflight or step.pending)):
        saved.spent = True
        if step.works and record.phase is Phase.DEPLOYED:
            step.actions.append(DisposeCheckSavepoint(saved.path))
            step.requeue_after(_POLL)

"""A snapshot's one decision: take it, and dispose of its files when the resource is deleted.

    TRIGGER_PENDING  to IN_PROGRESS      its job runs; the trigger id is recorded before Flink hears of it
    TRIGGER_PENDING  to COMPLETED        the savepoint exists already
    IN_PROGRESS      to COMPLETED        Flink gives the result
    IN_PROGRESS      to TRIGGER_PENDING  the try failed, or the job restarted; a trigger id is never reused
    IN_PROGRESS      to FAILED           `backoffLimit` is used up
    either           to ABANDONED        the job is gone, or will not run again by itself

The last three states are final, so no edit takes a snapshot again. In doubt a deletion leaves the files.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from desired.api.kinds import Json
from desired.api.metadata import epoch
from desired.api.record import SnapshotRecord
from desired.api.resource import Resource, with_record
from desired.api.status import ErrorReason, Note, SnapshotState, SnapshotStatus, error_text, parse_error
from desired.config.operator_options import CHECKPOINT_TYPE, CLEANUP_TIMEOUT, READINESS_TIMEOUT
from desired.config.values import DurationKey
from owners.references import owners_of
from reconciler.flink.replies import Progress
from reconciler.flink.traces import FaultKind
from reconciler.operate.conditions import set_health
from reconciler.operate.snapshot.observed import ObservedSnapshot
from reconciler.operate.snapshot_history import STATE_LABEL, StateSnapshot, labels_for
from reconciler.operate.step_builder import StepBuilder
from reconciler.operate.types import Action, ActionFailure, Event, Step


@dataclass(frozen=True)
class Trigger(Action):
    job_id: str
    trigger_id: str
    checkpoint: bool
    form: str  # It is the savepoint's format, or the checkpoint's type.
    directory: str | None = None


@dataclass(frozen=True)
class Dispose(Action):
    path: str


@dataclass(frozen=True)
class Label(Action):
    labels: dict[str, str]


class SnapshotStepBuilder(StepBuilder):
    def __init__(self, resource: Resource, observed: ObservedSnapshot, now: float) -> None:
        super().__init__(resource, now, component="Snapshot")
        self.observed = observed
        self.job = observed.job
        self.quoted += [each.raw for each in (self.job.resource, self.job.cluster) if each]
        self.spec = resource.spec
        self.status = resource.copy_status(SnapshotStatus)
        self.status.state = self.status.state or SnapshotState.TRIGGER_PENDING
        self.record = resource.copy_record(SnapshotRecord)
        self.released = False  # A deleted resource may go.

    @property
    def timestamp(self) -> str:
        """It has milliseconds, since snapshots are ordered by it."""
        return datetime.fromtimestamp(self.now, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def seconds(self, option: DurationKey) -> float:
        return self.job.settings.seconds(option) or 0.0

    def wait(self, message: str, seconds: float) -> None:
        self.report_progress(message)
        self.requeue_after(seconds)

    def refusal(self, action: Action) -> ActionFailure | None:
        """What Flink said if it has just refused this action."""
        failure = self.observed.failure
        return failure if failure and failure.refused and failure.action == action else None


_RECHECK = 60.0


def decide(resource: Resource, observed: ObservedSnapshot, now: float) -> Step:
    if resource.finalized:
        return Step()
    deleted = resource.terminating
    if observed.job.managed_elsewhere:
        return _left_alone(resource, observed)
    step = SnapshotStepBuilder(resource, observed, now)
    if deleted:
        _finalize(step)
    else:
        _advance(step)
    if step.released:
        return Step(events=tuple(step.events), finalizer=False)
    after = StateSnapshot(resource.with_status(_status(step)).raw)
    return Step(
        status=after.raw_status,
        actions=(*step.actions, *(() if deleted else _labels(after, observed))),
        events=tuple(step.events),
        requeue=step.requeue,
        finalizer=None if deleted else has_files_to_dispose(after),
    )


def _left_alone(resource: Resource, observed: ObservedSnapshot) -> Step:
    if StateSnapshot(resource.raw).finished and not resource.terminating:
        return Step()
    message = f"Another operator manages {observed.job.key}, so this snapshot is left to it"
    return Step(events=(Event("ManagedElsewhere", message, component="Snapshot"),), requeue=_RECHECK)


def _advance(step: SnapshotStepBuilder) -> None:
    status, savepoint = step.status, step.spec.savepoint
    if _error_of(step).reason == ErrorReason.INVALID:
        status.error = None
    if status.state == SnapshotState.TRIGGER_PENDING and step.observed.problems:
        message = step.safe("; ".join(step.observed.problems))
        status.error = error_text(Note(ErrorReason.INVALID, message))
        if status.error != step.resource.status.error:
            step.emit(ErrorReason.INVALID, message, warning=True)
    elif savepoint and savepoint.already_exists and savepoint.path and not status.trigger_id:
        if status.path != savepoint.path:
            _complete(step, savepoint.path)
    elif status.state == SnapshotState.TRIGGER_PENDING:
        _while_pending(step)
    elif status.state == SnapshotState.IN_PROGRESS:
        _while_in_progress(step)


def _error_of(step: SnapshotStepBuilder) -> Note:
    """Apache's operator writes a snapshot's error with no reason."""
    error = parse_error(step.status.error) or Note("", "")
    return Note(error.reason or str(step.status.state).title(), error.message)


def _status(step: SnapshotStepBuilder) -> Json:
    status, error = step.status, _error_of(step)
    status.observed_generation = step.resource.generation
    stalled = (
        status.state in {SnapshotState.FAILED, SnapshotState.ABANDONED} or error.reason == ErrorReason.INVALID
    )
    done = Note("Completed", f"The snapshot is at {status.path}" if status.path else "The snapshot was taken")
    set_health(status, done, step.now, working=step.progress, stalled=error if stalled else None)
    return with_record(status, step.record)


def _labels(entry: StateSnapshot, observed: ObservedSnapshot) -> tuple[Label, ...]:
    wanted = labels_for(observed.job.key, savepoint=entry.savepoint is not None, trigger=entry.trigger)
    wanted[STATE_LABEL] = entry.state
    # Labels are set only once, or a file that declares others would fight this loop for ever.
    due = wanted != observed.labelled and not wanted.items() <= entry.labels.items()
    return (Label(wanted),) if due else ()


_FIRST_RETRY = 10.0
_LONGEST_RETRY = 600.0
# Tools apply the files of one commit in any order.
_JOB_MAY_FOLLOW = 30.0
_MARGIN = 60.0


def _while_pending(step: SnapshotStepBuilder) -> None:
    record, job = step.record, step.job
    if record.retry_at and record.retry_at > step.millis and not (job.at_rest or job.resource is None):
        step.wait("Waiting to try again", (record.retry_at - step.millis) / 1000)
    elif job.running and not job.deleted:
        _begin(step)
    elif job.at_rest:
        _abandon(step, job.at_rest)
    else:
        _await_job(step)


def _await_job(step: SnapshotStepBuilder) -> None:
    job, record = step.job, step.record
    record.waiting_since = record.waiting_since or step.millis
    limit = step.seconds(READINESS_TIMEOUT)
    if job.resource is None:
        limit = 0 if record.job_id else min(limit, _JOB_MAY_FOLLOW)
    left = limit - _waited(step)
    if left > 0:
        step.wait(f"Waiting for {job.key} to run", min(left, 15.0))
    elif job.resource is None:
        _abandon(step, "does not exist")
    else:
        _abandon(step, f"was not RUNNING within {limit:g} s ({READINESS_TIMEOUT})")


def _waited(step: SnapshotStepBuilder) -> float:
    return (step.millis - (step.record.waiting_since or step.millis)) / 1000


def _begin(step: SnapshotStepBuilder) -> None:
    status, record = step.status, step.record
    status.state, status.trigger_id = SnapshotState.IN_PROGRESS, step.observed.fresh_id
    status.trigger_timestamp = step.timestamp
    record.job_id, record.retry_at = step.job.job_id, None
    record.checkpoint = step.spec.savepoint is None or None
    step.actions.append(_trigger(step))
    _poll(step)


def _trigger(step: SnapshotStepBuilder) -> Trigger:
    settings, savepoint = step.job.settings, step.spec.savepoint
    ids = step.record.job_id or step.job.job_id or "", step.status.trigger_id or ""
    if step.record.checkpoint or savepoint is None:
        # Flink refuses INCREMENTAL. CONFIGURED is incremental where the job's checkpoints are.
        incremental = (settings.text(CHECKPOINT_TYPE) or "").upper() == "INCREMENTAL"
        return Trigger(*ids, True, "CONFIGURED" if incremental else "FULL")
    return Trigger(*ids, False, savepoint.format_type, savepoint.path or settings.savepoint_dir)


def _while_in_progress(step: SnapshotStepBuilder) -> None:
    outcome, job, trigger = step.observed.outcome, step.job, _trigger(step)
    progress = outcome.progress if outcome else None
    if outcome and progress is Progress.DONE:
        _complete(step, outcome.path)
    elif progress is Progress.PENDING:
        _poll(step)
    elif job.resource is None or job.at_rest:
        _abandon(step, job.at_rest or "does not exist any more")
    elif outcome and progress is Progress.FAILED:
        _failed(step, outcome.cause or "Flink gave no cause", outcome.kind)
    elif job.job_id != trigger.job_id or (outcome and not job.running):
        _start_over(step, 0)  # The job restarted, and the request went with it.
    elif outcome is None:
        _silent(step)
    elif refusal := step.refusal(trigger):
        _failed(step, refusal.message, refusal.kind)
    else:  # The trigger never arrived, or Flink has forgotten it.
        step.actions.append(trigger)
        _poll(step)


def _silent(step: SnapshotStepBuilder) -> None:
    limit = step.job.settings.checkpoint_timeout
    if _age(step) > limit + _MARGIN:
        _failed(step, f"the JobManager does not answer ({step.observed.silence or 'it is not running'})")
    else:
        step.wait("Waiting for the JobManager to answer", 2.0)


def _age(step: SnapshotStepBuilder) -> float:
    began = step.status.trigger_timestamp
    return step.now - epoch(began) if began else 0.0


def _poll(step: SnapshotStepBuilder) -> None:
    step.wait(f"Flink is taking the {_noun(step)}", min(max(0.2, _age(step) / 10), 5.0))


def _noun(step: SnapshotStepBuilder) -> str:
    return "checkpoint" if step.record.checkpoint or step.spec.savepoint is None else "savepoint"


def _start_over(step: SnapshotStepBuilder, pause: float) -> None:
    step.status.state, step.record.retry_at = SnapshotState.TRIGGER_PENDING, step.millis + int(pause * 1000)
    step.wait("Waiting to try again", pause)


def _failed(step: SnapshotStepBuilder, cause: str, kind: FaultKind = FaultKind.OTHER) -> None:
    status, record = step.status, step.record
    too_early = kind is FaultKind.TASKS_NOT_RUNNING  # A job is RUNNING some seconds before its tasks are.
    record.waiting_since = record.waiting_since or step.millis
    if too_early and _waited(step) < step.seconds(READINESS_TIMEOUT):
        _start_over(step, max(1.0, _waited(step) / 5))
        return
    status.failures = (status.failures or 0) + 1
    reason, message = f"{_noun(step).title()}Error", f"The {_noun(step)} failed: {cause}"
    if 0 <= step.spec.backoff_limit < status.failures:
        _end(step, SnapshotState.FAILED, Note(reason, f"{message}. To try again, create a new snapshot"))
        return
    _report(step, Note(reason, message))
    if not too_early:
        record.waiting_since = None
    _start_over(step, min(_FIRST_RETRY * 2 ** min(status.failures - 1, 10), _LONGEST_RETRY))


def _abandon(step: SnapshotStepBuilder, why: str) -> None:
    message = f"No {_noun(step)} was taken: {step.job.key} {why}. Create a new snapshot once it runs"
    _end(step, SnapshotState.ABANDONED, Note("SnapshotAbandoned", message))


def _complete(step: SnapshotStepBuilder, path: str | None) -> None:
    """A checkpoint that is kept in memory, or that a newer one has replaced already, has no path."""
    step.status.path = path
    step.status.trigger_timestamp = step.status.trigger_timestamp or step.timestamp
    _end(step, SnapshotState.COMPLETED, None)
    where = f"is at {path}" if path else "completed, and is not retained"
    step.emit("SnapshotCompleted", f"The {_noun(step)} {where}")


def _end(step: SnapshotStepBuilder, state: SnapshotState, error: Note | None) -> None:
    step.status.state, step.status.result_timestamp, step.status.error = state, step.timestamp, None
    step.record.waiting_since = step.record.retry_at = None
    if error:
        _report(step, error)


def _report(step: SnapshotStepBuilder, error: Note) -> None:
    step.status.error = error_text(Note(error.reason, step.safe(error.message)))
    step.emit(error.reason, error.message, warning=True)


# When a namespace or a directory of files is deleted, the job's own deletion follows within moments.
_GRACE = 3.0
_RETRY = 5.0


def has_files_to_dispose(resource: Resource) -> bool:
    """Whether there are files to remove on deletion, and a job whose JobManager could do it."""
    taken = resource.status.state in {SnapshotState.IN_PROGRESS, SnapshotState.COMPLETED}
    return resource.disposes_savepoint and taken and resource.parent is not None


def grace_left(snapshot: Resource, now: float) -> float:
    return snapshot.deleted_at + _GRACE - now


def _finalize(step: SnapshotStepBuilder) -> None:
    resource = step.resource
    overdue = _GRACE - grace_left(resource, step.now) > max(step.seconds(CLEANUP_TIMEOUT), _GRACE * 2)
    if not has_files_to_dispose(resource):
        step.released = True
    elif why := _reason_to_keep(step):
        _leave(step, why)
    elif step.status.state == SnapshotState.IN_PROGRESS:
        _await_result(step, overdue)
    elif (left := grace_left(resource, step.now)) > 0:
        step.wait("About to dispose of the savepoint", min(left, _GRACE))
    else:
        _dispose(step, overdue)


def _reason_to_keep(step: SnapshotStepBuilder) -> str | None:
    job, observed = step.job, step.observed
    if observed.orphaned:
        return "it was deleted with --cascade=orphan"
    if job.resource is None or job.deleted or _had_another_owner(step.resource, job.resource):
        return f"{job.key} or its cluster has been deleted"
    if observed.dependent:
        return f"{observed.dependent} still depends on it"
    if job.at_rest and not job.has_jobmanager:
        return f"{job.key} {job.at_rest}, so there is no JobManager to dispose of it"
    return None


def _had_another_owner(snapshot: Resource, job: Resource) -> bool:
    """A job that was created again under the same name is another job."""
    owners = {owner["uid"] for owner in owners_of(snapshot.raw) if owner["kind"] == job.kind}
    return bool(owners) and job.uid not in owners


def _await_result(step: SnapshotStepBuilder, overdue: bool) -> None:
    """Flink cannot be told to drop a savepoint that it has begun."""
    outcome = step.observed.outcome
    if outcome and outcome.progress is Progress.DONE and outcome.path:
        _complete(step, outcome.path)
        step.requeue_after(0)
    elif outcome and outcome.progress is not Progress.PENDING:
        step.released = True
    elif overdue:
        _leave(step, f"it did not complete within {CLEANUP_TIMEOUT}")
    else:
        step.wait("Waiting for the savepoint to complete, to dispose of it", 1.0)


def _dispose(step: SnapshotStepBuilder, overdue: bool) -> None:
    outcome, action = step.observed.outcome, Dispose(step.status.path or "")
    refusal = step.refusal(action)
    cause, kind = (
        (outcome.cause, outcome.kind)
        if outcome and outcome.cause
        else (refusal.message, refusal.kind)
        if refusal
        else (None, None)
    )
    if not action.path:
        step.released = True
    elif (outcome and outcome.progress is Progress.DONE) or kind is FaultKind.FILE_NOT_FOUND:
        step.emit("SavepointDisposed", f"The savepoint at {action.path} has been disposed of")
        step.released = True
    elif overdue:
        _leave(step, f"Flink did not dispose of it in time ({cause or step.observed.silence or 'no answer'})")
    elif cause:
        message = f"Flink could not dispose of the savepoint: {cause}"
        step.emit(
            "SavepointError", f"{message}. Set savepoint.disposeOnDelete: false to keep it", warning=True
        )
        step.wait(message, _RETRY)
    elif not step.job.has_jobmanager:
        step.wait("Waiting for the JobManager, to dispose of the savepoint", _RETRY)
    else:
        if step.observed.unneeded:
            step.actions.append(action)
        step.wait("Disposing of the savepoint", 0.3)


def _leave(step: SnapshotStepBuilder, why: str) -> None:
    files = f"The savepoint's files were left at {step.status.path}" if step.status.path else None
    step.emit("SavepointKept", f"{files or 'Any files of the savepoint were left'}: {why}", warning=True)
    step.released = True

"""Turns what a step has decided into entries of the job's history, and has them written.

The status keeps the entries since the last launch, and any that are not yet stored. So a crash loses none,
and a write follows only when they, or the job's known state, differ from what was last written.
"""

from desired.api.origin import origin_of
from desired.api.record import EntryType, HistoryEntry, Origin, Phase, RestorePoint, RestorePointState
from desired.api.status import ErrorReason, FlinkJobState
from desired.config.operator_options import CLEANUP_TIMEOUT
from diffing.assess import assess
from diffing.assessment import Change, Impact
from diffing.text import show_path
from reconciler.operate.job.builder import JobStepBuilder, Severity, Target
from reconciler.operate.job.history_actions import ObservedHistory, WriteHistory
from reconciler.operate.job.history_entries import add_entry
from reconciler.operate.job.last_state import keeps_state
from reconciler.state.history import MOST_ENTRIES, bare, known_state, tidy
from reconciler.state.restore_record import paths_in_spec
from reconciler.state.target import deployed_of, target_of

# These errors are no failure of the job, or have an entry of their own.
_NO_FAILURE = {ErrorReason.HELD, ErrorReason.INVALID, ErrorReason.ROLLOUT_HALTED, "RolledBack"}
_STOPS = {
    "Rollback",
    "RecoverDeployment",
    "RestartFailedJob",
    "RestartUnhealthyJob",
    "ScalingDeclined",
    "StateRewound",
    "Suspended",
}
_SIZES = ("parallelism", "replicas")
_STORED_KEPT = 4
_RETRY = 10.0


def track_history(step: JobStepBuilder, target: Target | None) -> None:
    """Call it once the step's error is known. It may add one of its own to a deletion."""
    seen = step.observed.history
    if seen is None or step.deployed is None or not (step.record.launch or step.record.ran):
        return
    _note_stop_reason(step)
    _note_launch(step, target, seen)
    _note_change(step, target)
    _note_failure(step)
    if step.resource.terminating and step.finalizer is False:
        _note_deletion(step)
    _drop_stored(step, seen)
    if seen.in_service:
        _write(step, seen)


def _entries(step: JobStepBuilder) -> list[HistoryEntry]:
    return step.record.history or []


def _note_stop_reason(step: JobStepBuilder) -> None:
    was_up = step.resource.record.phase in {Phase.DEPLOYED, Phase.STARTING}
    if was_up and step.record.phase in {Phase.STOPPING, Phase.CLEARING}:
        reasons = [event.message for event in step.events if event.reason in _STOPS]
        cluster = "Its session cluster restarted" if step.observed.cluster_restarting else None
        step.record.stop_reason = cluster or (reasons[-1] if reasons else None)


def _note_launch(step: JobStepBuilder, target: Target | None, seen: ObservedHistory) -> None:
    record, before = step.record, step.resource.record
    if record.launch is None:
        return
    entry = next((each for each in _entries(step) if each.launch == record.launch), None)
    if entry is None:
        entry = _earlier_launch(step) if before.launch == record.launch else _new_launch(step, target, seen)
        entry.launch, entry.from_ha = record.launch, record.ha_only
    entry.job_id, entry.checkpoint_dir = step.job.job_id, tidy(record.checkpoint_dir)
    if record.stable and record.phase is Phase.DEPLOYED and not entry.worked:
        entry.worked = True
        entry.downtime = step.millis - before.stopped_at if before.stopped_at else None


def _earlier_launch(step: JobStepBuilder) -> HistoryEntry:
    """An earlier release, or another operator, started the job."""
    record, entry = step.record, add_entry(step, EntryType.START, "It was started before its history began")
    entry.time = record.launched_at or record.since or step.millis
    entry.origin = origin_of(step.resource) if record.launch_generation == step.resource.generation else None
    entry.started_from = None if record.standing is RestorePointState.FINAL else bare(record.restore)
    return entry


def _new_launch(step: JobStepBuilder, target: Target | None, seen: ObservedHistory) -> HistoryEntry:
    record, before = step.record, deployed_of(step.resource, step.observed.defaults)
    changes = target.change.changes if target and target.restarts else ()
    reason, record.stop_reason = record.stop_reason, None
    switches = before is None and seen.parent and seen.parent.record.ran
    if switches and seen.parent and (old := deployed_of(seen.parent, step.observed.defaults)):
        changes = assess(old, target_of(seen.parent, step.observed.defaults), None).changes
        entry = add_entry(step, EntryType.UPGRADE, f"Switching to {step.resource.name}", changes)
        entry.left = bare(record.restore) if old.template.stateful else None
    elif before is None or before.suspended:
        resumed = (event.message for event in step.events if event.reason == "StateFound")
        entry = add_entry(step, EntryType.START, next(resumed, None), changes)
    else:
        entry = _rescale_by_restart(step, changes) or add_entry(step, _kind(step, changes), reason, changes)
        entry.left = _left(step)
    entry.origin = origin_of(seen.parent or step.resource) if before is None else _cause(step, changes)
    entry.started_from = None if record.ha_only else bare(record.restore)
    return entry


def _rescale_by_restart(step: JobStepBuilder, changes: tuple[Change, ...]) -> HistoryEntry | None:
    """The autoscaler adds its entry as it begins the stop, and the launch that follows belongs to that."""
    if _kind(step, changes) not in {EntryType.RESTART, EntryType.RESCALE}:
        return None
    rescales = (each for each in _entries(step) if each.type is EntryType.RESCALE and not each.launch)
    return next((each for each in rescales if each.time == step.resource.record.stopped_at), None)


def _cause(step: JobStepBuilder, changes: tuple[Change, ...]) -> Origin | None:
    """An overlay changes what runs with no new generation, and the last commit is not to blame for it."""
    earlier = [each for each in step.resource.record.history or () if each.type is not EntryType.FAILURE]
    earlier = [each for each in earlier if each.launch or each.changes]
    is_new = not earlier or earlier[-1].generation != step.resource.generation
    return origin_of(step.resource) if is_new and any(each.path[0] == "spec" for each in changes) else None


def _kind(step: JobStepBuilder, changes: tuple[Change, ...]) -> EntryType:
    weighty = [show_path(change.path) for change in changes if change.impact is not Impact.IGNORE]
    if not weighty and step.record.autoscaling:
        return EntryType.RESCALE
    if weighty in ([], ["restart"]):
        return EntryType.ROLLBACK if step.resource.record.rolling_back else EntryType.RESTART
    resizes = all(any(word in path for word in _SIZES) for path in weighty)
    return EntryType.RESCALE if resizes else EntryType.UPGRADE


def _left(step: JobStepBuilder) -> RestorePoint | None:
    """The state that the last run ended with, whether the next one takes it or gives it up."""
    record = step.record
    if any(event.reason == "StateLeft" for event in step.events):
        return bare(record.left.point) if record.left else None
    carried = step.running.stateful and record.standing is not RestorePointState.ADVANCED
    return bare(record.restore) if carried and not (record.left and record.left.resumable) else None


def _note_change(step: JobStepBuilder, target: Target | None) -> None:
    """The two changes that start nothing."""
    record = step.record
    if target is None or not step.spec_recorded or record.launch is None:
        return
    before, changes = deployed_of(step.resource, step.observed.defaults), target.change.changes
    if step.running.suspended and before and not before.suspended:
        entry = add_entry(step, EntryType.SUSPEND, record.stop_reason, changes)
        entry.origin = origin_of(step.resource) if step.resource.job.suspended else None
        entry.left, record.stop_reason = _left(step), None
    elif target.change.impact is Impact.SCALE:
        add_entry(step, EntryType.RESCALE, "Scaling in place", changes).origin = _cause(step, changes)


def _note_failure(step: JobStepBuilder) -> None:
    """One entry for each error of each launch and generation, however often it comes and goes."""
    error, record = step.error, step.record
    if error is None or step.severity < Severity.STALLED or error.reason in _NO_FAILURE or not record.launch:
        return
    identity, before = f"{record.launch[-16:]}-{error.reason}-{step.resource.generation}", step.resource.error
    entry = next((each for each in _entries(step) if each.id == identity), None)
    was_stalled = before and before.reason == error.reason and _has_failure(step, identity.rpartition("-")[0])
    if entry is None and not was_stalled:
        entry = add_entry(step, EntryType.FAILURE, f"{error.reason}: {error.message}")
        entry.id, entry.origin = identity, origin_of(step.resource)
    if entry and step.job.state is FlinkJobState.FAILED and record.standing is RestorePointState.FINAL:
        entry.left = bare(record.restore)


def _has_failure(step: JobStepBuilder, prefix: str) -> bool:
    return any(entry.id.startswith(prefix) for entry in _entries(step))


def _note_deletion(step: JobStepBuilder) -> None:
    if any(entry.type is EntryType.DELETION for entry in _entries(step)):
        return
    state = known_state(step.result(), step.running)
    unknown = "Its last checkpoint is not known" if _has_stopped(step) else "It was not seen to stop"
    entry = add_entry(step, EntryType.DELETION, None if state.final or not state.stateful else unknown)
    entry.left, entry.checkpoint_dir = state.point if state.final else None, state.checkpoint_dir


def _has_stopped(step: JobStepBuilder) -> bool:
    if step.resource.terminating:
        orphaned = step.observed.released and not step.observed.on_session_cluster
        gone = step.observed.gone and not orphaned
        return step.record.phase is Phase.STOPPED or (gone and step.finalizer is False)
    return step.record.phase is Phase.STOPPED and step.running.suspended


def _drop_stored(step: JobStepBuilder, seen: ObservedHistory) -> None:
    """Only a step that adds an entry drops any, so that this causes no write of its own."""
    entries = _entries(step)
    if len(entries) <= len(step.resource.record.history or ()):
        return
    stored = seen.written.entries if seen.written and not seen.failure else ()
    launches = [index for index, entry in enumerate(entries) if entry.launch]
    launch = launches[-1] if launches else 0
    recent = max(launch, len(entries) - _STORED_KEPT)
    kept = [each for at, each in enumerate(entries) if at == launch or at >= recent or each not in stored]
    step.record.history = kept[-MOST_ENTRIES:]


def _write(step: JobStepBuilder, seen: ObservedHistory) -> None:
    stopped, is_colour = _has_stopped(step), seen.key != step.resource.key
    if step.resource.terminating and not step.running.stateful:
        return  # Its history goes with it.
    state = known_state(step.result(), step.running)
    state.uid = seen.uid
    if is_colour:  # A colour's own path is that of a switch.
        state.declared_paths = paths_in_spec(seen.parent) if seen.parent else []
    # A colour's resumption is not claimed, so its job stays with this cluster while it is suspended.
    running = not stopped or (is_colour and not step.resource.terminating)
    entries = tuple(entry.model_copy() for entry in _entries(step))
    wanted = WriteHistory(seen.key, entries, state, running, is_colour and seen.parent is None)
    if wanted != seen.written:
        step.actions.insert(0, wanted)  # The job's id is on record before the job can run.
    if seen.failure:
        step.requeue_after(_RETRY)
    if step.resource.terminating and step.finalizer is False and (wanted != seen.written or seen.failure):
        _wait_for_the_write(step, seen)


def _wait_for_the_write(step: JobStepBuilder, seen: ObservedHistory) -> None:
    """The resource's status is the only other place that names the state."""
    if seen.failure and not keeps_state(step):
        return
    if seen.failure and step.now - step.resource.deleted_at > step.seconds(CLEANUP_TIMEOUT) and seen.begun:
        return
    step.finalizer = None
    step.events = [event for event in step.events if event.reason != "Cleanup"]
    step.requeue_after(_RETRY if seen.failure else 0)
    if seen.failure:
        step.fail(
            "CleanupFailed",
            f"The job's last state cannot be recorded: {seen.failure}. Fix that, or set "
            "job.upgradeMode: stateless to delete it with no record",
        )

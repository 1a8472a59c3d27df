"""Fold what Flink says into the status, before anything is decided."""

from desired.record import Phase, RestorePoint, Standing, Stop
from reconciler.flink.replies import Checkpoints, Job, Progress
from reconciler.operate.lifecycle.draft import Draft

_FLINK_CACHE_TIME = 3.0


def track(draft: Draft) -> None:
    running, flink = draft.running, draft.seen.flink
    if running is None or draft.record.phase not in {Phase.DEPLOYED, Phase.STOPPING}:
        return
    if not running.has_job:
        if flink.answered:
            _mark_stable(draft)
        if flink.answered and draft.record.phase is Phase.DEPLOYED and not draft.record.rolled_back:
            draft.record.slot = None
    elif flink.job is not None:
        _track_job(draft, flink.job)
    elif not draft.ended:
        _change_state(draft, "RECONCILING")


def _track_job(draft: Draft, job: Job) -> None:
    start_time = str(round(job.start_time * 1000))
    if draft.job.start_time not in {None, start_time}:
        _resubmitted(draft, job)
    draft.job.job_id, draft.job.job_name, draft.job.start_time = job.id, job.name, start_time
    _change_state(draft, job.state)
    if draft.rewound:
        return
    checkpoints = draft.seen.flink.checkpoints
    if checkpoints is not None:
        _track_checkpoints(draft, checkpoints)
    if job.state == "RUNNING":
        _advance(draft)
    _track_stop(draft)
    if job.terminal and draft.record.standing is not Standing.FINAL:
        if checkpoints is None or draft.age(draft.job.update_time) < _cache_time(draft):
            draft.settling = True
        else:
            _capture(draft, job, checkpoints)
    if draft.record.phase is Phase.DEPLOYED and draft.record.stop is None:
        _track_success(draft, job)


def _change_state(draft: Draft, state: str) -> None:
    if state != draft.job.state and draft.record.phase is Phase.DEPLOYED:
        draft.emit(
            "JobStatusChanged", f"Job status changed from {draft.job.state} to {state}", component="Job"
        )
    draft.set_job_state(state)


def _resubmitted(draft: Draft, job: Job) -> None:
    """The JobManager restarted. Without HA it ran the job again from the path that it was first given."""
    assert draft.running is not None
    record = draft.record
    if draft.running.settings.overrides and draft.running.settings.adaptive and not draft.seen.shared:
        record.rescaling = True  # its mounted configuration may hold older overrides
    if not record.ran:  # its first start failed, so there is no state to go back from
        record.standing = Standing.RESTORED
        return
    runs_again = record.standing is Standing.FINAL and not job.terminal
    if (draft.running.settings.ha or draft.seen.shared) and not runs_again:
        return
    newer_state_exists = record.stop is not None or record.standing is Standing.FINAL
    if draft.running.stateful and newer_state_exists and (record.stop or draft.job.state != "FINISHED"):
        draft.rewound = True
        return
    checkpoints = draft.seen.flink.checkpoints
    if record.checkpointed and job.state == "FAILED" and not (checkpoints and checkpoints.latest):
        return  # it never ran again, so the last run's checkpoint is still the newest state
    record.standing, record.checkpointed = Standing.RESTORED, None
    if draft.running.stateful:
        origin = record.restore.path if record.restore else "empty state"
        draft.emit(
            "StateRewound",
            f"The JobManager restarted without high availability, so Flink ran the job again from {origin}. "
            "Set high-availability.type to prevent this",
            warning=True,
            component="Job",
        )


def _track_checkpoints(draft: Draft, checkpoints: Checkpoints) -> None:
    record, restored = draft.record, checkpoints.restored
    if restored and record.restore and restored.path == record.restore.path:
        record.restore.checkpoint_id = restored.id
    if checkpoints.completed:
        record.checkpointed = True
        _advance(draft)


def _advance(draft: Draft) -> None:
    draft.record.ran = True
    if draft.record.standing is Standing.RESTORED:
        draft.record.standing = Standing.ADVANCED


def _track_stop(draft: Draft) -> None:
    outcome, checkpoints = draft.seen.flink.stop, draft.seen.flink.checkpoints
    if outcome is None or draft.record.standing is Standing.FINAL:
        return
    if outcome.path:  # even if the stop failed after its savepoint
        latest = checkpoints.latest if checkpoints else None
        number = latest.id if latest and latest.path == outcome.path else None
        draft.set_restore(RestorePoint(path=outcome.path, checkpoint_id=number), Standing.FINAL)
    elif outcome.progress is Progress.FAILED:
        draft.record.stop = draft.record.trigger_id = None
        draft.record.stop_failure = draft.safe(outcome.cause or "Flink gave no cause")
        draft.enter(Phase.DEPLOYED)


def _cache_time(draft: Draft) -> float:
    """Flink caches its checkpoint list, and a checkpoint on a stale list may have been deleted since."""
    assert draft.running is not None
    if not (draft.running.stateful or draft.target.stateful):
        return 0.0
    for key in ("rest.cache.checkpoint-statistics.timeout", "web.refresh-interval"):
        if (seconds := draft.running.settings.seconds(key)) is not None:
            return seconds
    return _FLINK_CACHE_TIME


def _capture(draft: Draft, job: Job, checkpoints: Checkpoints) -> None:
    """Record where a job ended while its JobManager can still say."""
    record, latest = draft.record, checkpoints.latest
    if job.state == "FINISHED" and not (latest and latest.is_savepoint):
        # Flink discards the checkpoints of a job that ran to its end.
        if record.stop is not Stop.SAVEPOINT:
            record.standing = Standing.FINAL
    elif latest and latest.path:
        point = RestorePoint(path=latest.path, savepoint=latest.is_savepoint, checkpoint_id=latest.id)
        draft.set_restore(point, Standing.FINAL)
    elif latest is None and not _hides_state(draft):
        record.standing = Standing.FINAL


def _hides_state(draft: Draft) -> bool:
    """A job that ends before its graph is built reports no checkpoints, whatever it had before."""
    record, in_ha = draft.record, draft.seen.ha.checkpoint
    if in_ha and (record.restore is None or in_ha[1] != record.restore.checkpoint_id):
        return True
    return record.standing is Standing.ADVANCED and bool(record.checkpointed or record.restore)


def _track_success(draft: Draft, job: Job) -> None:
    assert draft.running is not None
    record = draft.record
    if job.state not in {"RUNNING", "FINISHED"}:
        return
    _mark_stable(draft)
    record.ran = True
    unproven = draft.running.stateful and record.checkpointing and not record.checkpointed
    # An upgrade that failed keeps its slot, even though the job runs.
    if not (record.stop_failure or record.rolled_back) and (job.terminal or not unproven):
        record.slot = None


def _mark_stable(draft: Draft) -> None:
    draft.record.stable = True
    if draft.record.phase is Phase.DEPLOYED:
        draft.record.stopped_at = None
    if not draft.record.rolled_back:
        draft.reconciliation.last_stable_spec = draft.reconciliation.last_reconciled_spec

"""State that the resource itself does not know of: an earlier job's, or what only storage can name."""

from dataclasses import replace

from desired.api.record import RestorePointState, StopMethod
from desired.api.status import ErrorReason, Note
from diffing.strategy import redeploys
from reconciler.operate.job.builder import JobStepBuilder, Severity, Target
from reconciler.operate.job.history_actions import ClaimJob
from reconciler.operate.step_builder import ACTION_FAILED, StepBuilder
from reconciler.state.recreation import Past, Recreation, judge_return

_RECHECK = 5.0


def try_hold(step: JobStepBuilder, target: Target) -> bool:
    """Before a job starts from rest. Returns whether it has to wait."""
    observed, seen, resolved = step.observed, step.observed.history, target.resolved
    if seen is None or seen.past is None or observed.collision or (step.deployed and resolved.suspended):
        return False
    if step.deployed is None:  # An earlier pass may have chosen a point, and got no further.
        step.set_restore(None, RestorePointState.RESTORED)
        step.record.ran = None
    redeploy = step.deployed is not None and redeploys(step.deployed, resolved)
    resource = step.result().with_spec(resolved.spec)
    verdict = judge_return(resource, resolved.settings, seen.past, step.now, redeploy=redeploy)
    if verdict.point and (survivor := _survivor(step, seen.past)):
        verdict = Recreation(survivor, passing=True)
    if verdict.hold:
        report_hold(step, verdict)
        step.severity = Severity.BLOCKED
        return True
    if observed.cluster_not_ready or not observed.gone:
        # What storage has now is not yet the last word. A job that is to run waits for the same.
        if verdict.point and resolved.suspended:
            what = observed.cluster_not_ready or "the pods of an earlier cluster of this name to end"
            step.wait_to_begin(what, "The state that it leaves is recorded then")
            return True
        return False
    if not (seen.past.claimed or resolved.suspended):
        claim(step)
        return True
    if verdict.point:
        announce_resumption(step, verdict)
        step.set_restore(verdict.point, RestorePointState.FINAL)
        step.record.ran, step.record.ha_only, step.record.in_zookeeper = True, None, None
    return False


def _survivor(step: JobStepBuilder, past: Past) -> str | None:
    """A session job that lost its finalizer was never cancelled."""
    job_id = past.state.job_id if past.state else None
    if any(job.id == job_id and not job.terminal for job in step.observed.flink.jobs):
        return f"Job {job_id}, of an earlier resource of this name, still runs on the cluster. Cancel it"
    return None


def report_hold(step: StepBuilder, verdict: Recreation) -> None:
    step.fail(ErrorReason.HELD, verdict.hold or "")
    if verdict.passing:
        step.requeue_after(_RECHECK)


def claim(step: StepBuilder) -> None:
    step.actions.append(ClaimJob())
    step.report_progress("Claiming the job in the state index")
    step.requeue_after(0)


def announce_resumption(step: StepBuilder, verdict: Recreation) -> None:
    step.emit(
        "StateRewound" if verdict.rewinds else "StateFound", verdict.note or "", warning=verdict.rewinds
    )


def take_found_state(step: JobStepBuilder) -> None:
    """The job has gone, and its last checkpoint would otherwise be for a person to find."""
    search = step.observed.history.search if step.observed.history else None
    if search is None or not (search.point and search.own) or step.last_checkpoint_unknown:
        return
    strategy = step.strategy_for(step.running.with_job(upgradeMode="last-state"))
    if step.record.standing is RestorePointState.ADVANCED and strategy.stop is StopMethod.BLOCKED:
        step.set_restore(search.point, RestorePointState.FINAL)
        step.record.restore_spec = step.running.digest
        step.emit("StateFound", f"The job's newest state in storage is {search.point.path}")


def report_storage(step: JobStepBuilder) -> None:
    """Say what storage could not settle."""
    seen, error = step.observed.history, step.error
    if seen is None:
        return
    if seen.unchecked and step.record.announced != step.resource.record.announced:
        step.emit("NotChecked", seen.unchecked)
    if seen.search and error and error.reason != ACTION_FAILED and step.severity is Severity.BLOCKED:
        if seen.search.unchecked:
            step.error = _with(error, step.safe(f"Storage was not checked: {seen.search.unchecked}"))
        elif not seen.search.own:
            step.error = _with(error, "Storage has no complete checkpoint of it")


def _with(error: Note, sentence: str) -> Note:
    return replace(error, message=f"{error.message}. {sentence}")

"""Turn a finished draft into what users read: lifecycle state, error and conditions."""

from datetime import datetime

from desired.record import Phase, Standing
from desired.status import error_message
from diffing.route import REDEPLOY_HINT
from reconciler.operate.conditions import Note, error_text, set_condition, set_health
from reconciler.operate.lifecycle.actions import Rescale
from reconciler.operate.lifecycle.draft import QUICKLY, Draft
from reconciler.operate.lifecycle.observed import Host
from reconciler.operate.states import MEANINGS
from reconciler.operate.step import Event, Step

# How long a trouble that may pass by itself lasts before the resource counts as stalled.
_LONG = 60.0

_SESSION_REASONS = {
    Host.READY: "JobManagerReady",
    Host.SILENT: "DeployedNotReady",
    Host.DEPLOYING: "JobManagerIsDeploying",
    Host.MISSING: "JobManagerDeploymentMissing",
    Host.ERROR: "Error",
}


def present(draft: Draft) -> Step:
    status, record = draft.status, draft.record
    record.waiting_since = (record.waiting_since or draft.millis) if draft.pending else None
    record.queued = draft.queued or None
    _report_trouble(draft)
    state = _lifecycle_state(draft)
    status.lifecycle_state, status.observed_generation = state, draft.generation
    draft.reconciliation.state = _reconciliation_state(draft)

    text = error_text(draft.error)
    if draft.error and text != status.error:
        draft.events.append(Event(draft.error.reason, draft.error.message, warning=True))
    status.error = text

    _set_running(draft)
    meaning = Note(state.title().replace("_", ""), MEANINGS[state])
    settled = state in {"STABLE", "SUSPENDED"} and draft.error is None
    working = draft.working or (None if settled else draft.error or meaning)
    set_health(status, meaning, draft.now, working=working, stalled=draft.error if draft.stalled else None)
    return Step(
        status=status.dump() | draft.seen.reported,
        actions=tuple(draft.actions),
        events=tuple(draft.events),
        requeue=draft.requeue,
        finalizer=draft.finalizer,
        impact=draft.impact,
    )


def _report_trouble(draft: Draft) -> None:
    seen, record = draft.seen, draft.record
    failure = seen.failure
    if failure and failure.action in draft.actions and not isinstance(failure.action, Rescale):
        draft.fail("Error", failure.message, stalled=failure.refused or draft.age(record.since) > _LONG)
    if record.phase is not Phase.DEPLOYED or draft.running is None:
        return
    if draft.job.state == "FAILED":
        # The cause outlives the JobManager that told it.
        before = error_message(draft.resource) or ""
        known = before if before.startswith("The job failed") else "The job failed"
        draft.fail(
            "JobException", f"The job failed: {seen.flink.exception}" if seen.flink.exception else known
        )
    elif seen.trouble and not draft.ended:
        hint = _restore_hint(draft) if seen.trouble.reason == "CrashLoopBackOff" else ""
        draft.fail(seen.trouble.reason, seen.trouble.message + hint, stalled=seen.host is Host.ERROR)
    elif _is_unlisted(draft):
        draft.fail("JobMissing", _why_unlisted(draft), stalled=draft.age(draft.job.update_time) > _LONG)
    elif seen.flink.exception:
        draft.fail("JobException", f"The job is failing: {seen.flink.exception}", stalled=False)
    if record.rolled_back:
        draft.fail(
            "RolledBack", "This spec did not become stable, so the last stable one runs. Fix or revert it"
        )
    _await_health(draft)


def _is_unlisted(draft: Draft) -> bool:
    """Under HA, a JobManager that restarts after its job has ended, or failed to restore, stays idle."""
    seen = draft.seen
    if seen.shared or seen.flink.job or draft.ended or not (seen.flink.answered and draft.job.job_id):
        return False
    return seen.crashed or draft.age(draft.job.update_time) > draft.seconds("deployment.readiness.timeout")


def _why_unlisted(draft: Draft) -> str:
    message = "The JobManager lists no job; see its log, and its previous one"
    if draft.record.standing is not Standing.RESTORED:
        return f"{message}. {REDEPLOY_HINT}"
    return message + (_restore_hint(draft) or ". Change restartNonce to start it again")


def _restore_hint(draft: Draft) -> str:
    """A JobManager whose restore path does not exist just exits."""
    record = draft.record
    if record.restore is None or record.standing is not Standing.RESTORED:
        return ""
    way_out = "set job.initialSavepointPath" + " and raise job.savepointRedeployNonce" * bool(record.ran)
    return f". If it cannot restore from {record.restore.path}, {way_out}"


def _await_health(draft: Draft) -> None:
    assert draft.running is not None
    seen, record = draft.seen, draft.record
    if draft.running.has_job:
        up, since = draft.ended or draft.job.state == "RUNNING", draft.job.update_time
    else:
        up, since = seen.host is Host.READY, _running_changed(draft)
    if up:
        if record.slot or (record.checkpointing and not record.checkpointed and not draft.ended):
            draft.again(min(max(1.0, draft.age(record.since) / 20), 15.0))
        return
    what = "the job to run" if seen.flink.answered else "the JobManager to answer"
    silence = f" ({seen.flink.silence})" if seen.host is Host.SILENT and draft.age(since) > _LONG else ""
    draft.wait(
        what,
        f"See the pods' logs{silence}, then fix or revert the spec",
        since=int(since) if record.stable and since else record.since,
        limit=draft.seconds("deployment.readiness.timeout"),
        # Until a pod is ready there is nothing to poll: its watch event wakes us.
        poll=QUICKLY * 2 if seen.host in {Host.READY, Host.SILENT} else 5.0,
    )


def _running_changed(draft: Draft) -> str:
    """When a session cluster stopped answering, as far as its condition tells."""
    for condition in draft.status.conditions or ():
        if condition.type == "Running" and condition.status == "False" and condition.last_transition_time:
            return str(int(datetime.fromisoformat(condition.last_transition_time).timestamp() * 1000))
    return str(draft.millis)


def _lifecycle_state(draft: Draft) -> str:
    record = draft.record
    if "deletionTimestamp" in draft.resource["metadata"]:
        return "DELETING"
    if draft.running is None:
        return "FAILED" if draft.stalled else "CREATED"
    if draft.blocked and draft.job.state != "RUNNING":
        return "FAILED"
    if record.phase is Phase.STOPPED and draft.running.suspended and not draft.pending and not draft.actions:
        return "SUSPENDED"
    if (state := _reconciliation_state(draft)) in {"UPGRADING", "ROLLING_BACK"}:
        return state
    if draft.job.state == "FAILED":
        return "FAILED"
    if record.rolled_back:
        return "ROLLED_BACK"
    return "STABLE" if record.stable and record.phase is Phase.DEPLOYED else "DEPLOYED"


def _reconciliation_state(draft: Draft) -> str:
    record = draft.record
    resting = record.phase is Phase.STOPPED and draft.running is not None and draft.running.suspended
    if record.phase is Phase.DEPLOYED or (resting and not draft.actions):
        waits = draft.pending and not record.rescaling
        return "UPGRADING" if waits else "ROLLED_BACK" if record.rolled_back else "DEPLOYED"
    return "ROLLING_BACK" if record.rolled_back else "UPGRADING"


def _set_running(draft: Draft) -> None:
    if (draft.running or draft.target).has_job:
        state = draft.job.state or "NOT_STARTED"
        true = state == "RUNNING" and draft.record.phase is not Phase.CLEARING
        note = Note(state.title().replace("_", ""), f"Job status {state}")
    else:
        host = draft.seen.host
        true, note = host is Host.READY, Note(_SESSION_REASONS[host], f"JobManager status {host}")
    set_condition(draft.status, "Running", true, note, draft.now)

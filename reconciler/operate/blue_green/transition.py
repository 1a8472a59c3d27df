"""From one colour to the other. The spec counts as reconciled only once the new colour is in service."""

from desired.status import pack_spec, unpack_spec
from diffing.assess import assess
from diffing.route import redeploys
from diffing.verdict import Assessment, Impact
from reconciler.flink import Progress
from reconciler.operate.blue_green.colours import Child, child_key, new_child, other
from reconciler.operate.blue_green.draft import Draft, TakeSavepoint
from reconciler.operate.conditions import safe, timestamp
from reconciler.operate.step import Create

_POLL = 0.25
_RETRY_PAUSE = 30.0


def begin_savepoint(draft: Draft) -> None:
    draft.enter("SAVEPOINTING", draft.colour)
    draft.status.savepoint_trigger_id = draft.seen.fresh_id
    draft.wait("the savepoint", 0)


def savepointing(draft: Draft, change: Assessment | None) -> None:
    outcome, child = draft.seen.savepoint, draft.child
    if child is None or change is None or change.impact is not Impact.UPGRADE or _needs_no_savepoint(draft):
        draft.enter("ACTIVE", draft.colour)
    elif outcome and outcome.path:
        begin_transition(draft, other(draft.colour), outcome.path)
    elif outcome and outcome.progress is Progress.FAILED:
        _give_up(draft, draft.colour, f"The savepoint failed: {outcome.cause}", retry=True)
    elif draft.until(draft.status.abort_timestamp) <= 0 or child.down:
        _give_up(draft, draft.colour, "The savepoint did not complete in time", retry=True)
    else:
        if outcome and outcome.progress is Progress.UNKNOWN:
            settings = draft.job_side(draft.spec).settings
            format_type = settings.text("kubernetes.operator.savepoint.format.type") or "CANONICAL"
            trigger_id = draft.status.savepoint_trigger_id or ""
            draft.actions.append(TakeSavepoint(child.obj, trigger_id, settings.savepoint_dir, format_type))
        draft.wait("the savepoint", _POLL if outcome else 2.0)


def _needs_no_savepoint(draft: Draft) -> bool:
    assert draft.reconciled is not None
    target = draft.job_side(draft.spec)
    return target.suspended or not target.stateful or redeploys(draft.job_side(draft.reconciled), target)


def begin_transition(draft: Draft, colour: str, savepoint: str | None) -> None:
    draft.enter("TRANSITIONING_TO", colour)
    draft.record.attempt, draft.record.savepoint = pack_spec(draft.spec), savepoint
    origin = f" from savepoint {savepoint}" if savepoint else ""
    draft.emit("Submit", f"Starting {child_key(draft.resource, colour)}{origin}")
    draft.wait(f"{child_key(draft.resource, colour)} to become stable", 0)


def transitioning(draft: Draft, change: Assessment | None) -> None:
    attempt = unpack_spec(draft.record.attempt)
    assert attempt is not None
    new, old = draft.child, draft.seen.children.get(other(draft.colour))
    key = child_key(draft.resource, draft.colour)
    overtaken = (
        change is not None
        and assess(draft.side(attempt), draft.side(draft.spec), None).impact is Impact.UPGRADE
    )
    if old and overtaken:
        draft.emit("Aborted", f"The spec changed, so {key} is given up")
        draft.enter("ACTIVE", other(draft.colour))
    elif new is None:
        labels = draft.seen.shard_labels
        draft.actions.append(
            Create(new_child(draft.resource, attempt, draft.colour, draft.record.savepoint, labels))
        )
        draft.wait(f"{key} to become stable", 1.0)
    elif old is None or (new.ready and _has_lasted(draft)):
        # With no other colour to fall back on, this one is in service whatever becomes of it.
        draft.accept(attempt)
        draft.enter("ACTIVE", draft.colour)
    elif not new.ready:
        _await_new(draft, new)


def _has_lasted(draft: Draft) -> bool:
    status = draft.status
    status.deployment_ready_timestamp = status.deployment_ready_timestamp or timestamp(draft.now)
    left = draft.until(status.deployment_ready_timestamp) + draft.seconds("deployment-deletion.delay")
    if left > 0:
        draft.wait("the delay before the old colour is removed", left)
    return left <= 0


def _await_new(draft: Draft, new: Child) -> None:
    key, left = child_key(draft.resource, draft.colour), draft.until(draft.status.abort_timestamp)
    cause = f": {new.error}" if new.error else ""
    draft.status.deployment_ready_timestamp = None
    if left > 0:
        draft.wait(
            f"{key} to become stable{cause}", min(left, draft.seconds("reconciliation.reschedule-interval"))
        )
    else:
        _give_up(draft, other(draft.colour), f"{key} did not become stable in time{cause}", retry=False)


def _give_up(draft: Draft, colour: str, why: str, *, retry: bool) -> None:
    draft.enter("ACTIVE", colour)
    way_out = "It is tried again" if retry else "Fix or revert the spec"
    draft.record.setback = safe(
        f"{why}. {child_key(draft.resource, colour)} runs on. {way_out}", draft.resource
    )
    draft.record.setback_generation = draft.generation
    draft.record.retry_at = timestamp(draft.now + _RETRY_PAUSE) if retry else None

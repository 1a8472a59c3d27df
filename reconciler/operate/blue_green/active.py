"""With one colour in service: apply a change in place, or begin a transition."""

from desired.kinds import Json
from desired.status import record_of
from diffing.assess import assess
from diffing.route import REDEPLOY_HINT, redeploys
from diffing.verdict import Assessment, Impact
from reconciler.operate.blue_green.colours import Child, child_key, edit_in_place, other, remove
from reconciler.operate.blue_green.draft import Draft
from reconciler.operate.blue_green.transition import begin_savepoint, begin_transition


def judge(draft: Draft) -> Assessment | None:
    """The change from the reconciled spec; None if it is not to be acted on."""
    if draft.seen.problems:
        draft.fail("ValidationError", "; ".join(draft.seen.problems))
        return None
    reconciled = draft.reconciled
    change = (
        Assessment() if reconciled is None else assess(draft.side(reconciled), draft.side(draft.spec), None)
    )
    if change.held:
        draft.fail("Held", " ".join(risk.message for risk in change.risks if risk.held))
        return None
    if draft.record.announced != draft.generation:
        draft.record.announced = draft.generation
        for warning in draft.seen.warnings:
            draft.emit("SpecWarning", warning, warning=True)
        if change.impact is Impact.UPGRADE:
            draft.emit(
                "SpecChanged", f"UPGRADE change(s) detected ({change.summary()}), starting reconciliation."
            )
    return change


def active(draft: Draft, change: Assessment | None) -> None:
    reconciled, child = draft.reconciled, draft.child
    assert reconciled is not None
    spare = draft.seen.children.get(other(draft.colour))
    if spare is not None:
        draft.actions += remove(spare)
        draft.wait(f"{child_key(draft.resource, other(draft.colour))} to go", 5.0)
    if child is None or child.ending:
        _replace_missing(draft, reconciled, change)
        return
    if change is not None and draft.spec != reconciled:
        if change.impact is not Impact.UPGRADE or _stays_in_place(draft, reconciled, child):
            _accept_in_place(draft, reconciled, child)
        elif spare is None and not _after_setback(draft):
            _begin(draft, reconciled, child)
    if draft.record.in_place:
        patch = edit_in_place(child, draft.reconciled or reconciled, draft.record.redeploy_nonce)
        if patch is None:
            draft.record.in_place = draft.record.redeploy_nonce = None
        else:
            draft.actions.append(patch)
            draft.wait("the change to reach the active colour", 1.0)


def _stays_in_place(draft: Draft, reconciled: Json, child: Child) -> bool:
    """With no running job to keep in service, the child's own lifecycle finds its newest state."""
    return draft.job_side(reconciled).suspended or draft.job_side(draft.spec).suspended or child.down


def _accept_in_place(draft: Draft, reconciled: Json, child: Child) -> None:
    old, new = draft.job_side(reconciled), draft.job_side(draft.spec)
    new_path = new.job.get("initialSavepointPath") not in {None, old.job.get("initialSavepointPath")}
    if redeploys(old, new) or (new_path and not record_of(child.obj).get("ran")):
        # The child counts its own, so that a nonce which went down with consent is not held again there.
        draft.record.redeploy_nonce = (child.obj["spec"]["job"].get("savepointRedeployNonce") or 0) + 1
    draft.record.in_place = True
    draft.accept(draft.spec)


def _after_setback(draft: Draft) -> bool:
    record = draft.record
    if record.setback_generation != draft.generation:
        return False
    left = draft.until(record.retry_at)
    draft.again(left if left > 0 else draft.requeue)
    return record.retry_at is None or left > 0


def _begin(draft: Draft, reconciled: Json, child: Child) -> None:
    target = draft.job_side(draft.spec)
    if draft.seen.collision:
        draft.fail("Collision", draft.seen.collision)
        draft.again(5.0)
    elif redeploys(draft.job_side(reconciled), target):
        begin_transition(draft, other(draft.colour), target.job.get("initialSavepointPath"))
    elif not target.stateful:
        begin_transition(draft, other(draft.colour), None)
    elif child.job.get("state") == "RUNNING":
        begin_savepoint(draft)
    else:
        draft.wait("the active colour to be RUNNING, for its savepoint", 5.0)


def _replace_missing(draft: Draft, reconciled: Json, change: Assessment | None) -> None:
    """The child's record of its newest state went with it."""
    key = child_key(draft.resource, draft.colour)
    target = None if change is None else draft.job_side(draft.spec)
    if draft.child is not None:
        draft.wait(f"{key} to go", 5.0)
    elif target and redeploys(draft.job_side(reconciled), target):
        begin_transition(draft, draft.colour, target.job.get("initialSavepointPath"))
    elif target and not target.stateful:
        begin_transition(draft, draft.colour, None)
    else:
        draft.fail(
            "RestoreFailed", f"{key} was deleted, so the job's newest state is unknown. {REDEPLOY_HINT}"
        )

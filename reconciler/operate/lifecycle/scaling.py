"""Put the recorded vertex overrides in force on a running job."""

from diffing.route import route
from reconciler.flink.replies import Bounds
from reconciler.operate.lifecycle.actions import Rescale
from reconciler.operate.lifecycle.draft import QUICKLY, Draft
from reconciler.operate.lifecycle.stopping import begin, pausing


def rescale(draft: Draft) -> bool:
    if not draft.record.rescaling or draft.ended:
        return False
    assert draft.running is not None
    flink, failure = draft.seen.flink, draft.seen.failure
    declined = (
        failure.message if failure and failure.refused and isinstance(failure.action, Rescale) else None
    )
    if why := declined or flink.bounds_refused:
        return _fall_back(draft, why)
    if flink.bounds is not None:
        overrides = draft.running.settings.overrides
        wanted = {vertex: _bounded(old, overrides.get(vertex)) for vertex, old in flink.bounds.items()}
        if wanted == flink.bounds:
            draft.record.rescaling = None
            return False
        draft.actions.append(Rescale(wanted))
    draft.wait_to_begin("Flink to take the new parallelism", "Or change restartNonce", poll=QUICKLY)
    return False


def _bounded(old: Bounds, override: int | None) -> Bounds:
    return old if override is None else Bounds(min(old.lower, override), override)


def _fall_back(draft: Draft, why: str) -> bool:
    assert draft.running is not None
    way = route(draft.running, draft.running, draft.facts())
    if not way.open:
        draft.fail("ScalingDeclined", f"Flink declined to scale in place ({why}), and {way.reason}")
        return False
    if pausing(draft):
        return False
    draft.emit(
        "ScalingDeclined", f"Flink declined to scale in place, so the job restarts: {why}", warning=True
    )
    draft.record.slot = True
    begin(draft, way.stop)
    return True

"""One pass over one resource: observe, decide, write the status, and only then act.

No action runs unless the resource is still at the version that was decided on. So a stale cache or a
stale leader does nothing, and after a crash the status already says what was under way.
"""

import time
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from desired import marks
from desired.kinds import Json, Key
from desired.status import error_message, record_of
from reconciler import metrics
from reconciler.flink import FlinkError, FlinkRefused
from reconciler.kube import Conflict, Forbidden, Invalid, KubeError, NotFound
from reconciler.operate.conditions import safe
from reconciler.operate.objects import create_owned
from reconciler.operate.states import MEANINGS, state_of
from reconciler.operate.step import (
    Action,
    ActionError,
    Controller,
    Create,
    Delete,
    Failure,
    Patch,
    Replace,
    Step,
)
from reconciler.operate.world import World

_AFTER_CONFLICT = 0.05


async def drive(world: World, controller: Controller[Any], resource: Json) -> float | None:
    """The seconds until the next pass."""
    key = Key.of(resource)
    seen = await controller.observe(world, resource)
    step = controller.decide(resource, seen, time.time())
    world.budget.reserve(key, step.status or {})
    try:
        written = await _record(world, resource, step)
    except Conflict:
        return _AFTER_CONFLICT
    except NotFound:
        return None
    finally:
        world.budget.note(key, world.cache.get(*key), pass_ended=True)
    _report(world, resource, written, step)
    await _act(world, controller, written, step)
    if step.finalizer is False:
        try:
            await _set_finalizer(world, written, False)
        except Conflict:
            return _AFTER_CONFLICT
        except NotFound:
            return None
    return step.requeue


async def _record(world: World, resource: Json, step: Step) -> Json:
    current = await _set_finalizer(world, resource, True) if step.finalizer else resource
    if step.status is not None and step.status != resource.get("status"):
        current = await world.kube.replace_status(current | {"status": step.status})
        world.cache.remember(current)
    if current is resource and step.actions:
        live = await world.kube.get(*Key.of(resource))
        if live is None or live["metadata"]["resourceVersion"] != resource["metadata"]["resourceVersion"]:
            raise Conflict("the cache is behind")
    return current


async def _set_finalizer(world: World, resource: Json, wanted: bool) -> Json:
    metadata, ours = resource["metadata"], marks.finalizer(resource["kind"])
    others = [name for name in metadata.get("finalizers", ()) if name != ours]
    if (ours in metadata.get("finalizers", ())) == wanted or (wanted and "deletionTimestamp" in metadata):
        return resource
    body = {
        "resourceVersion": metadata["resourceVersion"],
        "finalizers": [*others, ours] if wanted else others,
    }
    patched = await world.kube.patch(*Key.of(resource), {"metadata": body})
    if "deletionTimestamp" not in metadata:
        world.cache.remember(patched)
    return patched


def _report(world: World, before: Json, after: Json, step: Step) -> None:
    old, new = before.get("status") or {}, after.get("status") or {}
    for event in step.events:
        world.auditor.event(
            after,
            event.reason,
            event.message,
            warning=event.warning,
            component=event.component,
            again=old != new,
        )
    if (state := state_of(new)) and state != state_of(old):
        error = error_message(after)
        meaning = MEANINGS.get(state) or new.get("path") or f"The resource is {state}"
        world.auditor.status(after, state, error or meaning, error=error is not None)
    if step.impact is not None:
        metrics.CHANGES.labels("operate", after["kind"], str(step.impact)).inc()
    stopped_at, record = record_of(before).get("stoppedAt"), record_of(after)
    if stopped_at and "stoppedAt" not in record and new.get("lifecycleState") in {"STABLE", "ROLLED_BACK"}:
        metrics.UPGRADE_DOWNTIME.labels(after["kind"]).observe(time.time() - stopped_at / 1000)


async def _act(world: World, controller: Controller[Any], resource: Json, step: Step) -> None:
    """A failure is kept for the next decision to report, and raised so that the queue backs off."""
    memory = world.memory(resource)
    for action in step.actions:
        try:
            await _perform(world, controller, resource, action)
        except (KubeError, FlinkError, ActionError) as error:
            message = safe(str(error), resource)
            if not isinstance(error, Conflict):
                memory.failure = Failure(action, message, refused=_is_final(error))
            raise ActionError(message) from None
    memory.failure = None


def _is_final(error: Exception) -> bool:
    if isinstance(error, FlinkRefused):
        return error.status != HTTPStatus.SERVICE_UNAVAILABLE
    return isinstance(error, ActionError | Invalid | Forbidden)


async def _perform(world: World, controller: Controller[Any], resource: Json, action: Action) -> None:
    match action:
        case Create(obj):
            await create_owned(world, resource, obj)
        case Replace(obj):
            world.cache.remember(await world.kube.replace(obj))
        case Patch(key, body):
            with suppress(NotFound):
                world.cache.remember(await world.kube.patch(*key, body))
        case Delete(key, uid, grace):
            await world.kube.delete(*key, uid=uid, grace=grace)
        case _:
            await controller.act(world, resource, action)

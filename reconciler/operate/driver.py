"""One pass over one resource: observe, decide, write the status, and only then act.

No action runs unless the resource is still at the version that was decided on. So a stale cache or a
stale leader does nothing, and after a crash the status already says what was under way.
"""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from desired.api.metadata import finalizer_for
from desired.api.resource import Resource
from desired.api.status import ConditionType, LifecycleState
from desired.config.operator_options import RECONCILE_INTERVAL
from desired.config.settings import settings_of
from reconciler import metrics
from reconciler.flink import FlinkRefused, FlinkUnreachable
from reconciler.flink.traces import FaultKind
from reconciler.kube import Conflict, Forbidden, Invalid, KubeError, NotFound, OverQuota, Unreachable
from reconciler.operate.conditions import MEANINGS, safe
from reconciler.operate.context import Context, RepeatedFailure
from reconciler.operate.job.history_actions import ClaimJob, WriteHistory
from reconciler.operate.job.history_store import claim_job, write_history
from reconciler.operate.objects import create_owned, update_owned
from reconciler.operate.reconcile_errors import (
    RECONCILE_ERROR,
    failure_in_status,
    with_failure,
    with_job_state,
    without_failure,
)
from reconciler.operate.step_builder import ACTION_FAILED, PREFLIGHT_RESULTS
from reconciler.operate.types import (
    Action,
    ActionError,
    ActionFailure,
    Controller,
    Create,
    Delete,
    Patch,
    Step,
    Update,
)
from reconciler.queue import PassFailed

_AFTER_CONFLICT = 0.05
# A failure is shown once it has lasted this many tries and seconds.
_TRIES, _PATIENCE = 3, 3.0
# A failure that may pass by itself counts as stalled after this long.
_LONG = 60.0
_SHORTEST_RETRY = 2.0

log = logging.getLogger(__name__)


class _ActionFailed(Exception):
    """The status was written, and then `error` stopped an action."""

    def __init__(self, error: Exception, action: Action | None = None) -> None:
        self.error, self.action = error, action


async def drive(
    context: Context, controller: Controller[Any], resource: Resource, *, own_status: bool = True
) -> float | None:
    """The seconds until the next pass. Unless the status is our own, a failure gets only an Event."""
    memory = context.memory(resource)
    if not memory.reconciled:
        memory.reconciled, memory.pass_failure = True, failure_in_status(resource)
    try:
        return await _pass(context, controller, resource, own_status)
    except _ActionFailed as failed:
        failure = _count_failure(context, resource, failed.error, acting=True)
        if failed.action and not isinstance(failed.error, Conflict):
            _keep_for_next_decision(context, resource, failed.action, failed.error)
    except Exception as error:
        failure = _count_failure(context, resource, error, acting=False)
        if failure.lasting:
            await _write_failure(context, resource, failure, own_status)
    raise PassFailed(failure.message, _retry_within(context, resource))


async def _pass(
    context: Context, controller: Controller[Any], stored: Resource, own_status: bool
) -> float | None:
    key, memory, resource = stored.key, context.memory(stored), without_failure(stored)
    # A watch that is refused leaves the cache empty or stale, and neither may be taken for the truth.
    if denial := context.cache.denial(key.namespace):
        raise Forbidden(denial)
    observed = await controller.observe(context, resource)
    step = controller.decide(resource, observed, time.time())
    failure = memory.pass_failure
    if failure and failure.lasting and failure.acting and (step.actions or step.finalizer is False):
        step = _with_action_failure(context, stored, step, failure, own_status)
    context.limiter.reserve(stored.with_status(step.status or {}))
    try:
        written = await _write_status(context, stored, step)
    except Conflict:
        return _AFTER_CONFLICT
    except NotFound:
        return None
    finally:
        context.limiter.update(key, context.cached(key), pass_ended=True)
    _report(context, stored, written, step)
    await _act(context, controller, written, step)
    memory.action_failure = memory.pass_failure = None
    if step.finalizer is False:
        try:
            await _set_finalizer(context, written, False)
        except Conflict:
            return _AFTER_CONFLICT
        except NotFound:
            return None
        except Exception as error:
            memory.pass_failure = failure
            raise _ActionFailed(error) from None
    # The status that was just written may still tell of the failure.
    return 0 if failure and failure.acting else step.requeue


def _count_failure(
    context: Context, resource: Resource, error: Exception, *, acting: bool
) -> RepeatedFailure:
    memory, message = context.memory(resource), _explained(error, resource)
    failure, before = memory.pass_failure, memory.pass_failure and memory.pass_failure.message
    if failure is None:
        failure = memory.pass_failure = RepeatedFailure(message)
    else:
        failure.add_try(message)
    failure.acting = acting
    failure.lasting |= failure.tries >= _TRIES and failure.age >= _PATIENCE
    may_pass = isinstance(error, Unreachable | FlinkUnreachable | Conflict | OverQuota)
    failure.stalled |= not may_pass or failure.age > _LONG
    if failure.message != before:
        # A fault of the machine or of stored data explains itself. For a bug, the traceback is the report.
        bug = not (_is_ours(error) or isinstance(error, OSError | ValueError))
        log.warning("%s: %s; retrying", resource.key, message, exc_info=error if bug else None)
    return failure


def _is_ours(error: Exception) -> bool:
    return type(error).__module__.startswith("reconciler.")


def _explained(error: Exception, resource: Resource) -> str:
    if isinstance(error, OverQuota):
        text = f"{error}. Raise the quota"
    elif isinstance(error, Forbidden):
        text = f"{error}. Allow that in the daemon's Role, or in the policy that is named"
    elif _is_ours(error):
        text = str(error)
    elif isinstance(error, OSError):
        text = f"A system call of the daemon failed: {error}. Check its volumes and limits"
    else:
        # Later lines quote the data, as pydantic's do.
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        text = f"{cause}. Revert the last change to the resource or its status, or report this as a bug"
    return safe(text, resource.raw)


def _keep_for_next_decision(context: Context, resource: Resource, action: Action, error: Exception) -> None:
    memory = context.memory(resource)
    assert memory.pass_failure is not None
    if memory.action_failure is None or memory.action_failure.action != action:
        memory.pass_failure.message = _explained(error, resource)
    kind = error.kind if isinstance(error, FlinkRefused) else FaultKind.OTHER
    memory.action_failure = ActionFailure(action, memory.pass_failure.message, _is_final(error), kind)


def _with_action_failure(
    context: Context, stored: Resource, step: Step, failure: RepeatedFailure, own_status: bool
) -> Step:
    """The step, made to report the action that keeps failing, unless its kind has done so."""
    decided = stored.with_status(step.status) if step.status else without_failure(stored)
    if decided.error is None or decided.error.reason != ACTION_FAILED:
        _warn(context, stored, failure)
    if not own_status or (decided.error and not decided.is_true(ConditionType.READY)):
        return step
    return replace(step, status=with_failure(decided.raw_status, stored, failure))


async def _write_failure(
    context: Context, cached: Resource, failure: RepeatedFailure, own_status: bool
) -> None:
    """Report a pass that wrote no status. If this write is refused as well, the Event is all there is."""
    _warn(context, cached, failure)
    if not own_status:
        return
    with suppress(KubeError, ValueError):
        stored = cached
        with suppress(Forbidden):
            stored = Resource(await context.kube.get(*cached.key) or cached.raw)
        if stored.uid != cached.uid:
            return
        status = with_failure(await with_job_state(context, without_failure(stored)), stored, failure)
        if status != stored.raw_status:
            context.cache.remember(await context.kube.replace_status(stored.with_status(status).raw))


def _warn(context: Context, resource: Resource, failure: RepeatedFailure) -> None:
    context.auditor.event(
        resource.raw, RECONCILE_ERROR, failure.message, warning=True, again=not failure.told
    )
    failure.told = True


def _retry_within(context: Context, resource: Resource) -> float:
    """Backing off further would leave the job unobserved for longer than its resource asks."""
    interval = None
    with suppress(Exception):  # The spec may be what fails the pass.
        settings = settings_of(resource.job_spec, context.defaults(resource))
        interval = settings.seconds(RECONCILE_INTERVAL)
    return max(interval or _LONG, _SHORTEST_RETRY)


async def _write_status(context: Context, resource: Resource, step: Step) -> Resource:
    """Raises Conflict if the resource has changed since it was observed, so that no action follows."""
    current = await _set_finalizer(context, resource, True) if step.finalizer else resource
    if step.status is not None and step.status != resource.raw.get("status"):
        current = Resource(await context.kube.replace_status(current.with_status(step.status).raw))
        context.cache.remember(current.raw)
    if current is resource and step.actions:
        live = await context.kube.get(*resource.key)
        if live is None or Resource(live).resource_version != resource.resource_version:
            raise Conflict("the cache is behind")
    return current


async def _set_finalizer(context: Context, resource: Resource, wanted: bool) -> Resource:
    ours = finalizer_for(resource.kind)
    if (ours in resource.finalizers) == wanted or (wanted and resource.terminating):
        return resource
    others = [name for name in resource.finalizers if name != ours]
    body = {"resourceVersion": resource.resource_version, "finalizers": [*others, ours] if wanted else others}
    patched = await context.kube.patch(*resource.key, {"metadata": body})
    if not resource.terminating:
        context.cache.remember(patched)
    return Resource(patched)


def _report(context: Context, before: Resource, after: Resource, step: Step) -> None:
    for event in step.events:
        context.auditor.event(
            after.raw,
            event.reason,
            event.message,
            warning=event.warning,
            component=event.component,
            again=before.raw_status != after.raw_status,
        )
        if event.reason in PREFLIGHT_RESULTS:
            metrics.PREFLIGHTS.labels(after.kind, PREFLIGHT_RESULTS[event.reason]).inc()
    if (state := after.state) and state != before.state:
        meaning = MEANINGS.get(state) or after.status.path or f"The resource is {state}"
        context.auditor.status(
            after.raw, state, after.error_message or meaning, error=after.error is not None
        )
    if step.impact is not None:
        metrics.CHANGES.labels("operate", after.kind, str(step.impact)).inc()
    runs = after.status.lifecycle_state in {LifecycleState.STABLE, LifecycleState.ROLLED_BACK}
    if runs and (stopped_at := before.record.stopped_at) and not after.record.stopped_at:
        metrics.UPGRADE_DOWNTIME.labels(after.kind).observe(time.time() - stopped_at / 1000)


async def _act(context: Context, controller: Controller[Any], resource: Resource, step: Step) -> None:
    for action in step.actions:
        try:
            await _perform(context, controller, resource, action)
        except Exception as error:
            raise _ActionFailed(error, action) from None


def _is_final(error: Exception) -> bool:
    if isinstance(error, FlinkRefused):
        return error.status != HTTPStatus.SERVICE_UNAVAILABLE
    # A quota goes on counting what was just deleted for a moment.
    return isinstance(error, ActionError | Invalid | Forbidden) and not isinstance(error, OverQuota)


async def _perform(context: Context, controller: Controller[Any], resource: Resource, action: Action) -> None:
    match action:
        case Create(obj):
            await create_owned(context, resource, obj)
        case Update(obj):
            await update_owned(context, resource, obj)
        case Patch(key, body):
            with suppress(NotFound):
                context.cache.remember(await context.kube.patch(*key, body))
        case Delete(key, uid, grace, version):
            with suppress(Conflict):
                await context.kube.delete(*key, uid=uid, grace=grace, resource_version=version)
        case WriteHistory():
            await write_history(context, resource, action)
        case ClaimJob():
            await claim_job(context, resource)
        case _:
            await controller.act(context, resource, action)

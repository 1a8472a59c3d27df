"""Observe the recorded check of a resource's own cluster, and carry out its actions."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from desired.api.kinds import DEPLOYMENT, MINI_CLUSTER, SESSION_JOB, Json
from desired.api.metadata import annotations_of, epoch, is_terminating, labels_of
from desired.api.record import Phase, PreflightRecord, PreflightStage
from desired.api.resource import Resource
from desired.api.status import FlinkJobState
from diffing.inputs import ResolvedSpec
from owners.references import owners_of
from reconciler.flink import FlinkError, FlinkRefused, Outcome, Progress
from reconciler.kube import Cache, KubeError
from reconciler.operate.context import Context
from reconciler.operate.deployment.pods import deployment_trouble, has_ended
from reconciler.operate.deployment.preflight.pods import quota_is_full, read_pod, start_pod
from reconciler.operate.job.actions import DisposeCheckSavepoint, RemoveCheck, StartCheck, TakeCheckSavepoint
from reconciler.operate.job.observed import CheckObject, ObservedCheck
from reconciler.operate.types import Action, Delete
from reconciler.queue import aside
from reconciler.state.preflight import CheckReport, inconclusive, worst_of
from reconciler.state.target import deployed_of, target_of
from reconciler.workloads import Launch
from reconciler.workloads.preflight import (
    APP_SUFFIX,
    CHECK_LABEL,
    CHECK_TYPE,
    LIFETIME,
    CheckObjects,
    render_check,
    role_of,
    roles_of,
)

ACTIONS = (StartCheck, RemoveCheck, TakeCheckSavepoint, DisposeCheckSavepoint)

_RETRY_PAUSE = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Refusals:
    """Why pods of one stage were not created, by role."""

    check_id: str | None
    reports: dict[str, CheckReport]
    time: float


@dataclass(frozen=True)
class _SavepointRefusal:
    trigger_id: str
    cause: str


@dataclass(frozen=True)
class _SavepointDisposal:
    path: str
    trigger_id: str = ""
    is_over: bool = False


async def observe_check(context: Context, resource: Resource, running: ResolvedSpec | None) -> ObservedCheck:
    record, memory = resource.record, context.memory(resource)
    own = _objects_of(context.cache, resource)
    if not (own or record.preflight or record.preflight_savepoint):
        return ObservedCheck()
    disposal, check = memory.recall(_SavepointDisposal), record.preflight
    observed = ObservedCheck(
        objects=tuple(CheckObject(labels_of(obj)[CHECK_LABEL], Delete.of(obj, grace=0)) for obj in own),
        savepoint=await _savepoint(context, resource, running),
        disposed=disposal.path if disposal and disposal.is_over else None,
    )
    if check is None or check.stage not in {PreflightStage.POD, PreflightStage.RESTORE}:
        return observed
    pods = [obj for obj in own if obj["kind"] == "Pod" and labels_of(obj)[CHECK_LABEL] == check.id]
    async with aside():
        return await _with_pods(context, resource, check, pods, observed)


def _objects_of(cache: Cache, resource: Resource) -> list[Json]:
    """Its checks' pods and ConfigMaps, and those that a `preflight` command has left behind."""

    def is_ours(obj: Json) -> bool:
        if any(each["uid"] == resource.uid and each.get("controller") for each in owners_of(obj)):
            return True
        lifetime = annotations_of(obj).get(LIFETIME, "")
        return lifetime.isdecimal() and time.time() - epoch(obj["metadata"]["creationTimestamp"]) > int(
            lifetime
        )

    app = resource.name + APP_SUFFIX
    found = (obj for kind in ("Pod", "ConfigMap") for obj in cache.by_app(kind, resource.namespace, app))
    return [
        obj for obj in found if CHECK_LABEL in labels_of(obj) and not is_terminating(obj) and is_ours(obj)
    ]


async def _with_pods(
    context: Context, resource: Resource, check: PreflightRecord, pods: list[Json], observed: ObservedCheck
) -> ObservedCheck:
    assert check.stage is not None
    refusals = context.memory(resource).recall(_Refusals)
    refusals = refusals if refusals and refusals.check_id == check.id else None
    quoted = [resource.raw, {"spec": {"flinkConfiguration": dict(context.defaults(resource))}}]
    runs_flink = check.stage is PreflightStage.RESTORE
    reports = {role_of(pod): await read_pod(context.kube, pod, runs_flink, quoted) for pod in pods}
    missing = [role for role in roles_of(resource.kind, check.stage) if role not in reports]
    for role in missing:
        reports[role] = (refusals and refusals.reports.get(role)) or CheckReport(None, "its pods to be made")
    report = worst_of(list(reports.values()))
    if report.result:
        return replace(observed, report=report)
    if await _quota_is_needed(context, resource, check):
        holding = {pod["metadata"]["uid"] for pod in pods if not has_ended(pod)}
        objects = tuple(replace(each, in_the_way=each.delete.uid in holding) for each in observed.objects)
        report = CheckReport(None, "room in the quota, which a job that is starting needs first")
        return replace(observed, report=report, objects=objects)
    if report.no_room and _others_are_checking(context.cache, resource):
        report = replace(report, no_room=False)  # Their room will be free soon.
    is_due = refusals is None or time.monotonic() - refusals.time > _RETRY_PAUSE
    return replace(observed, report=report, incomplete=is_due and any(not reports[r].result for r in missing))


async def _quota_is_needed(context: Context, resource: Resource, check: PreflightRecord) -> bool:
    """Whether a job of the namespace lacks pods, and the quota has no room for one."""
    cache, namespace = context.cache, resource.namespace
    kinds = (DEPLOYMENT, MINI_CLUSTER, SESSION_JOB)
    jobs = (Resource(each) for kind in kinds for each in cache.list(kind, namespace))
    refused = (deployment_trouble(each) for each in cache.list("Deployment", namespace))
    if not (any(map(_lacks_pods, jobs)) or any(note and "quota" in note.message for note in refused)):
        return False
    objects = _rendered(context, resource, check)
    return not isinstance(objects, CheckReport) and await quota_is_full(context.kube, objects.pods[-1])


def _lacks_pods(job: Resource) -> bool:
    """Flink asks for native TaskManagers itself, so only the job's state shows that they are refused."""
    if job.phase is Phase.DEPLOYED:
        return job.job_status.state in {FlinkJobState.CREATED, FlinkJobState.RESTARTING}
    return job.phase in {Phase.CLEARING, Phase.STARTING} and not job.job.suspended


def _others_are_checking(cache: Cache, resource: Resource) -> bool:
    labels = (labels_of(pod) for pod in cache.list("Pod", resource.namespace) if not has_ended(pod))
    return any(
        each["type"] == CHECK_TYPE and each.get("app") != resource.name + APP_SUFFIX for each in labels
    )


async def _savepoint(context: Context, resource: Resource, running: ResolvedSpec | None) -> Outcome | None:
    record = resource.record
    saved, refusal = record.preflight_savepoint, context.memory(resource).recall(_SavepointRefusal)
    if saved is None or saved.path or running is None or saved.launch != record.launch:
        return None
    if refusal and refusal.trigger_id == saved.trigger_id:
        return Outcome(Progress.FAILED, cause=refusal.cause)
    with suppress(FlinkError):
        async with aside():
            rest = context.rest(resource.key, running.settings)
            return await rest.poll_savepoint(resource.job_status.job_id or "", saved.trigger_id)
    return None


def _rendered(context: Context, resource: Resource, check: PreflightRecord) -> CheckObjects | CheckReport:
    assert check.id and check.stage
    defaults = context.defaults(resource)
    running, target = deployed_of(resource, defaults), target_of(resource, defaults)
    try:
        return render_check(
            resource.raw, running, target, check.stage, Launch(check.id, check.id, check.path)
        )
    except ValueError as error:
        return inconclusive(f"Its pods cannot be made: {error}")


async def act(context: Context, resource: Resource, action: Action) -> None:
    """None of these fails the pass, which would keep the job's own actions from being done."""
    async with aside():
        match action:
            case StartCheck():
                await _start(context, resource)
            case RemoveCheck(deletions):
                for each in deletions:
                    try:
                        await context.kube.delete(*each.key, uid=each.uid, grace=each.grace)
                    except KubeError as error:
                        log.warning("Cannot remove %s of a pre-flight check: %s", each.key, error)
            case _:
                with suppress(FlinkError):
                    await _call_flink(context, resource, action)


async def _start(context: Context, resource: Resource) -> None:
    check = resource.record.preflight
    assert check is not None and check.stage is not None
    objects, reports = _rendered(context, resource, check), {}
    if isinstance(objects, CheckReport):
        reports = dict.fromkeys(roles_of(resource.kind, check.stage), objects)
    else:
        for wanted in objects.pods:
            if context.cache.get("Pod", resource.namespace, wanted.pod["metadata"]["name"]):
                continue
            started = await start_pod(context.kube, objects, wanted)
            if isinstance(started, CheckReport):
                reports[role_of(wanted.pod)] = started
            else:
                context.cache.remember(started)
    context.memory(resource).remember(_Refusals(check.id, reports, time.monotonic()))


async def _call_flink(context: Context, resource: Resource, action: Action) -> None:
    memory, rest, saved = (
        context.memory(resource),
        context.rest_of(resource),
        resource.record.preflight_savepoint,
    )
    assert rest is not None and saved is not None
    if isinstance(action, TakeCheckSavepoint):
        job_id = resource.job_status.job_id or ""
        try:
            await rest.savepoint(job_id, saved.trigger_id, action.directory, format_type=action.format_type)
        except FlinkRefused as error:
            memory.remember(_SavepointRefusal(saved.trigger_id, str(error)))
    elif isinstance(action, DisposeCheckSavepoint):
        with suppress(FlinkRefused):
            disposal = memory.recall(_SavepointDisposal)
            if disposal is None or disposal.is_over or disposal.path != action.path:
                disposal = _SavepointDisposal(action.path, await rest.dispose(action.path))
                memory.remember(disposal)
            # An unread result delays the JobManager's shutdown, and so the next upgrade, by 5 s.
            if (await rest.poll_disposal(disposal.trigger_id)).progress is Progress.PENDING:
                return
        memory.remember(_SavepointDisposal(action.path, is_over=True))

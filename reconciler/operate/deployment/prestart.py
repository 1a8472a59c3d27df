"""Observe the pods of a prestart, and carry out its actions.

A pod belongs to the resource while it waits. Once it is transferred it belongs to the Deployment, and goes
with that. Only the opening of its gate gives it the job's labels.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from desired.api.kinds import Json, Key
from desired.api.metadata import LAUNCH_ANNOTATION, annotations_of, is_terminating, labels_of
from desired.api.resource import Resource
from desired.api.spec import is_native_application
from diffing.inputs import ResolvedSpec
from owners.references import owned_by, owners_of
from reconciler.kube import AlreadyExists, Conflict, Forbidden, Invalid, NotFound, OverQuota
from reconciler.operate.context import Context
from reconciler.operate.deployment.children import Children, cached_children
from reconciler.operate.deployment.pods import has_ended, pod_trouble
from reconciler.operate.job.actions import CreateGatedPods, OpenGate, ResumeDeployment, TransferPods
from reconciler.operate.job.observed import CheckObject, ObservedPrestart
from reconciler.operate.types import Action, Delete
from reconciler.state.preflight import PASSED, CheckReport, inconclusive, worst_of
from reconciler.state.target import target_of
from reconciler.workloads.prestart import (
    APP_SUFFIX,
    GATE,
    GATE_LABEL,
    OPENED_ANNOTATION,
    is_gated_jobmanager,
    opening_patch,
    render_gated,
    replica_set,
    transfer_patch,
)

ACTIONS = (CreateGatedPods, TransferPods, OpenGate, ResumeDeployment)


@dataclass(frozen=True)
class _Refusal:
    gate_id: str
    cause: str


@dataclass(frozen=True)
class _Transferred:
    gate_id: str


def observe_prestart(
    context: Context, children: Children, running: ResolvedSpec | None, target: ResolvedSpec
) -> ObservedPrestart:
    resource = children.resource
    gate, closed = resource.record.prestart, _closed(context, resource)
    own = [pod for pod in closed if owned_by(pod, resource.uid)]
    seen = ObservedPrestart(
        possible=all(each and is_native_application(resource.kind, each.spec) for each in (target, running)),
        waiting=tuple(CheckObject(labels_of(pod)[GATE_LABEL], Delete.of(pod, grace=0)) for pod in own),
    )
    if gate is None:
        return seen
    transferred, opened = [pod for pod in closed if children.made_pod(pod)], _opened(children)
    pods = [pod for pod in closed if labels_of(pod)[GATE_LABEL] == gate.id]
    # The JobManager's pod is made last, so with it the set is whole.
    whole = any(map(is_gated_jobmanager, pods))
    refusal = context.memory(resource).recall(_Refusal)
    if refusal and refusal.gate_id == gate.id:
        seen = replace(seen, report=inconclusive(refusal.cause))
    elif whole:
        seen = replace(seen, report=worst_of([_report(pod) for pod in pods]))
    elif gate.ready:
        seen = replace(seen, report=inconclusive("The JobManager's pod has gone"))
    return replace(
        seen,
        incomplete=not whole,
        paused=bool(children.jobmanager and children.jobmanager["spec"].get("paused")),
        adopted=_is_adopted(children, transferred) or any(map(is_gated_jobmanager, opened)),
        # The cache may not show yet that a gate has opened, and a running Flink must not be force-deleted.
        closed=tuple(Delete.if_unchanged(pod, grace=0) for pod in transferred),
        at_gate=any(map(_is_at_gate, opened)),
    )


def _closed(context: Context, resource: Resource) -> list[Json]:
    pods = context.cache.by_app("Pod", resource.namespace, resource.name + APP_SUFFIX)
    return [pod for pod in pods if GATE_LABEL in labels_of(pod) and not is_terminating(pod)]


def _opened(children: Children) -> list[Json]:
    launch = children.resource.record.launch
    pods = (pod for pod in children.pods if annotations_of(pod).get(LAUNCH_ANNOTATION) == launch)
    return [pod for pod in pods if GATE_LABEL in labels_of(pod) and not is_terminating(pod)]


def _is_at_gate(pod: Json) -> bool:
    containers = (pod.get("status") or {}).get("initContainerStatuses", ())
    return any(each["name"] == GATE and "running" in (each.get("state") or {}) for each in containers)


def _report(pod: Json) -> CheckReport:
    name = pod["metadata"]["name"]
    if has_ended(pod):
        return inconclusive(f"Pod {name} has ended")
    if _is_at_gate(pod):
        return PASSED
    if (trouble := pod_trouble(pod)) and trouble.reason == "Unschedulable":
        return CheckReport(None, f"room on a node: {trouble.message}", no_room=True)
    return inconclusive(trouble.message) if trouble else CheckReport(None, f"pod {name} to be initialised")


def _is_adopted(children: Children, transferred: list[Json]) -> bool:
    """Whether the Deployment counts the waiting JobManager as its own and only one, and so will keep it."""
    status = (children.jobmanager or {}).get("status") or {}
    counted = status.get("replicas") == status.get("updatedReplicas") == 1 and not children.jobmanager_pods
    owners = (each for pod in filter(is_gated_jobmanager, transferred) for each in owners_of(pod))
    return counted and any(each.get("controller") for each in owners)


async def act(context: Context, resource: Resource, action: Action) -> None:
    gate = resource.record.prestart
    if isinstance(action, ResumeDeployment):
        if deployment := cached_children(context, resource).jobmanager:
            await _patch(context, deployment, {"spec": {"paused": None}})
        return
    assert gate is not None and gate.id is not None
    try:
        match action:
            case CreateGatedPods():
                await _create(context, resource, gate.id)
            case TransferPods():
                await _transfer(context, resource, gate.id)
            case OpenGate(attempt):
                await _open(context, resource, attempt)
    except (ValueError, Forbidden, Invalid, OverQuota) as error:
        context.memory(resource).remember(_Refusal(gate.id, f"They cannot start early: {error}"))


async def _create(context: Context, resource: Resource, gate_id: str) -> None:
    pods = render_gated(resource.raw, target_of(resource, context.defaults(resource)), gate_id)
    # These rights are used only once the job has stopped.
    for verb, kind in (("patch", "Pod"), ("create", "ReplicaSet")):
        if not await context.kube.may(verb, kind, resource.namespace, ""):
            raise ValueError(f"the daemon may not {verb} {kind.lower()}s; add that right to its Role")
    for pod in pods:
        if context.cache.get(*Key.of(pod)) is None:
            with suppress(AlreadyExists):
                context.cache.remember(await context.kube.create(pod))


async def _transfer(context: Context, resource: Resource, gate_id: str) -> None:
    memory = context.memory(resource)
    if memory.recall(_Transferred) == _Transferred(gate_id):
        return
    deployment = await context.kube.get("Deployment", resource.namespace, resource.name)
    if deployment is None or not owned_by(deployment, resource.uid):
        return
    pods = [pod for pod in _closed(context, resource) if owned_by(pod, resource.uid)]
    await asyncio.gather(*(_patch(context, pod, transfer_patch(pod, deployment)) for pod in pods))
    with suppress(AlreadyExists):
        await context.kube.create(replica_set(deployment, gate_id))
    memory.remember(_Transferred(gate_id))


async def _open(context: Context, resource: Resource, attempt: int) -> None:
    """The JobManager goes last, since it looks for TaskManagers only once, as it starts."""
    children, launch = cached_children(context, resource), resource.record.launch or ""
    pods = [*filter(children.made_pod, _closed(context, resource)), *filter(_is_at_gate, _opened(children))]
    due = [pod for pod in pods if annotations_of(pod).get(OPENED_ANNOTATION) != str(attempt)]
    for last in (False, True):
        group = (pod for pod in due if is_gated_jobmanager(pod) is last)
        await asyncio.gather(
            *(_patch(context, pod, opening_patch(pod, resource.name, launch, attempt)) for pod in group)
        )


async def _patch(context: Context, obj: Json, patch: Json) -> None:
    """An object that has gone shows in the next pass."""
    body = patch | {"metadata": patch.get("metadata", {}) | {"uid": obj["metadata"]["uid"]}}
    with suppress(NotFound, Conflict):
        context.cache.remember(await context.kube.patch(*Key.of(obj), body))

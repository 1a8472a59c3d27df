"""The operate loop: watch events queue keys, and the driver makes a pass over each."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from desired.api.kinds import (
    BLUE_GREEN,
    DEPLOYMENT,
    GROUP,
    KINDS,
    MINI_CLUSTER,
    SESSION_JOB,
    SNAPSHOT,
    VERSION,
    Json,
    Key,
)
from desired.api.resource import RECORD_FIELD, Resource
from desired.api.status import ErrorReason
from reconciler import metrics
from reconciler.audit import Auditor
from reconciler.flink import Flink
from reconciler.kube import Cache, Forbidden, Kube, MissingCrd, NamedWatches
from reconciler.operate import handover, skipped
from reconciler.operate.blue_green import controller as blue_green
from reconciler.operate.context import Context, OperateOptions
from reconciler.operate.deployment import controller as cluster
from reconciler.operate.deployment.children import WATCHED
from reconciler.operate.deployment.mounts import hashed
from reconciler.operate.driver import drive
from reconciler.operate.job.activity import ActivitySampler
from reconciler.operate.job.history_store import copy_to_index, index_copier
from reconciler.operate.live_lists import LiveLists
from reconciler.operate.session_job import controller as session_job
from reconciler.operate.snapshot import controller as snapshot
from reconciler.operate.snapshot_history import StateSnapshot
from reconciler.operate.types import Controller
from reconciler.operate.upgrade_limiter import UpgradeLimiter
from reconciler.queue import WorkQueue
from reconciler.state.health import JobActivity

CONTROLLERS: dict[str, Controller[Any]] = {
    DEPLOYMENT: cluster.CONTROLLER,
    MINI_CLUSTER: cluster.CONTROLLER,
    BLUE_GREEN: blue_green.CONTROLLER,
    SESSION_JOB: session_job.CONTROLLER,
    SNAPSHOT: snapshot.CONTROLLER,
}


_INSTALL = "flink-reconciler crds | kubectl apply --server-side --force-conflicts -f -"
_RECHECK = 15.0
_AWAITING_SYNC = 0.2
_EDITED = ("uid", "generation", "labels", "annotations", "deletionTimestamp")


class Manager:
    def __init__(
        self, kube: Kube, cache: Cache, auditor: Auditor, flink: Flink, options: OperateOptions
    ) -> None:
        self.queue = WorkQueue[Key]("operate")
        # A sync loop in this process may be about to undo an edit, which must then restart nothing.
        self.awaits_sync: Callable[[Resource], bool] = lambda _: False
        limiter = UpgradeLimiter(options.max_concurrent_upgrades, self.queue.add)
        watches = NamedWatches(kube, hashed, self.queue.add)
        copier = index_copier(cache, auditor, options)
        self._context = Context(
            kube, cache, auditor, flink, options, limiter, LiveLists(kube), watches, copier=copier
        )
        self._event_mappers = {controller.map_event for controller in CONTROLLERS.values()}
        self._held: set[Key] = set()
        for kind in (*KINDS, *WATCHED):
            cache.watch(kind)
        cache.subscribe(self._changed)

    async def check_crds(self) -> None:
        """Raises MissingCrd unless every kind is served, with room for our status."""
        for kind in KINDS.values():
            try:
                crd = await self._context.kube.get("CustomResourceDefinition", None, f"{kind.plural}.{GROUP}")
            except Forbidden:
                # Namespace-scoped RBAC. Strict validation still refuses the first status write.
                for namespace in self._context.cache.namespaces or ("default",):
                    with suppress(Forbidden):
                        await self._context.kube.get(kind.name, namespace, "-")
                        break
                continue
            if crd is None:
                raise MissingCrd(f"the cluster has no CRD for {kind.name}. Install the CRDs: {_INSTALL}")
            if not _has_our_status(crd):
                raise MissingCrd(
                    f"the CRD for {kind.name} lacks our status fields. Apply ours over it: {_INSTALL}"
                )

    async def run(self) -> None:
        await self._context.cache.synced()
        # A standby has the same cache, and would double a sum over the replicas.
        metrics.HOLDS.labels("operate").set_function(self._held.__len__)
        with closing(self._context.watches):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(copy_to_index(self._context))
                await self.queue.run(self.reconcile, self._context.options.workers)

    async def reconcile(self, key: Key) -> float | None:
        resource = self._context.cached(key)
        controller = resource and _controller_of(resource)
        if controller is not cluster.CONTROLLER:
            self._context.watches.follow(key, frozenset())
        if not (resource and controller):
            return None
        if self.awaits_sync(resource):
            return _AWAITING_SYNC
        taken = key.kind == SNAPSHOT and StateSnapshot(resource.raw).finished and not resource.terminating
        if taken and self._context.cache.denial(key.namespace):
            return _RECHECK  # A snapshot that was taken stays Ready, whatever can be watched.
        return await drive(self._context, controller, resource, own_status=_owns_status(resource, controller))

    def activity_of(self, resource: Resource) -> JobActivity | None:
        memory = self._context.memories.get(resource.uid)
        sampler = memory.recall(ActivitySampler) if memory else None
        return sampler.activity if sampler else None

    def _changed(self, old: Json | None, new: Json | None) -> None:
        obj = new or old or {}
        if obj["kind"] in KINDS:
            self._resource_changed(
                Key.of(obj), Resource(old) if old else None, Resource(new) if new else None
            )
        for map_event in self._event_mappers:
            for key in map_event(self._context.cache, old, new):
                if self._context.cache.get(*key):
                    self.queue.add(key)

    def _resource_changed(self, key: Key, old: Resource | None, new: Resource | None) -> None:
        context = self._context
        context.limiter.update(key, new)
        self._count_hold(key, new)
        if old and (new is None or new.uid != old.uid):
            context.memories.pop(old.uid, None)
            if old.record.mounted:
                self.queue.add(key)  # That pass ends its watches, after any pass that is under way.
        if new is None:
            return
        if "orphan" in new.finalizers and new.terminating:
            context.memory(new).orphaned = True
        # Our own status writes queue nothing: each pass says when the next is due.
        if old and _was_edited(old.raw, new.raw):
            self.queue.add(key, urgent=True)
        elif old is None or (not new.has_record and new.raw_status != old.raw_status):
            self.queue.add(key)

    def _count_hold(self, key: Key, resource: Resource | None) -> None:
        if resource and any(
            condition.reason == ErrorReason.HELD for condition in resource.status.conditions or ()
        ):
            self._held.add(key)
        else:
            self._held.discard(key)


def _was_edited(old: Json, new: Json) -> bool:
    return any(old["metadata"].get(name) != new["metadata"].get(name) for name in _EDITED)


def _controller_of(resource: Resource) -> Controller[Any] | None:
    if skipped.is_skipped(resource):
        return skipped.CONTROLLER
    return handover.CONTROLLER if handover.needs_handover(resource) else CONTROLLERS.get(resource.kind)


def _owns_status(resource: Resource, controller: Controller[Any]) -> bool:
    if controller is handover.CONTROLLER:
        return resource.has_record
    return controller is not skipped.CONTROLLER


def _has_our_status(crd: Json) -> bool:
    versions = [version for version in crd["spec"]["versions"] if version["name"] == VERSION]
    root = versions[0]["schema"]["openAPIV3Schema"] if versions else {}
    return RECORD_FIELD in root.get("properties", {}).get("status", {}).get("properties", {})

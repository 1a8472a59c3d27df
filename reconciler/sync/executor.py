"""Carrying out a pass. Every write is guarded and has its own outcome, so one failure stops no other."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Any

import jsonpointer

from desired.api.json_values import merged
from desired.api.kinds import KINDS, Json, Key
from desired.api.metadata import REVISION_ANNOTATION, REVISION_GENERATION_ANNOTATION
from desired.api.resource import Resource
from diffing.operations import pointer
from diffing.plan import PlanAction, PlanEntry
from reconciler.kube import AlreadyExists, Conflict, Kube, KubeError, NotFound, Unreachable
from reconciler.state.restore_record import RestoreRecord
from reconciler.sync.plan.observed import Observed
from reconciler.sync.plan.suspend import Write, prune_progress
from reconciler.sync.plan.sync_plan import Apply, Removal, SyncPlan
from reconciler.sync.source_status import delete_record, save_config_map

_AT_ONCE = 32
_FIRST = ("Namespace", "CustomResourceDefinition")


class WriteResult(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    REPAIRED = "corrected"
    NOTED = "noted"  # Only our own bookkeeping was written.
    PRUNING = "pruning"
    PRUNED = "pruned"
    RACED = "raced"  # The resource changed meanwhile: decide again.
    FAILED = "failed"


@dataclass(frozen=True)
class WriteOutcome:
    key: Key
    result: WriteResult
    # It is as the server returned it, or for a pruned resource, as it last was. Only `report` gets it.
    resource: Json | None = None
    detail: str = ""
    entry: PlanEntry | None = None
    uid_and_generation: tuple[str, int] | None = None

    def without_resource(self) -> "WriteOutcome":
        """The replies to a pass that writes a whole fleet would take more memory than the cache."""
        if self.resource is None:
            return self
        metadata = self.resource["metadata"]
        return replace(
            self, resource=None, uid_and_generation=(metadata["uid"], metadata.get("generation", 0))
        )


Task = tuple[Key, Callable[[], Awaitable[WriteOutcome]]]


@dataclass
class Executor:
    kube: Kube
    observed: Observed
    report: Callable[[WriteOutcome], None] = lambda outcome: None

    async def run(self, plan: SyncPlan) -> list[WriteOutcome]:
        """Raises Unreachable; what was written until then has been reported."""
        others: list[Task] = [
            (key, partial(self._apply, plan.entries[key], obj)) for key, obj in plan.other_applies.items()
        ]
        applies: list[Task] = [(key, partial(self._put, put)) for key, put in plan.applies.items()]
        stages: list[list[Task]] = [
            [task for task in others if task[0].kind in _FIRST],
            [task for task in others if task[0].kind not in _FIRST],
            *([task for task in applies if task[0].kind == kind] for kind in KINDS),
            [(removal.resource.key, partial(self._remove, removal)) for removal in plan.removals],
            [(obj.key, partial(self._delete, obj)) for obj in plan.other_removals],
        ]
        outcomes = [outcome for stage in stages if stage for outcome in await self._together(stage)]
        for record in plan.spent:
            await self._drop_if_spent(record)
        return outcomes

    async def _together(self, tasks: Iterable[Task]) -> list[WriteOutcome]:
        queue, outcomes = iter(tasks), []

        async def worker() -> None:
            for key, task in queue:
                outcome = await _attempt(key, task)
                outcomes.append(outcome.without_resource())
                self.report(outcome)

        for error in await asyncio.gather(*(worker() for _ in range(_AT_ONCE)), return_exceptions=True):
            if error:
                raise error
        return sorted(outcomes, key=lambda outcome: outcome.key)

    async def _apply(self, entry: PlanEntry, obj: Json) -> WriteOutcome:
        if not (await self.kube.discover(obj["apiVersion"], obj["kind"])).namespaced:
            obj = merged(obj, {"metadata": {"namespace": None}})
        result = WriteResult.CREATED if entry.action is PlanAction.CREATE else WriteResult.UPDATED
        return WriteOutcome(entry.key, result, await self.kube.apply(obj), entry=entry)

    async def _put(self, put: Apply) -> WriteOutcome:
        entry, key, revision = put.entry, put.entry.key, self.observed.source.revision
        assert entry.patch is not None
        if put.live is None:
            notes = {REVISION_ANNOTATION: revision, REVISION_GENERATION_ANNOTATION: "1"}
            stamp = {"metadata": {"annotations": notes}}
            created = await self.kube.create(merged(entry.patch.result, stamp))
            return WriteOutcome(key, WriteResult.CREATED, created, entry=entry)
        if entry.action is PlanAction.UNCHANGED:
            return WriteOutcome(key, WriteResult.NOTED, await self._patch(put.live, entry.patch.operations))
        operations = [*entry.patch.operations, *_generation_note(put.live, entry.patch.operations)]
        if entry.patch.drift:
            # The cache keeps no managedFields, and our own patch is about to take them over.
            who = _field_managers(await self.kube.get(*key) or put.live.raw, entry.patch.edits)
            repaired = await self._patch(put.live, operations)
            return WriteOutcome(
                key, WriteResult.REPAIRED, repaired, ", ".join(who) or "an unknown client", entry
            )
        note = {
            "op": "add",
            "path": pointer(("metadata", "annotations", REVISION_ANNOTATION)),
            "value": revision,
        }
        return WriteOutcome(
            key,
            WriteResult.UPDATED,
            await self._patch(put.live, [*operations, note]),
            entry=entry,
        )

    async def _patch(self, live: Resource, body: Json | list[Json]) -> Json:
        """A patch that no longer fits is refused before its guard is looked at."""
        key = live.key
        try:
            return await self.kube.patch(*key, body)
        except (Conflict, Unreachable):
            raise
        except KubeError as error:
            now = await self.kube.get(*key)
            if now is None or now["metadata"]["resourceVersion"] != live.resource_version:
                raise Conflict(str(error)) from error
            raise

    async def _remove(self, removal: Removal) -> WriteOutcome:
        resource, step, key = removal.resource, removal.step, removal.resource.key
        if isinstance(step, Write):
            return WriteOutcome(
                key, WriteResult.PRUNING, await self._patch(resource, step.patch), step.message or ""
            )
        # On a stale view, the record could replace a newer one, or outlive the job's next start.
        now = await self.kube.get(*key)
        if now is None or now["metadata"]["resourceVersion"] != resource.resource_version:
            return WriteOutcome(key, WriteResult.RACED)
        record = RestoreRecord.of(resource, self.observed.options.source_id, step.path) if step.path else None
        if record:
            await self._record(record)
            for older in self.observed.inherited(resource):
                await delete_record(self.kube, older)
        await self.kube.delete(*key, uid=resource.uid, resource_version=resource.resource_version)
        return WriteOutcome(
            key, WriteResult.PRUNED, resource.raw, record.path if record and not record.deleted_uid else ""
        )

    async def _delete(self, obj: Resource) -> WriteOutcome:
        with suppress(NotFound):
            await self.kube.delete(*obj.key, uid=obj.uid, resource_version=obj.resource_version)
        return WriteOutcome(obj.key, WriteResult.PRUNED, obj.raw)

    async def _record(self, record: RestoreRecord) -> None:
        try:
            await save_config_map(self.kube, record.config_map())
        except AlreadyExists as error:
            raise KubeError(f"its restore record cannot be written: {error}") from error

    async def _drop_if_spent(self, record: RestoreRecord) -> None:
        """Another process may have pruned the job since our view of it, and then the record is new."""
        raw = await self.kube.get(*record.key)
        live = Resource(raw) if raw else None
        seen = self.observed.resources.get(record.key)
        same = (seen and seen.uid) == (live and live.uid)
        lives_on = live is not None and same and not (prune_progress(live) or live.terminating)
        if lives_on or (seen is None and live is None) or (seen and seen.terminating):
            # A record that cannot be dropped now is found spent by a later pass.
            with suppress(KubeError):
                await delete_record(self.kube, record)


async def _attempt(key: Key, task: Callable[[], Awaitable[WriteOutcome]]) -> WriteOutcome:
    try:
        return await task()
    except (Conflict, AlreadyExists) as error:
        return WriteOutcome(key, WriteResult.RACED, detail=str(error))
    except Unreachable:
        raise
    except NotFound as error:
        return WriteOutcome(
            key, WriteResult.FAILED, detail=f"{error}. Create it, or choose another with --namespace"
        )
    except KubeError as error:
        return WriteOutcome(key, WriteResult.FAILED, detail=str(error))


def _generation_note(live: Resource, operations: list[Json]) -> list[Json]:
    """The patch is guarded by the resourceVersion, so the generation that it makes is known."""
    if not any(f"{operation['path']}/".startswith("/spec/") for operation in operations):
        return []
    path = pointer(("metadata", "annotations", REVISION_GENERATION_ANNOTATION))
    return [{"op": "add", "path": path, "value": str(live.generation + 1)}]


def _field_managers(raw: Json, edits: Iterable[Json]) -> list[str]:
    """The managers of the fields that the edits put back. Whoever removes a field leaves no trace."""
    paths = [jsonpointer.JsonPointer(edit["path"]).parts for edit in edits]
    return sorted(
        {
            entry["manager"] + (f" through {entry['subresource']}" if entry.get("subresource") else "")
            for entry in raw["metadata"].get("managedFields") or ()
            if entry.get("manager") != "flink-reconciler"
            and any(_manages(entry.get("fieldsV1"), path) for path in paths)
        }
    )


def _manages(fields: Any, path: list[str]) -> bool:
    if not isinstance(fields, dict):
        return False
    # A list is managed whole, so the path may go deeper than the entry.
    if not path or not fields or any(name.startswith(("k:", "v:")) for name in fields):
        return True
    return _manages(fields.get(f"f:{path[0]}"), path[1:])

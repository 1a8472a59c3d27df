"""Declared resources that someone else deletes. A stateful one leaves a record, or it would return empty."""

import logging
from collections.abc import Sequence

from desired.kinds import Json, Key
from desired.record import Standing
from desired.status import record_of
from owners.jobs import dig, is_stateful
from owners.restore import UNKNOWN_PATH, Record
from owners.retire import progress_of
from reconciler.kube import Kube, KubeError
from reconciler.sync.ledger import save
from reconciler.sync.world import World

log = logging.getLogger("reconciler.sync")


class Deletions:
    def __init__(self, kube: Kube, source_id: str) -> None:
        self.keys: set[Key] = set()
        self._kube, self._source_id = kube, source_id
        # Until they are stored, which those of a source with no id never are.
        self._unstored: dict[Key, Record] = {}
        self._error = ""

    def note(self, resource: Json) -> None:
        """`resource` is as the watch last reported it."""
        if progress_of(resource):
            return
        key = Key.of(resource)
        self.keys.add(key)
        if is_stateful(resource) and _has_run(resource):
            self._unstored[key] = Record.of(resource, self._source_id, _whereabouts(resource), deleted=True)

    async def records(self, world: World) -> Sequence[Record]:
        """Those to add to the ones that `world` has read."""
        self.keys &= world.declared.keys()
        stored = {record.key for record in world.records if record.source_id == self._source_id}
        due = []
        for key, record in list(self._unstored.items()):
            live_uid = dig(world.resources.get(key), "metadata", "uid")
            if live_uid is None and key not in stored:
                due.append(record)
            elif live_uid != record.deleted_uid:
                del self._unstored[key]
        for record in due if self._source_id else ():
            if record.key.namespace not in world.unread_records:
                await self._store(record)
        return due

    async def _store(self, record: Record) -> None:
        try:
            await save(self._kube, record.config_map())
        except KubeError as error:
            if str(error) != self._error:
                log.warning("%s is held only for as long as this process runs: %s", record.key, error)
            self._error = str(error)


def _has_run(resource: Json) -> bool:
    record = record_of(resource)
    if "phase" in record:
        return bool(record.get("ran"))
    # Apache's operator and blue/green deployments tell no more than this.
    return bool(dig(resource, "status", "jobStatus", "state"))


def _whereabouts(resource: Json) -> str:
    """Its last state if it had stopped, or else the directory of its checkpoints."""
    record = record_of(resource)
    final = record.get("standing") == Standing.FINAL and dig(record, "restore", "path")
    return final or record.get("checkpointDir") or UNKNOWN_PATH

"""Who still needs a savepoint. A false alarm costs some storage; a miss costs a job its state."""

from collections.abc import Iterable, Iterator
from typing import Any

from desired.kinds import SNAPSHOT, Json, Key
from desired.status import reconciled_spec, record_of, running_spec
from owners.jobs import dig, job_of
from owners.restore import savepoint_paths
from reconciler.operate.history import Entry


def dependent(snapshot: Json, resources: Iterable[Json], restore_records: Iterable[Json]) -> str | None:
    """The first that depends on this snapshot's savepoint, in words."""
    wanted, uid = _identity(snapshot["status"]["path"]), snapshot["metadata"]["uid"]
    for resource in resources:
        if resource["metadata"]["uid"] != uid and wanted in identities(resource):
            return str(Key.of(resource))
    for record in restore_records:
        if wanted in map(_identity, savepoint_paths([record])):
            return f"the restore record in {Key.of(record)}"
    return None


def needs(job: Json, path: str) -> bool:
    return _identity(path) in identities(job)


def identities(resource: Json) -> set[str]:
    return {_identity(path) for path in _paths(resource) if path}


def _paths(resource: Json) -> Iterator[str | None]:
    if resource["kind"] == SNAPSHOT:
        entry = Entry(resource)
        if not entry.deleted:
            named = entry.savepoint and entry.savepoint.get("alreadyExists")
            yield entry.path or (dig(entry.savepoint, "path") if named else None)
        return
    for spec in (resource.get("spec"), reconciled_spec(resource), running_spec(resource)):
        yield job_of({**resource, "spec": spec}).get("initialSavepointPath")
    yield dig(resource, "status", "jobStatus", "upgradeSavepointPath")
    # A job's restore point, and the savepoint that a blue/green transition hands on.
    yield from _strings(record_of(resource))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _identity(path: str) -> str:
    """Flink names a savepoint's directory uniquely, while what leads to it has many spellings."""
    return path.strip().rstrip("/").removesuffix("/_metadata").rpartition("/")[2]

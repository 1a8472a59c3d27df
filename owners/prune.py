"""What may be pruned, and in which order."""

import re
from collections.abc import Iterable

from desired import marks
from desired.kinds import API_VERSION, DEPLOYMENT, SESSION_JOB, SNAPSHOT, Json, Key
from owners.jobs import dig, job_of
from owners.references import owners_of
from owners.source import source_of

_GENERATED_SNAPSHOT = re.compile(r".+-(savepoint|checkpoint)-(manual|periodic|upgrade)-\d{13}")


def is_generated(resource: Json) -> bool:
    """A blue/green child, or a snapshot that an operator took. No source has a say over these."""
    if any(owner.get("apiVersion") == API_VERSION for owner in owners_of(resource)):
        return True
    return resource["kind"] == SNAPSHOT and bool(_GENERATED_SNAPSHOT.fullmatch(resource["metadata"]["name"]))


def belongs_to(resource: Json, source_id: str) -> bool:
    return source_of(resource) == source_id and not is_generated(resource)


def is_paused(resource: Json) -> bool:
    return marks.annotations(resource).get(marks.PAUSED, "").lower() == "true"


def is_terminating(resource: Json) -> bool:
    return bool(resource["metadata"].get("deletionTimestamp"))


def is_let_go(resource: Json) -> bool:
    """It is being deleted, and no finalizer of ours holds it: the rest is the garbage collector's."""
    finalizers = resource["metadata"].get("finalizers", ())
    return is_terminating(resource) and marks.finalizer(resource["kind"]) not in finalizers


def exemption(resource: Json) -> str | None:
    """Why this resource stays though its file has gone, if it does."""
    if marks.annotations(resource).get(marks.PRUNE, "").lower() == "false":
        return f'it has {marks.PRUNE}: "false"'
    if is_paused(resource):
        return f'it has {marks.PAUSED}: "true"'
    return None


def parent_of(resource: Json) -> Key | None:
    """What has to outlive this resource: a session job's cluster, a snapshot's job."""
    namespace = resource["metadata"]["namespace"]
    if resource["kind"] == SESSION_JOB:
        return Key(DEPLOYMENT, namespace, dig(resource, "spec", "deploymentName") or "")
    if resource["kind"] == SNAPSHOT and (job := dig(resource, "spec", "jobReference")):
        return Key(job.get("kind") or DEPLOYMENT, namespace, job.get("name") or "")
    return None


def children_by_parent(resources: Iterable[Json]) -> dict[Key, list[Json]]:
    children: dict[Key, list[Json]] = {}
    for resource in resources:
        if parent := parent_of(resource):
            children.setdefault(parent, []).append(resource)
    return children


def disposed_path(snapshot: Json) -> str | None:
    """The savepoint that deleting this resource would destroy."""
    savepoint = dig(snapshot, "spec", "savepoint")
    if snapshot["kind"] != SNAPSHOT or savepoint is None or savepoint.get("disposeOnDelete") is False:
        return None
    return dig(snapshot, "status", "path") or None


def restore_points(resources: Iterable[Json]) -> set[str]:
    """The savepoints that these jobs started from, or would start from."""
    paths = (
        path
        for resource in resources
        for path in (
            job_of(resource).get("initialSavepointPath"),
            dig(resource, "status", "jobStatus", "upgradeSavepointPath"),
        )
    )
    return {path.rstrip("/") for path in paths if path}

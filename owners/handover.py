"""Moves a cluster's objects between Apache's ownership scheme and ours. No pod template is touched.

Apache's operator has the resource own the Deployments, and the JobManager Deployment own the rest. It
counts on that: its upgrade fails while the REST Service outlives that Deployment.
"""

from collections.abc import Sequence

from desired import marks
from desired.kinds import Json
from owners.references import owned_by, owner_reference, owners_of

Patches = list[tuple[Json, Json]]  # each object with its merge patch


def adoption_patches(resource: Json, objects: Sequence[Json], launch: str) -> Patches:
    """Makes the resource the controller of what its owner chains lead to, as if we had made it."""
    uid = resource["metadata"]["uid"]
    deployments = [obj for obj in objects if obj["kind"] == "Deployment" and owned_by(obj, uid)]
    chained = [obj for obj in objects if any(owned_by(obj, each["metadata"]["uid"]) for each in deployments)]
    replaced = {uid, *(each["metadata"]["uid"] for each in deployments)}
    return [
        (obj, _patch(obj, replaced, owner_reference(resource), launch))
        for obj in (*chained, *deployments, *_marked(resource, objects))
        if marks.annotations(obj).get(marks.LAUNCH) != launch and not obj["metadata"].get("deletionTimestamp")
    ]


def release_patches(resource: Json, objects: Sequence[Json]) -> Patches:
    uid, name = resource["metadata"]["uid"], resource["metadata"]["name"]
    ours = [obj for obj in objects if owned_by(obj, uid)]
    jobmanager = next((o for o in ours if (o["kind"], o["metadata"]["name"]) == ("Deployment", name)), None)
    if jobmanager is None:
        return []
    top = owner_reference(resource, controller=False)
    return [
        (obj, _patch(obj, {uid}, top if obj["kind"] == "Deployment" else owner_reference(jobmanager), None))
        for obj in ours
        if marks.LAUNCH in marks.annotations(obj)
    ]


def _marked(resource: Json, objects: Sequence[Json]) -> list[Json]:
    """Services and ConfigMaps of an earlier launch of ours, in a cluster that was never handed back."""
    uid = resource["metadata"]["uid"]
    return [
        obj
        for obj in objects
        if obj["kind"] != "Deployment" and owned_by(obj, uid) and marks.LAUNCH in marks.annotations(obj)
    ]


def _patch(obj: Json, replaced: set[str], owner: Json, launch: str | None) -> Json:
    others = [reference for reference in owners_of(obj) if reference["uid"] not in replaced]
    return {
        "metadata": {
            # The list of owners is replaced whole, so it must be the one that was read.
            "resourceVersion": obj["metadata"]["resourceVersion"],
            "uid": obj["metadata"]["uid"],
            "ownerReferences": [*others, owner],
            "annotations": {marks.LAUNCH: launch},
        }
    }

"""Create and delete Kubernetes objects on a resource's behalf, never touching a stranger's."""

from desired import marks
from desired.kinds import Json, Key
from owners.collisions import collision
from reconciler.kube import AlreadyExists
from reconciler.operate.step import ActionError
from reconciler.operate.world import World


async def create_owned(world: World, resource: Json, obj: Json) -> Json:
    """The object as created, or the resource's own one of that name that is there already."""
    try:
        created = await world.kube.create(obj)
    except AlreadyExists:
        existing = await world.kube.get(*Key.of(obj))
        if existing is None:
            raise
        if in_the_way := collision(resource, [existing]):
            raise ActionError(in_the_way) from None
        if marks.labels(obj).items() <= marks.labels(existing).items():
            return existing
        # Without its labels it is missing from the cache.
        labels = {"uid": existing["metadata"]["uid"], "labels": marks.labels(obj)}
        created = await world.kube.patch(*Key.of(obj), {"metadata": labels})
    world.cache.remember(created)
    return created


async def delete(world: World, obj: Json, grace: int | None = None) -> None:
    await world.kube.delete(*Key.of(obj), uid=obj["metadata"]["uid"], grace=grace)

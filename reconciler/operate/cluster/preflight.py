"""Find out that a spec cannot be started before its job is stopped for it, or anything is created."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from desired.kinds import Json, Key
from desired.record import Phase
from diffing.facts import Side
from owners import ha
from owners.collisions import collision
from reconciler.kube import AlreadyExists, Invalid
from reconciler.operate.cluster.children import Children, rendered
from reconciler.operate.world import World


@dataclass(frozen=True)
class Preflight:
    problems: tuple[str, ...] = ()
    collision: str | None = None


async def preflight(
    world: World, children: Children, phase: Phase, running: Side | None, target: Side
) -> Preflight:
    resource = children.resource
    changed = running is None or running.spec != target.spec
    about_to_start = phase is Phase.STOPPED or (phase is Phase.CLEARING and not children.pods)
    if target.suspended or "deletionTimestamp" in resource["metadata"] or not (changed or about_to_start):
        return Preflight()
    try:
        objects = rendered(resource, target)
    except ValueError as error:
        return Preflight(problems=(str(error),))
    if phase is Phase.DEPLOYED and running and (refusal := await _refusal(world, resource, running, objects)):
        return Preflight(problems=(refusal,))
    if phase is not Phase.DEPLOYED and not about_to_start:
        return Preflight()
    keys = [Key.of(obj) for obj in objects]
    if target.spec.get("ingress") and running is None:
        keys.append(Key("Ingress", *target.key[1:]))
    return Preflight(collision=await _collision(world, children, keys, target.settings.ha))


async def _refusal(world: World, resource: Json, running: Side, objects: list[Json]) -> str | None:
    """Only the API server knows every rule for a pod template. It is asked once per generation."""
    notes, generation = world.memory(resource).notes, resource["metadata"]["generation"]
    if notes.get("dry run", (None,))[0] != generation:
        known = [
            obj["spec"]["template"] for obj in rendered(resource, running) if obj["kind"] == "Deployment"
        ]
        new = [obj for obj in objects if obj["kind"] == "Deployment" and obj["spec"]["template"] not in known]
        try:
            for obj in new:
                with suppress(AlreadyExists):  # which is checked after validation
                    await world.kube.create(obj, dry_run=True)
            notes["dry run"] = (generation, None)
        except Invalid as error:
            notes["dry run"] = (generation, f"Kubernetes would refuse its pods: {error}")
    refusal: str | None = notes["dry run"][1]
    return refusal


async def _collision(world: World, children: Children, keys: list[Key], uses_ha: bool) -> str | None:
    # A stranger's object need not have the labels that we watch.
    unknown = [key for key in keys if not ((obj := world.cache.get(*key)) and children.owns(obj))]
    existing = await asyncio.gather(*(world.kube.get(*key) for key in unknown))
    maps = ha.ha_maps(children.config_maps, children.name) if uses_ha else []
    leftovers = [obj for obj in maps if obj not in children.ha_maps]
    return collision(children.resource, [*children.own_deployments, *existing, *leftovers])

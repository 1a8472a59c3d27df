"""Look at both colours, the Ingress and a savepoint that is under way."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from desired.kinds import Json, Key
from owners.collisions import collision
from owners.references import owned_by
from reconciler.flink import FlinkError, Outcome
from reconciler.operate.blue_green.colours import COLOURS, Child, child_key
from reconciler.operate.findings import findings
from reconciler.operate.step import Failure
from reconciler.operate.world import World
from reconciler.queue import aside


@dataclass(frozen=True)
class Observed:
    fresh_id: str
    defaults: Mapping[str, str] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    children: Mapping[str, Child] = field(default_factory=dict)  # by colour; only our own
    collision: str | None = None
    ingress: Json | None = None
    savepoint: Outcome | None = None
    shard_labels: dict[str, str] = field(default_factory=dict)
    failure: Failure | None = None


async def observe(world: World, resource: Json) -> Observed:
    _, namespace, name = Key.of(resource)
    template = ((resource.get("spec") or {}).get("template") or {}).get("spec") or {}
    defaults = world.options.defaults.resolve(namespace, template.get("flinkVersion"))
    problems, warnings = findings(resource, defaults)
    keys = {colour: child_key(resource, colour) for colour in COLOURS}
    found = {colour: world.cache.get(*key) or await world.kube.get(*key) for colour, key in keys.items()}
    uid = resource["metadata"]["uid"]
    children = {colour: Child(obj) for colour, obj in found.items() if obj and owned_by(obj, uid)}
    ingress = world.cache.get("Ingress", namespace, name)
    if ingress is None and (resource.get("spec") or {}).get("ingress"):
        ingress = await world.kube.get("Ingress", namespace, name)
    wanted_ingress = ingress if (resource.get("spec") or {}).get("ingress") else None
    return Observed(
        fresh_id=secrets.token_hex(16),
        defaults=defaults,
        problems=problems,
        warnings=warnings,
        children=children,
        collision=collision(resource, [*found.values(), wanted_ingress]),
        ingress=ingress,
        savepoint=await _savepoint(world, resource, children),
        shard_labels=world.cache.selected_labels(resource),
        failure=world.memory(resource).failure,
    )


async def _savepoint(world: World, resource: Json, children: Mapping[str, Child]) -> Outcome | None:
    status = resource.get("status") or {}
    step, _, colour = status.get("blueGreenState", "").rpartition("_")
    child = children.get(colour)
    if step != "SAVEPOINTING" or child is None or (rest := world.rest_of(child.obj)) is None:
        return None
    try:
        async with aside():
            return await rest.poll_savepoint(child.job["jobId"], status["savepointTriggerId"])
    except FlinkError:
        return None

"""The one pure planner behind `plan`, `apply` and the daemon."""

from collections.abc import Iterable

from desired import marks
from desired.kinds import Key
from desired.status import foreign
from diffing.text import count
from owners.prune import belongs_to, is_terminating
from owners.restore import Record, resumed_from
from owners.retire import progress_of
from reconciler.sync.arrivals import Arrivals
from reconciler.sync.budget import keep_budget
from reconciler.sync.compare import Pair
from reconciler.sync.departures import Departures
from reconciler.sync.others import plan_others
from reconciler.sync.sessions import add_session_jobs
from reconciler.sync.updates import plan_update
from reconciler.sync.work import Work
from reconciler.sync.world import World


def decide(world: World, pairs: Iterable[Pair]) -> Work:
    snapshot, options = world.snapshot, world.options
    work = Work(problems=list(snapshot.problems), warnings=list(snapshot.warnings))
    work.warnings += options.defaults.warnings
    plan_others(work, world)
    work.spent = spent_records(world)
    arrivals = Arrivals(work, world)
    for pair in pairs:
        manifest, live = pair.manifest, pair.live
        if cause := world.unread.get(manifest.key[:2]):
            work.refuse(manifest, cause)
        elif live is None:
            arrivals.plan(manifest)
        elif is_terminating(live):
            work.waiting[manifest.key] = "is being deleted; it is created again once it has gone"
            work.warn(manifest, work.waiting[manifest.key])
        else:
            plan_update(work, world, pair, live)
    Departures(work, world, arrivals.heirs, arrivals.lookalikes).plan()
    add_session_jobs(work, world)
    if options.sync_only and options.max_concurrent_upgrades:
        keep_budget(work, world, options.max_concurrent_upgrades)
    if options.forecast and not options.sync_only:
        _forecast_handovers(work, world)
    return work


def spent_records(world: World) -> list[Record]:
    """Left by a crash or a revert. Their job lives on, so their state is old and must not be used."""
    source_id = world.options.source_id
    records = [record for record in world.records if record.source_id == source_id]
    if not records:
        return []
    heirs = {resumed_from(live): key for key, live in world.resources.items()}
    return [r for r in records if _lives_on(world, r.key) or heirs.get(r.path, r.key) != r.key]


def _lives_on(world: World, key: Key) -> bool:
    live = world.resources.get(key)
    if live is None or is_terminating(live) or progress_of(live):
        return False
    return belongs_to(live, world.options.source_id)


def _forecast_handovers(work: Work, world: World) -> None:
    theirs = [key for key in world.declared if key in world.resources and foreign(world.resources[key])]
    staying = [
        key for key in theirs if marks.annotations(world.declared[key].body).get(marks.ADOPT) != "true"
    ]
    if staying:
        work.notes.append(
            f"Another operator runs {count(len(staying), 'resource')}. `run` leaves them alone until they "
            f'have {marks.ADOPT}: "true", or it is given --adopt; it then takes them over without a restart.'
        )

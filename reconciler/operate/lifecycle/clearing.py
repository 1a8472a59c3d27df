"""Remove what ran, once its state is recorded, and wait until nothing of it is left."""

from desired.record import Phase, RestorePoint, Standing, Stop
from diffing.facts import running_side
from diffing.route import redeploys
from reconciler.operate.lifecycle.actions import Clear
from reconciler.operate.lifecycle.draft import QUICKLY, Draft
from reconciler.operate.lifecycle.goal import Goal
from reconciler.operate.lifecycle.observed import Host


def clear(draft: Draft) -> None:
    draft.enter(Phase.CLEARING)
    remove(draft)


def remove(draft: Draft) -> None:
    assert draft.running is not None
    in_ha = draft.seen.ha.metadata and draft.record.standing is not Standing.FINAL
    job = draft.seen.flink.job
    if not draft.seen.shared or (job and not job.terminal and job.state != "CANCELLING"):
        draft.actions.append(Clear(keep_job=in_ha or (not draft.running.has_job and draft.seen.ha.maps)))
    draft.wait(
        "the job to end" if draft.seen.shared else "the old pods to end",
        "No second copy starts before then. If their node is dead, delete it or force-delete the pods",
        since=draft.record.since,
        limit=draft.seconds("resource.cleanup.timeout"),
        poll=QUICKLY if draft.seen.shared else 0.5,
    )


def clearing(draft: Draft, goal: Goal | None) -> None:
    if goal and _came_up(draft) and not gives_up_state(draft, goal):
        draft.record.stop = None
        if draft.record.rolling_back:  # what came up is the newer spec
            draft.record.rolled_back = draft.record.rolling_back = None
            draft.running = running_side(draft.view(), draft.seen.defaults)
        draft.enter(Phase.DEPLOYED)
        draft.pending = True
        draft.again(0)
        return
    if not draft.seen.gone:
        remove(draft)
        return
    assert draft.running is not None
    record = draft.record
    if draft.running.has_job and draft.seen.ha.metadata and record.standing is not Standing.FINAL:
        _read_ha(draft)
    if draft.running.has_job and not draft.ended:
        draft.set_job_state("FINISHED")
    record.trigger_id = None
    draft.enter(Phase.STOPPED)


def gives_up_state(draft: Draft, goal: Goal) -> bool:
    assert draft.running is not None
    return not goal.side.stateful or redeploys(draft.running, goal.side)


def _came_up(draft: Draft) -> bool:
    """The job was to be removed for want of progress, but the daemon died first and the job started."""
    record, seen = draft.record, draft.seen
    if record.stop is not Stop.REMOVE or record.standing is not Standing.RESTORED:
        return False
    if seen.shared:
        return seen.flink.job is not None and seen.flink.job.state == "RUNNING"
    return seen.host is Host.SILENT or seen.flink.job is not None


def _read_ha(draft: Draft) -> None:
    """Note the path of the checkpoint in HA: Flink drops the metadata if the next start fails at once."""
    record, newest = draft.record, draft.seen.ha.checkpoint
    point = record.restore
    if newest and not (point and point.checkpoint_id == newest[1]):
        record.ran = True
        if not record.checkpoint_dir:
            record.standing = Standing.ADVANCED
            return
        path = f"{record.checkpoint_dir}/chk-{newest[1]}"
        point = RestorePoint(path=path, savepoint=False, checkpoint_id=newest[1])
    draft.set_restore(point, Standing.RESTORED)

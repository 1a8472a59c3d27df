"""Ask a JobManager for what the next decision needs, and no more."""

import time
from collections.abc import Awaitable
from dataclasses import replace
from typing import TypeVar

from desired.kinds import Json
from desired.record import Phase, Standing, Stop
from desired.status import record_of
from diffing.facts import Side
from diffing.route import MAX_CHECKPOINT_AGE
from reconciler.flink import FlinkError, FlinkRefused, Rest
from reconciler.flink.replies import Job
from reconciler.operate.lifecycle.health import HEALTH, Pulse, diagnose
from reconciler.operate.lifecycle.observed import Probe
from reconciler.operate.world import Memory
from reconciler.queue import aside

T = TypeVar("T")


def worth_asking(resource: Json) -> bool:
    """Not once the job's state is settled. A removal for want of progress can still be overtaken."""
    record = record_of(resource)
    if record.get("phase") == Phase.CLEARING:
        return record.get("stop") == Stop.REMOVE and record.get("standing") == Standing.RESTORED
    return record.get("phase") in {Phase.DEPLOYED, Phase.STOPPING}


async def probe(rest: Rest, resource: Json, running: Side, memory: Memory, *, shared: bool = False) -> Probe:
    """`shared`: the cluster runs other jobs too."""
    status = resource.get("status") or {}
    job_id = (status.get("jobStatus") or {}).get("jobId")
    try:
        async with aside():
            jobs = tuple(await rest.jobs())
            job = next((job for job in jobs if job.id == job_id), None)
            if job is None and jobs and running.has_job and not shared:
                job = jobs[0]  # an application that chose its own id
            found = Probe(answered=True, job=job, jobs=jobs)
            if not shared and "flink-version" not in status.get("clusterInfo", {}):
                found = replace(found, version=await _unless_refused(rest.version()))
            return found if job is None else await _about(job, rest, resource, running, memory, found)
    except FlinkError as error:
        return Probe(silence=str(error))


async def _about(job: Job, rest: Rest, resource: Json, running: Side, memory: Memory, found: Probe) -> Probe:
    record = record_of(resource)
    if record.get("triggerId") and record.get("standing") != Standing.FINAL:
        found = replace(found, stop=await rest.poll_savepoint(job.id, record["triggerId"]))
    if (found.stop and found.stop.path) or _needs_checkpoints(job, resource, running):
        found = replace(found, checkpoints=await _unless_refused(rest.checkpoints(job.id)))
    if record.get("phase") != Phase.DEPLOYED:
        return found
    if job.state in {"FAILED", "FAILING", "RESTARTING"}:
        found = replace(found, exception=await _exception(job, rest))
    if job.terminal:
        return found
    if record.get("rescaling") and job.state == "RUNNING":
        try:
            found = replace(found, bounds=await rest.requirements(job.id))
        except FlinkRefused as error:
            found = replace(found, bounds_refused=str(error))
    if running.settings.flag(HEALTH + "enabled") and (counts := await _unless_refused(rest.counts(job.id))):
        now = time.time()
        pulse = memory.notes.get("pulse")
        if pulse is None or pulse.start_time != job.start_time:
            pulse = memory.notes["pulse"] = Pulse(job.start_time, checkpointed_at=now)
        found = replace(found, unhealthy=diagnose(pulse, counts, running.settings, now))
    return found


def _needs_checkpoints(job: Job, resource: Json, running: Side) -> bool:
    record = record_of(resource)
    if job.terminal:
        return record.get("standing") != Standing.FINAL
    if record.get("phase") != Phase.DEPLOYED:
        return False
    if record.get("checkpointing") and not record.get("checkpointed"):
        return True
    if "restore" in record and "checkpointId" not in record["restore"] and not record.get("stable"):
        return True
    target = Side(running.key, resource.get("spec") or {}, running.defaults)
    return target.spec != running.spec and MAX_CHECKPOINT_AGE in target.settings


async def _exception(job: Job, rest: Rest) -> str | None:
    failure = await _unless_refused(rest.exception(job.id))
    if failure is None and job.terminal:
        failure = await _unless_refused(rest.final_failure(job.id))
    return failure.message if failure else None


async def _unless_refused(call: Awaitable[T]) -> T | None:
    """A job that is still initialising refuses most questions."""
    try:
        return await call
    except FlinkRefused:
        return None

"""Flink's REST calls. A call's name here is the name that faults and the log of writes use."""

import asyncio
import secrets
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from tests.scripted import bodies
from tests.scripted.api import Json
from tests.scripted.job import NOT_RUNNING, JavaError, Job
from tests.scripted.jobmanager import MAIN_THROWS, JobManager
from tests.scripted.program import ARGS, CLAIM_MODE, IGNORE_UNCLAIMED, Program, canonical, seconds
from tests.scripted.world import Site

_NO_JOB = "org.apache.flink.runtime.messages.FlinkJobNotFoundException: Could not find Flink job ({})"


class Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        self.status = status
        self.errors = [bodies.trace(cause)]


@dataclass(frozen=True)
class Call:
    manager: JobManager
    request: web.Request
    # What the route's groups matched: a job or jar id, then a trigger or checkpoint id.
    ids: tuple[str, ...]
    body: Json

    @property
    def site(self) -> Site:
        return self.manager.site

    @property
    def job(self) -> Job:
        if self.ids[0] not in self.manager.jobs:
            raise Refusal(404, _NO_JOB.format(self.ids[0]))
        return self.manager.jobs[self.ids[0]]

    @property
    def live_job(self) -> Job:
        job = self.manager.jobs.get(self.ids[0])
        if job is None or job.ended:
            raise JavaError(_NO_JOB.format(self.ids[0]))
        return job

    def trigger(self, kind: str, work: Any) -> tuple[int, Json]:
        trigger_id = self.body.get("triggerId") or secrets.token_hex(16)
        self.manager.trigger((kind + "".join(self.ids[:1]), trigger_id), work)
        return 202, {"request-id": trigger_id}

    def poll(self, kind: str, failure_field: str = "failure-cause") -> Json:
        key = (kind + "".join(self.ids[:-1]), self.ids[-1])
        task = self.manager.operations.get(key)
        if task is None:
            raise Refusal(
                404, f"RestHandlerException: There is no {kind} operation with triggerId={self.ids[-1]}"
            )
        if task.done():
            self.manager.results_read.add(key)
        return bodies.operation(task, failure_field)


def checkpoints(call: Call) -> Json:
    job = call.job
    if not job.is_streaming:
        raise Refusal(404, "RestHandlerException: Checkpointing has not been enabled.")
    return _cached(job, bodies.checkpoints, "rest.cache.checkpoint-statistics.timeout")


def _cached(job: Job, reply: Callable[[Job], Json], own_key: str = "") -> Json:
    config = job.manager.config
    lifetime = next((seconds(config, key) for key in (own_key, "web.refresh-interval") if key in config), 3)
    if time.monotonic() >= job.cached.get(reply.__name__, (0, {}))[0]:
        job.cached[reply.__name__] = (time.monotonic() + lifetime, reply(job))
    return job.cached[reply.__name__][1]


def checkpoint_config(call: Call) -> Json:
    if not call.job.is_streaming:
        raise Refusal(
            404, f"RestHandlerException: Checkpointing is not enabled for this job ({call.job.id})."
        )
    return bodies.checkpoint_config(call.job)


def checkpoint_details(call: Call) -> Json:
    for state in call.job.history:
        if state.id == int(call.ids[1]):
            return bodies.checkpoint(call.job, state)
    raise Refusal(404, f"RestHandlerException: Could not find checkpointing statistics for {call.ids[1]}.")


def cancel(call: Call) -> tuple[int, Json]:
    job = call.job
    if job.ended and job.state != "CANCELED":
        raise Refusal(409, f"RestHandlerException: Job cancellation failed because the job is {job.state}.")
    if not job.ended:
        job.state = "CANCELLING"
        call.manager.spawn(job.cancel())
    return 202, {}


def savepoint(call: Call, field: str, *, stop: bool) -> tuple[int, Json]:
    directory = call.body.get(field) or call.manager.config.get("execution.checkpointing.savepoint-dir")
    if not directory:
        raise Refusal(
            400, f"RestHandlerException: No savepoint directory. Property [{field}] must be provided."
        )

    call.site.savepoint_requests.append(call.body)

    async def take() -> Json:
        return {"location": (await call.live_job.savepoint(directory, stop=stop)).path}

    return call.trigger("savepoint", take())


def checkpoint(call: Call) -> tuple[int, Json]:
    async def take() -> Json:
        await asyncio.sleep(call.manager.world.pace.operation)
        if state := await call.live_job.try_checkpoint():
            return {"checkpointId": state.id}
        raise JavaError(NOT_RUNNING)

    return call.trigger("checkpoint", take())


def dispose(call: Call) -> tuple[int, Json]:
    async def delete() -> Json:
        path = call.body["savepoint-path"]
        if call.manager.world.storage.pop(path, None) is None:
            raise JavaError(
                f"java.io.FileNotFoundException: Cannot find checkpoint or savepoint file/directory '{path}'"
            )
        return {}

    return 200, call.trigger("disposal", delete())[1]


def requirements(call: Call) -> Json:
    if not call.manager.adaptive:
        raise Refusal(
            500,
            "java.lang.UnsupportedOperationException: The DefaultScheduler cannot rescale.",
        )
    return {
        vertex: {"parallelism": {"lowerBound": lower, "upperBound": upper}}
        for vertex, (lower, upper) in call.job.bounds.items()
    }


def rescale(call: Call) -> Json:
    if call.body.keys() != requirements(call).keys():
        raise Refusal(400, "RestHandlerException: The request is incomplete, or names an unknown vertex.")
    wanted = {
        v: (b["parallelism"]["lowerBound"], b["parallelism"]["upperBound"]) for v, b in call.body.items()
    }
    if any(not 0 < lower <= upper <= 128 for lower, upper in wanted.values()):
        raise Refusal(400, "RestHandlerException: The requested parallelism exceeds the maximum parallelism.")
    call.job.bounds = wanted
    call.job.tasks.follow()
    return {}


async def upload(call: Call) -> Json:
    part = await (await call.request.multipart()).next()
    await part.release()
    jar_id = f"{uuid.uuid4()}_{part.filename}"
    call.manager.jars.add(jar_id)
    return {"filename": f"/tmp/flink-web-upload/{jar_id}", "status": "success"}


async def run(call: Call) -> Json:
    body, manager = call.body, call.manager
    _need_jar(call)
    if "flinkConfiguration" in body and manager.release.startswith(("1.15.", "1.16.")):
        raise Refusal(400, "RestHandlerException: Request did not match expected format JarRunRequestBody.")
    given = {
        CLAIM_MODE: body.get("claimMode") or body.get("restoreMode"),
        IGNORE_UNCLAIMED: body.get("allowNonRestoredState"),
        "execution.state-recovery.path": body.get("savepointPath"),
        "parallelism.default": body.get("parallelism"),
        ARGS: ";".join(body.get("programArgsList") or ()),
    }
    config = manager.config | canonical(body.get("flinkConfiguration") or {})
    config |= {key: str(value) for key, value in given.items() if value}
    program = Program(body.get("jobId") or secrets.token_hex(16), body.get("entryClass") or "", config)
    if program.does("Missing"):
        raise Refusal(500, f"java.lang.ClassNotFoundException: {program.entry_class}")
    if program.does("Throwing"):
        raise Refusal(400, MAIN_THROWS)
    if manager.knows(program.job_id):
        raise Refusal(
            400,
            "DuplicateJobSubmissionException: Job has already been submitted.",
        )
    await manager.submit(program)
    return {"jobid": program.job_id}


def delete_jar(call: Call) -> Json:
    _need_jar(call)
    call.manager.jars.remove(call.ids[0])
    return {}


def _need_jar(call: Call) -> None:
    if call.ids[0] not in call.manager.jars:
        raise Refusal(
            400, f"RestHandlerException: File {call.ids[0]} does not exist in /tmp/flink-web-upload."
        )


Reply = Json | list[Json] | tuple[int, Json]
_JOB = "/jobs/([0-9a-f]{32})"
_ID = "([0-9a-f]{32})"

CALLS: dict[str, tuple[str, Callable[[Call], Reply | Awaitable[Reply]]]] = {
    "jobs": ("GET /jobs/overview", lambda c: {"jobs": [*map(bodies.job_summary, c.manager.jobs.values())]}),
    "version": ("GET /config", lambda c: bodies.config(c.manager)),
    "overview": ("GET /overview", lambda c: bodies.overview(c.manager)),
    "task_managers": ("GET /taskmanagers", lambda c: bodies.task_managers(c.manager)),
    "exception": (f"GET {_JOB}/exceptions", lambda c: bodies.exceptions(c.job)),
    "final_failure": (f"GET {_JOB}/execution-result", lambda c: bodies.execution_result(c.job)),
    "counts": (
        f"GET {_JOB}/metrics",
        lambda c: bodies.metrics(c.job, c.request.query.get("get", "").split(",")),
    ),
    "checkpoints": (f"GET {_JOB}/checkpoints", checkpoints),
    "job": (f"GET {_JOB}", lambda c: _cached(c.job, bodies.job_details)),
    "vertex_metrics": (
        f"GET {_JOB}/vertices/{_ID}/subtasks/metrics",
        lambda c: c.job.tasks.aggregated(c.ids[1], c.request.query.get("get")),
    ),
    "memory": ("GET /taskmanagers/metrics", lambda c: bodies.memory(c.site, c.request.query.get("get"))),
    "checkpoint_config": (f"GET {_JOB}/checkpoints/config", checkpoint_config),
    "checkpoint_details": (rf"GET {_JOB}/checkpoints/details/(\d+)", checkpoint_details),
    "cancel": (f"PATCH {_JOB}", cancel),
    "stop": (f"POST {_JOB}/stop", lambda c: savepoint(c, "targetDirectory", stop=True)),
    "savepoint": (f"POST {_JOB}/savepoints", lambda c: savepoint(c, "target-directory", stop=False)),
    "poll_savepoint": (f"GET {_JOB}/savepoints/{_ID}", lambda c: c.poll("savepoint")),
    "checkpoint": (f"POST {_JOB}/checkpoints", checkpoint),
    "poll_checkpoint": (f"GET {_JOB}/checkpoints/{_ID}", lambda c: c.poll("checkpoint", "failureCause")),
    "dispose": ("POST /savepoint-disposal", dispose),
    "poll_disposal": (f"GET /savepoint-disposal/{_ID}", lambda c: c.poll("disposal")),
    "requirements": (f"GET {_JOB}/resource-requirements", requirements),
    "set_requirements": (f"PUT {_JOB}/resource-requirements", rescale),
    "upload_jar": ("POST /jars/upload", upload),
    "run_jar": ("POST /jars/([^/]+)/run", run),
    "delete_jar": ("DELETE /jars/([^/]+)", delete_jar),
}

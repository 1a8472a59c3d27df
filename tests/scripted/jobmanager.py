"""One JobManager process, from its start to the end of its container."""

import asyncio
import math
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from tests.scripted.api import Json
from tests.scripted.ha import ZooKeeperStore, store_for
from tests.scripted.job import JavaError, Job
from tests.scripted.program import Config, Program
from tests.scripted.world import Site, World

MAIN_THROWS = "java.lang.IllegalStateException: asked to fail in main"


@dataclass(frozen=True)
class Boot:
    """What the container gives the process."""

    pod: Json
    image: str
    release: str
    config: Config
    program: Program | None


class JobManager:
    def __init__(self, world: World, site: Site, boot: Boot) -> None:
        self.world, self.site = world, site
        self.pod, self.image, self.release = boot.pod, boot.image, boot.release
        self.config, self.program = boot.config, boot.program
        self.ha = store_for(world, site, boot.config, boot.release)
        self.jobs: dict[str, Job] = {}
        self.jars: set[str] = set()
        self.operations: dict[tuple[str, str], asyncio.Task[Any]] = {}
        self.results_read: set[tuple[str, str]] = set()
        self.exited = asyncio.Event()
        # The exception that ended the process, if one did.
        self.fatal: str | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._type = boot.pod["metadata"]["labels"].get("type")

    @property
    def slots_each(self) -> int:
        return int(self.config.get("taskmanager.numberOfTaskSlots", "1"))

    @property
    def task_managers(self) -> int:
        return len(self.site.task_managers) if self._counts_pods else 1

    @property
    def adaptive(self) -> bool:
        modes = self.config.get("jobmanager.scheduler", ""), self.config.get("scheduler-mode", "")
        return modes[0].lower() == "adaptive" or modes[1].lower() == "reactive"

    @property
    def standalone(self) -> bool:
        return self._type == "flink-standalone-kubernetes"

    @property
    def _counts_pods(self) -> bool:
        native = self._type == "flink-native-kubernetes"
        return self._type == "flink-standalone-kubernetes" or (native and self.world.task_manager_pods)

    async def start(self) -> None:
        self._flag_shared_zookeeper()
        recovered = await self.ha.recover() if self.ha else []
        for program in recovered:
            if not self.knows(program.job_id):
                self._run(program)
        throws = self.program and (self.program.does("Throwing") or self.site.main_throws)
        if throws and self.jobs:
            # Flink lists a failed main() as a job only if it has recovered none.
            self._die(MAIN_THROWS)
        elif self.program and not self.knows(self.program.job_id):
            if throws:
                self._report_failed_main(self.program)
            else:
                await self.submit(self.program)

    def _flag_shared_zookeeper(self) -> None:
        """Real JobManagers that share a cluster id would elect one leader, which runs the jobs of both."""
        if not isinstance(self.ha, ZooKeeperStore):
            return
        for site in list(self.world.sites.values()):
            store = site.jobmanager and site.jobmanager.ha
            if (
                site is not self.site
                and isinstance(store, ZooKeeperStore)
                and store.address == self.ha.address
            ):
                self.world.overlaps.append(
                    f"{self.site.namespace}/{self.site.name} shares {store.address} "
                    f"with {site.namespace}/{site.name}"
                )

    def shut_down(self) -> None:
        """On SIGTERM its jobs are suspended. Only HA keeps a checkpoint that is not retained through that."""
        for job in self.jobs.values():
            if not self.ha and not job.ended:
                job.release_checkpoints("SUSPENDED")

    def _die(self, cause: str) -> None:
        self.fatal = cause
        self.exit()

    def exit(self) -> None:
        for task in list(self._tasks):
            task.cancel()
        if self.site.jobmanager is self:
            self.site.jobmanager = None
        self.exited.set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Work that dies with this process."""
        task = self.world.spawn(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def knows(self, job_id: str) -> bool:
        """Under HA, Flink by default deletes the result of a job that has ended, and takes its id again."""
        job = self.jobs.get(job_id)
        remembered = job is not None and not (self.ha and job.ended)
        return remembered or (self._result_store, job_id) in self.world.job_results

    async def submit(self, program: Program) -> None:
        job = self.jobs[program.job_id] = Job(self, program)
        if self.ha:
            await self.ha.submit(program)
        self.spawn(job.run())

    def _run(self, program: Program) -> None:
        self.jobs[program.job_id] = Job(self, program)
        self.spawn(self.jobs[program.job_id].run())

    def _report_failed_main(self, program: Program) -> None:
        """Flink lists a job that was never submitted, and leaves the HA metadata of that id alone."""
        if self.config.get("execution.submit-failed-job-on-application-error") != "true":
            self._die(MAIN_THROWS)
            return
        job = self.jobs[program.job_id] = Job(self, program)
        job.state, job.ended, job.has_graph = "FAILED", time.time(), False
        job.failures = [(job.ended, MAIN_THROWS)]

    def job_ended(self, job: Job) -> None:
        if self.ha:
            if self.config.get("job-result-store.delete-on-commit") == "false":
                self.world.job_results.add((self._result_store, job.id))
            # It outlives this process: Flink's next JobManager finishes the cleanup of a job that has ended.
            self.world.spawn(self.ha.forget(job.id))
        if self.site.killed_at_job_end:
            self.site.killed_at_job_end = False
            self.exit()
        if self.program and self.config.get("execution.shutdown-on-application-finish") != "false":
            asyncio.get_running_loop().call_later(self.world.pace.operation, self.exit)

    async def job_could_not_start(self, job: Job) -> None:
        """An application's main() gets the error, which ends the process whatever its configuration."""
        if self.program and not self.adaptive:
            if self.ha:
                await self.ha.forget(job.id)
            await asyncio.sleep(self.world.pace.exit)
            self._die(job.failures[0][1])

    @property
    def _result_store(self) -> str:
        storage, cluster_id = (
            self.config.get(f"high-availability.{key}") for key in ("storageDir", "cluster-id")
        )
        return self.config.get("job-result-store.storage-path", f"{storage}/job-result-store/{cluster_id}")

    def trigger(self, key: tuple[str, str], work: Coroutine[Any, Any, Json]) -> None:
        """Start an operation, unless one was started under this job and trigger id."""
        if key in self.operations:
            work.close()
        else:
            self.operations[key] = self.spawn(_result_of(work))

    async def slots_for(self, parallelism: int) -> None:
        """Wait for a TaskManager; a native JobManager creates its own."""
        if self._counts_pods and self._type == "flink-native-kubernetes":
            await self._create_task_managers(math.ceil(parallelism / self.slots_each))
        while not self.task_managers:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def _create_task_managers(self, count: int) -> None:
        namespace, name = self.site.namespace, self.site.name
        deployment = await self.world.api.get("deployments", namespace, name)
        if deployment is None or deployment["metadata"].get("deletionTimestamp"):
            return
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "controller": True}
        owner |= {"uid": deployment["metadata"]["uid"], "blockOwnerDeletion": True}
        labels = {"app": name, "type": self._type, "component": "taskmanager"}
        spec = {
            "containers": [{"name": "flink-main-container", "image": self.image}],
            "restartPolicy": "Never",
        }
        # Flink takes over the TaskManager pods that it finds. It waits for them only if it is told to.
        waits = "resourcemanager.previous-worker.recovery.timeout" in self.config
        found = (
            await self.world.api.list("pods", namespace, f"app={name},component=taskmanager") if waits else []
        )
        for index in range(1, count - len(found) + 1):
            metadata = {"name": f"{name}-taskmanager-1-{index}", "labels": labels, "ownerReferences": [owner]}
            await self.world.api.create("pods", namespace, {"metadata": metadata, "spec": spec})


async def _result_of(work: Coroutine[Any, Any, Json]) -> Json | JavaError:
    try:
        return await work
    except JavaError as error:
        return error

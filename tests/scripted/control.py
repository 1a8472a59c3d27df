"""A test's side of the scripted Flink: start it, read what happened, and make things go wrong."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Self

from tests.scripted.api import Api
from tests.scripted.calls import CALLS
from tests.scripted.job import FOREIGN, Job
from tests.scripted.kubelet import Kubelet
from tests.scripted.load import Load
from tests.scripted.program import Program
from tests.scripted.server import serve
from tests.scripted.storage import State, Storage
from tests.scripted.world import Fault, Pace, Site, Start, World, Znodes

Run = Callable[[Coroutine[Any, Any, Any]], Any]


class Scripted:
    """Plays the Flink pods of one namespace, or of all, on a thread of its own. Use it in a `with`."""

    def __init__(
        self,
        kubeconfig: Path | str,
        namespace: str | None = None,
        *,
        pace: Pace | None = None,
        task_manager_pods: bool = True,
        host: str = "127.0.0.1",
        port: int = 0,
    ) -> None:
        self.namespace = namespace
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="scripted-flink", daemon=True)
        self._thread.start()
        self._run(self._start(Path(kubeconfig), pace or Pace(), task_manager_pods, host, port))
        self.port = self._server.addresses[0][1]
        self.url = f"http://{host}:{self.port}/{{namespace}}/{{name}}"
        self.env = {"FLINK_RECONCILER_FLINK_URL": self.url}

    def of(self, name: str, namespace: str | None = None) -> "Remote":
        """One Flink cluster. It need not exist yet."""
        return Remote(
            self.world.site(namespace or self.namespace or "default", name), self._run, self._kubelet
        )

    def play(self, namespace: str) -> None:
        """Play another namespace too, with the same storage and ZooKeeper."""
        self._run(self._follow(namespace))

    @property
    def zookeeper(self) -> dict[str, Znodes]:
        """By QUORUM/ROOT/CLUSTER-ID."""
        return self.world.zookeeper

    def wipe_zookeeper(self) -> None:
        for nodes in self.zookeeper.values():
            for stored in (nodes.checkpoints, *nodes.graphs.values()):
                stored.clear()

    @property
    def storage(self) -> Storage:
        """Every checkpoint and savepoint that can still be restored from, by path."""
        return self.world.storage

    @property
    def overlaps(self) -> list[str]:
        """Each time that two copies of one job, or two deployments of one cluster, ran at once."""
        return self.world.overlaps

    def plant_savepoint(self, path: str) -> State:
        """A savepoint that some earlier job left behind."""
        return self.storage.setdefault(path, State(7, path, secrets.token_hex(4), 70, True, time.time()))

    def close(self) -> None:
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self.world.bugs:
            raise self.world.bugs[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    async def _start(
        self, kubeconfig: Path, pace: Pace, task_manager_pods: bool, host: str, port: int
    ) -> None:
        world = self.world = World(Api(kubeconfig), pace, task_manager_pods)
        self._kubelet = Kubelet(world)
        await self._follow(self.namespace)
        self._server = await serve(world, host, port)

    async def _follow(self, namespace: str | None) -> None:
        self.world.spawn(self.world.api.follow("pods", namespace, self._kubelet.pod_seen))
        self.world.spawn(self.world.api.follow("services", namespace, self._kubelet.service_seen))

    async def _stop(self) -> None:
        while tasks := list(self.world.tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self._server.cleanup()
        await self._kubelet.release_all()
        await self.world.api.close()


class Remote:
    """One Flink cluster. Faults outlast its pods, until `heal`. A `call` is a method name of `Rest`."""

    def __init__(self, site: Site, run: Run, kubelet: Kubelet) -> None:
        self.site = site
        self._kubelet = kubelet
        self._run = run

    @property
    def starts(self) -> list[Start]:
        return list(self.site.starts)

    @property
    def savepoints(self) -> list[State]:
        return list(self.site.savepoints)

    @property
    def writes(self) -> list[str]:
        """The mutating calls that Flink has acted on."""
        return list(self.site.writes)

    @property
    def unread_results(self) -> set[tuple[str, str]]:
        """Operations whose result nobody has fetched. A real JobManager waits for that when it shuts down."""
        manager = self.site.jobmanager
        return manager.operations.keys() - manager.results_read if manager else set()

    @property
    def jobs(self) -> list[Job]:
        manager = self.site.jobmanager
        return list(manager.jobs.values()) if manager else []

    @property
    def running(self) -> list[Job]:
        return [job for job in self.jobs if job.state == "RUNNING"]

    def assert_state_kept(self) -> None:
        """Every start but the first went on from the newest state of the one before."""
        story = [(start.source, start.path, start.birth, start.stale) for start in self.starts]
        assert len({start.birth for start in self.starts}) == 1, f"state was lost: {story}"
        assert not any(start.stale for start in self.starts), f"restored from old state: {story}"

    def hang(self, call: str | None = None, times: int | None = None) -> None:
        self._order(Fault("hang", call, times))

    def lose_reply(self, call: str | None = None, times: int | None = 1) -> None:
        """Act on the call, then drop the connection."""
        self._order(Fault("lose", call, times))

    def refuse(self, call: str | None = None, times: int | None = None, status: int = 500) -> None:
        self._order(Fault("error", call, times, status))

    def load(self, **fields: object) -> Load:
        """Give its jobs records to work off, or change how: see `Load`."""

        def change() -> None:
            self.site.load = self.site.load or Load()
            for job in self.running:
                job.tasks.work()
            self.site.load.fill()
            vars(self.site.load).update(fields)

        self._soon(change)
        return self.site.load

    def hold_savepoints(self) -> None:
        self.site.savepoint_fate = "hold"

    def fail_savepoints(self) -> None:
        self.site.savepoint_fate = "fail"

    def fail_stops(self) -> None:
        """The savepoint succeeds, and then the job fails instead of finishing."""
        self.site.savepoint_fate = "fail-stop"

    def fail_checkpoints(self) -> None:
        self.site.checkpoints_fail = True

    def throw_in_main(self) -> None:
        """The next JobManager's `main()` throws, as when a service that it calls is down."""
        self.site.main_throws = True

    def start_slowly(self) -> None:
        """New pods stay Pending, as during a long image pull."""
        self.site.starting_slowly = True

    def starve(self) -> None:
        """New TaskManager pods are unschedulable."""
        self.site.starved = True

    def heal(self) -> None:
        site = self.site
        site.starved = site.starting_slowly = site.main_throws = False
        site.checks_held = site.node_is_full = False
        site.faults, site.savepoint_fate, site.checkpoints_fail, site.crashing = [], "ok", False, False

    def checkpoint(self, job_id: str | None = None) -> State:
        state = self._run(self._job(job_id).try_checkpoint())
        assert state, "the job cannot checkpoint"
        return state

    def fail_job(
        self, cause: str = "java.lang.IllegalStateException: boom", job_id: str | None = None
    ) -> None:
        self._run(self._job(job_id).end("FAILED", cause))

    def end_job(self, state: str, job_id: str | None = None) -> None:
        """FINISHED, or CANCELED as from Flink's web interface."""
        self._run(self._job(job_id).end(state))

    def count_restarts(self, times: int, job_id: str | None = None) -> None:
        """The job has restarted this many more times, and is running again."""
        for _ in range(times):
            self._job(job_id).note_restart("java.io.IOException: connection reset")

    def keep_restarting(
        self, cause: str = "java.io.IOException: sink down", job_id: str | None = None
    ) -> None:
        """The job stays RESTARTING until it is cancelled or its JobManager goes."""
        job = self._job(job_id)
        self._soon(lambda: job.manager.spawn(job.keep_restarting(cause)))

    def kill(self, *, stay_down: bool = False) -> None:
        """Kill the JobManager's container. It comes back at once, or crash-loops until `heal`."""
        manager = self.site.jobmanager
        assert manager, "no JobManager is running"
        self.site.crashing = stay_down
        self._soon(manager.exit)

    def kill_at_job_end(self) -> None:
        """Kill the JobManager's container as its next job ends, before it has told anybody or cleaned up."""
        self.site.killed_at_job_end = True

    def evict(self, component: str = "jobmanager") -> list[str]:
        """The pods end in phase Failed, and a Deployment's are replaced. Returns their names."""
        names = self._run(self._kubelet.evict(self.site, component))
        assert names, f"no {component} is running"
        return names

    def add_foreign_job(self, name: str = "foreign") -> Job:
        """A job that somebody submitted by hand. It is in `jobs`, and never in `starts` or `overlaps`."""
        manager = self.site.jobmanager
        assert manager, "no JobManager is running"
        program = Program(secrets.token_hex(16), FOREIGN, {"pipeline.name": name})
        self._run(manager.submit(program))
        return manager.jobs[program.job_id]

    def _job(self, job_id: str | None) -> Job:
        (job,) = [job for job in self.jobs if not job.ended and job_id in (None, job.id)]
        return job

    def _order(self, fault: Fault) -> None:
        assert fault.call is None or fault.call in CALLS, f"no call {fault.call}"
        self.site.faults.append(fault)

    def _soon(self, action: Callable[[], object]) -> None:
        async def act() -> None:
            action()

        self._run(act())

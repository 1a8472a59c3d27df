"""A Flink application and its Kubernetes objects, small enough to be right at a glance.

State is a (birth, count) pair, as in the counting job. `tick` lets a little time pass.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from diffing.facts import Side
from reconciler.flink import FlinkRefused, FlinkUnreachable
from reconciler.flink.replies import Checkpoint, Checkpoints, Job, Outcome, Progress, Version
from reconciler.operate.lifecycle.observed import Ha

TERMINAL = {"FINISHED", "FAILED", "CANCELED"}


class State(NamedTuple):
    birth: int
    count: int


@dataclass
class Deployment:
    launch: str
    side: Side
    job_id: str
    restore_path: str | None
    ended: bool = False  # Flink's job result store, which exists only under HA

    @property
    def ha(self):
        return self.side.settings.ha


@dataclass
class Run:
    """One life of a JobManager."""

    deployment: Deployment
    start_time: float
    state: str | None = None
    value: State | None = None
    latest: Checkpoint | None = None
    restored: Checkpoint | None = None
    completed: int = 0
    triggers: dict = field(default_factory=dict)


class Simulation:
    def __init__(self, on_start):
        self.now = 1_000_000.0
        self.on_start = on_start
        self.deployment = self.run = None
        self.lingering = 0  # ticks until the pods of a deleted Deployment have gone
        self.storage = {}
        self.ha_jobs = {}
        self.ha_leadership = False
        self.births = 0
        self.slow = False  # no JobManager starts
        self.silent = self.savepoints_fail = self.main_throws = False

    @property
    def ha(self):
        newest = max(((point.id, job) for job, point in self.ha_jobs.items() if point), default=None)
        return Ha(
            maps=self.ha_leadership or bool(self.ha_jobs),
            metadata=bool(self.ha_jobs),
            leadership=self.ha_leadership,
            checkpoint=newest and newest[::-1],
        )

    @property
    def live(self):
        return self.run is not None and self.run.state not in {None, *TERMINAL}

    def tick(self):
        self.now += 2
        run = self.run
        if self.deployment is None:
            self.lingering = max(self.lingering - 1, 0)
            if not self.lingering:
                self.run = None
            elif run and run.state == "RUNNING":
                self._checkpoint(run)
        elif run is None:
            if not self.slow and "missing" not in self.deployment.side.spec["image"]:
                self._boot()
        elif run.state == "CREATED":
            run.state = "RESTARTING" if "flapping" in run.deployment.side.spec["image"] else "RUNNING"
        elif run.state == "CANCELLING":
            self.end("CANCELED")
        elif run.state == "RUNNING":
            self._work(run)

    def delete_deployment(self):
        if self.deployment:
            self.deployment, self.lingering = None, 2

    def end(self, state):
        run = self.run
        run.state, run.deployment.ended = state, run.deployment.ha
        self.ha_jobs.pop(run.deployment.job_id, None)
        for trigger, outcome in run.triggers.items():
            if outcome.progress is Progress.PENDING:
                run.triggers[trigger] = Outcome(Progress.FAILED, cause="the job ended")

    def _boot(self):
        deployment = self.deployment
        run = self.run = Run(deployment, self.now)
        self.ha_leadership = self.ha_leadership or deployment.ha
        if deployment.ended:
            return
        point = self.ha_jobs.get(deployment.job_id) if deployment.ha else None
        if point is None and deployment.restore_path:
            point = self.storage.get(deployment.restore_path, (False,))[0]
        if point is False or self.main_throws or "throwing" in deployment.side.spec["image"]:
            self.end("FAILED")
            return
        self.births += 1
        run.value = self.storage[point.path][1] if point else State(self.births, 0)
        run.state, run.latest, run.restored = "CREATED", point, point
        if deployment.ha:
            self.ha_jobs[deployment.job_id] = point
        self.on_start(run)

    def _work(self, run):
        pending = [name for name, outcome in run.triggers.items() if outcome.progress is Progress.PENDING]
        if not pending:
            self._checkpoint(run)
        elif self.savepoints_fail:
            run.triggers[pending[0]] = Outcome(Progress.FAILED, cause="no space left")
        else:
            self._snapshot(run, f"file:///savepoints/{pending[0]}", savepoint=True)
            run.triggers[pending[0]] = Outcome(Progress.DONE, run.latest.path)
            self.end("FINISHED")

    def _checkpoint(self, run):
        """Only the newest of a run's own checkpoints is kept, so a stale path names nothing."""
        before, job_id = run.latest, run.deployment.job_id
        directory = f"{run.deployment.side.settings.checkpoint_dir}/{job_id}"
        self._snapshot(run, f"{directory}/chk-{(before.id if before else 0) + 1}", savepoint=False)
        if before and before.path.startswith(directory):
            self.storage.pop(before.path, None)
        if run.deployment.ha:
            self.ha_jobs[job_id] = run.latest

    def _snapshot(self, run, path, savepoint):
        run.value = State(run.value.birth, run.value.count + 1)
        run.latest = Checkpoint((run.latest.id if run.latest else 0) + 1, path, self.now, savepoint)
        run.completed += 1
        self.storage[path] = (run.latest, run.value)


class Rest:
    """The part of Flink's REST API that the lifecycle uses."""

    def __init__(self, simulation):
        self._simulation = simulation

    @property
    def _run(self):
        if self._simulation.run is None or self._simulation.silent:
            raise FlinkUnreachable("no answer")
        return self._simulation.run

    async def jobs(self):
        run = self._run
        return [Job(run.deployment.job_id, "job", run.state, run.start_time)] if run.state else []

    async def version(self):
        return Version("1.20.0", "")

    async def checkpoints(self, job_id):
        return Checkpoints(self._run.latest, self._run.restored, self._run.completed)

    async def poll_savepoint(self, job_id, trigger_id):
        return self._run.triggers.get(trigger_id, Outcome(Progress.UNKNOWN))

    async def exception(self, job_id):
        return None

    final_failure = exception

    async def stop(self, job_id, trigger_id, directory, **options):
        if self._run.state != "RUNNING":
            raise FlinkRefused(500, "the job is not running")
        self._run.triggers.setdefault(trigger_id, Outcome(Progress.PENDING))

    async def cancel(self, job_id):
        if self._run.state and self._simulation.live:
            self._run.state = "CANCELLING"

"""One run of the counting job: what it restores from, its checkpoints and savepoints, and its end."""

import asyncio
import secrets
import time
from typing import TYPE_CHECKING

from tests.scripted.program import Program
from tests.scripted.world import Start, State

if TYPE_CHECKING:
    from tests.scripted.jobmanager import JobManager

VERTICES = ("bc764cd8ddf7a0cff126f51c16239658", "20ba6b65f97481d5570070de90e4e791")
NOT_ADDRESSABLE = "<checkpoint-not-externally-addressable>"
NOT_RUNNING = (
    "org.apache.flink.runtime.checkpoint.CheckpointException: Not all required tasks are currently running."
)
_RETENTION = "execution.checkpointing.externalized-checkpoint-retention"


class JavaError(Exception):
    """Its argument is a Java exception's class and message."""


class Job:
    def __init__(self, manager: "JobManager", program: Program) -> None:
        self.manager = manager
        self.world, self.site = manager.world, manager.site
        self.program = program
        self.id = program.job_id
        self.state = "INITIALIZING"
        self.started = time.time()
        self.ended: float | None = None
        self.has_graph = True
        self.birth = secrets.token_hex(4)
        self.restarts = 0
        self.completed = 0
        self.failures: list[tuple[float, str]] = []
        self.restored: State | None = None
        self.history: list[State] = []
        self.bounds = {v: (1, program.overrides.get(v, program.parallelism)) for v in VERTICES}
        self.statistics: tuple[float, dict] = (0, {})
        self._retained: list[State] = []
        self._count = 0
        self._next_id = 1
        self._busy = asyncio.Lock()

    async def run(self) -> None:
        try:
            source = await self._restore()
        except JavaError as error:
            await self.end("FAILED", str(error))
            await self.manager.job_could_not_start(self)
            return
        self._move("CREATED")
        await self.manager.slots_for(self.program.parallelism)
        if self.ended or self.state == "CANCELLING":
            return
        self._record_start(source)
        self.state = "RUNNING"
        await self._work()

    async def _restore(self) -> str:
        """HA metadata beats the restore path, which a job therefore reads only until it has a checkpoint."""
        ha = self.manager.ha
        pointers = await ha.checkpoints(self.id) if ha else []
        path = pointers[-1] if pointers else self.program.restore_path
        if path is None:
            return "empty"
        state = self.world.storage.get(path)
        if state is None:
            raise JavaError(
                "java.io.FileNotFoundException: Cannot find checkpoint or savepoint "
                f"file/directory '{path}' on file system 'file'."
            )
        self.restored, self.birth, self._count, self._next_id = state, state.birth, state.count, state.id + 1
        self._retained = [self.world.storage[p] for p in pointers or [path] if p in self.world.storage]
        if pointers:
            return "ha"
        if ha:
            await ha.record(self.id, state, [])
        return "savepoint" if state.is_savepoint else "checkpoint"

    def _record_start(self, source: str) -> None:
        newest = self.world.committed.get(self.birth)
        stale = bool(self.restored and newest and newest.time > self.restored.time)
        self.site.starts.append(
            Start(self.program, self.manager.image, source, self.restored, self.birth, stale)
        )
        for other in self.manager.jobs.values():
            if other is not self and not other.ended and self._is_copy_of(other):
                self.world.overlaps.append(f"{self.site.name}: job {self.id} started beside {other.id}")

    def _is_copy_of(self, other: "Job") -> bool:
        named = "pipeline.name" in self.program.config and self.program.name == other.program.name
        return self.manager.program is not None or named or self.birth == other.birth

    async def _work(self) -> None:
        pace = self.world.pace
        if self.program.does("Batch"):
            await asyncio.sleep(pace.batch)
            await self.end("FINISHED")
        elif self.program.does("Failing"):
            await asyncio.sleep(pace.operation)
            await self.end("FAILED", "java.lang.IllegalStateException: the job gave up")
        elif self.program.does("Restarting"):
            await self.keep_restarting("java.lang.IllegalStateException: the sink is down")
        elif interval := self.program.interval:
            # Flink draws the first delay at random, so it may be far shorter than the interval.
            await asyncio.sleep(pace.first_checkpoint)
            while not self.ended:
                await self.try_checkpoint()
                await asyncio.sleep(interval)

    async def keep_restarting(self, cause: str) -> None:
        while not self.ended and self.state != "CANCELLING":
            self.state = "RESTARTING"
            self.note_restart(cause)
            await asyncio.sleep(self.world.pace.operation)

    def note_restart(self, cause: str) -> None:
        self.restarts += 1
        self.failures = [(time.time(), cause), *self.failures[:15]]

    def _move(self, state: str) -> None:
        if not self.ended and self.state != "CANCELLING":
            self.state = state

    async def try_checkpoint(self) -> State | None:
        async with self._busy:
            if self.state != "RUNNING" or self.site.checkpoints_fail:
                return None
            directory = self.program.config.get("execution.checkpointing.dir", "").rstrip("/")
            path = f"{directory}/{self.id}/chk-{self._next_id}" if directory else NOT_ADDRESSABLE
            state = self._snapshot(path, is_savepoint=False)
            keep = int(self.program.config.get("execution.checkpointing.num-retained", "1"))
            subsumed = [*self._retained, state][:-keep]
            if self.manager.ha and not await self.manager.ha.record(self.id, state, subsumed):
                return None
            self._retained = [*self._retained, state][-keep:]
            self._discard(subsumed)
            self.history = [*self.history[-9:], state]
            self.world.committed[self.birth] = state
            self.completed += 1
            return state

    async def savepoint(self, directory: str, *, stop: bool) -> State:
        async with self._busy:
            await asyncio.sleep(self.world.pace.operation)
            while self.site.savepoint_fate == "hold" and not self.ended:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            if self.state != "RUNNING":
                raise JavaError(NOT_RUNNING)
            if self.site.savepoint_fate == "fail":
                raise JavaError("java.io.IOException: No space left on device")
            path = f"{directory.rstrip('/')}/savepoint-{self.id[:6]}-{secrets.token_hex(6)}"
            state = self._snapshot(path, is_savepoint=True)
            self.history.append(state)
            self.completed += 1
            self.site.savepoints.append(state)
            if stop:
                self.world.committed[self.birth] = state
                self._stop_after(state)
            return state

    def _stop_after(self, state: State) -> None:
        if self.site.savepoint_fate != "fail-stop":
            self._end("FINISHED", None)
            return
        cause = (
            "org.apache.flink.runtime.scheduler.stopwithsavepoint.StopWithSavepointStoppingException: "
            f"A savepoint has been created at: {state.path}, but the corresponding job {self.id} "
            "failed during stopping."
        )
        self._end("FAILED", cause)
        raise JavaError(cause)

    def _snapshot(self, path: str, *, is_savepoint: bool) -> State:
        self._count += 10
        state = State(self._next_id, path, self.birth, self._count, is_savepoint, time.time())
        self._next_id += 1
        if path != NOT_ADDRESSABLE:
            self.world.storage[path] = state
        return state

    def _discard(self, states: list[State]) -> None:
        for state in states:
            # Flink claims neither savepoints nor another job's checkpoints.
            if (
                not state.is_savepoint
                and f"/{self.id}/" in state.path
                and state.path != self.program.restore_path
            ):
                self.world.storage.pop(state.path, None)

    async def cancel(self) -> None:
        await asyncio.sleep(self.world.pace.operation)
        await self.end("CANCELED")

    async def end(self, state: str, cause: str | None = None) -> None:
        if self.site.savepoint_fate == "hold":
            self._end(state, cause)
            return
        async with self._busy:
            self._end(state, cause)

    def _end(self, state: str, cause: str | None) -> None:
        if self.ended:
            return
        self.state, self.ended = state, time.time()
        if cause:
            self.failures.insert(0, (self.ended, cause))
        retention = self.program.config.get(_RETENTION, "").upper()
        kept = {"FAILED": retention.endswith("_ON_CANCELLATION"), "CANCELED": retention.startswith("RETAIN")}
        if not kept.get(state):
            self._discard(self._retained)
        self.manager.job_ended(self)

"""What outlives a pod: the storage, the history of each Flink cluster, and the faults ordered for it."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tests.scripted.api import Api, Json
from tests.scripted.load import Load
from tests.scripted.program import Program
from tests.scripted.storage import State, Storage

if TYPE_CHECKING:
    from tests.scripted.ha import Pointer
    from tests.scripted.jobmanager import JobManager


@dataclass(frozen=True)
class Pace:
    """How many seconds things take."""

    boot: float = 0.05
    terminate: float = 0.2
    operation: float = 0.1
    first_checkpoint: float = 0.1
    batch: float = 0.5
    # From a failed restore to the end of the process, during which the job is listed as FAILED.
    exit: float = 0


@dataclass(frozen=True)
class Start:
    """One start of a job. `source` is empty, savepoint, checkpoint or ha."""

    program: Program
    image: str
    source: str
    restored: State | None
    birth: str
    # A later checkpoint, or the savepoint of a later stop, had been taken: output is repeated.
    stale: bool

    @property
    def job_id(self) -> str:
        return self.program.job_id

    @property
    def path(self) -> str | None:
        return self.restored.path if self.restored else None


@dataclass
class Fault:
    """`mode` (hang, lose or error) strikes `call`, or every call, `times` times or for ever."""

    mode: str
    call: str | None
    times: int | None
    status: int = 500


@dataclass
class Site:
    """One Flink cluster, by namespace and name, through all its pods."""

    namespace: str
    name: str
    jobmanager: "JobManager | None" = None
    has_service: bool = False
    task_managers: set[str] = field(default_factory=set)
    starts: list[Start] = field(default_factory=list)
    savepoints: list[State] = field(default_factory=list)
    savepoint_requests: list[Json] = field(default_factory=list)
    polls: int = 0
    writes: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # ok, hold, fail, or fail-stop: the savepoint succeeds and the stop does not.
    savepoint_fate: str = "ok"
    checkpoints_fail: bool = False
    crashing: bool = False
    killed_at_job_end: bool = False
    main_throws: bool = False
    starved: bool = False
    load: Load | None = None
    starting_slowly: bool = False
    # The pods of its pre-flight checks so far, and what keeps the next ones Pending.
    checks: list[Json] = field(default_factory=list)
    checks_held: bool = False
    node_is_full: bool = False

    def fault_for(self, call: str) -> Fault | None:
        for fault in self.faults:
            if fault.call in (None, call) and fault.times != 0:
                if fault.times:
                    fault.times -= 1
                return fault
        return None


@dataclass
class Znodes:
    """What ZooKeeper holds for one HA cluster id: job graphs by path and job, and checkpoints by job."""

    graphs: dict[str, dict[str, Program]] = field(default_factory=dict)
    checkpoints: dict[str, list["Pointer"]] = field(default_factory=dict)


@dataclass
class World:
    api: Api
    pace: Pace
    # Off, a native JobManager creates no TaskManager pods, which halves the load of a benchmark.
    task_manager_pods: bool = True
    sites: dict[tuple[str, str], Site] = field(default_factory=dict)
    storage: Storage = field(default_factory=Storage)
    # Images that can be pulled, whatever their names say.
    pushed: set[str] = field(default_factory=set)
    # By QUORUM/ROOT/CLUSTER-ID.
    zookeeper: dict[str, Znodes] = field(default_factory=dict)
    committed: dict[str, State] = field(default_factory=dict)
    job_results: set[tuple[str, str]] = field(default_factory=set)
    overlaps: list[str] = field(default_factory=list)
    bugs: list[BaseException] = field(default_factory=list)
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def site(self, namespace: str, name: str) -> Site:
        key = (namespace, name)
        return self.sites.get(key) or self.sites.setdefault(key, Site(namespace, name))

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.bugs.append(error)

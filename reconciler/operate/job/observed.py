"""What a job's decision is told about Kubernetes and Flink."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from desired.api.kinds import Json
from desired.api.status import JobManagerStatus, Note
from reconciler.flink import Bounds, Checkpoints
from reconciler.flink.replies import CheckpointConfig, Job, Outcome, Version
from reconciler.operate.job.autoscaler.observed import ObservedAutoscaler
from reconciler.operate.job.history_actions import ObservedHistory
from reconciler.operate.snapshot_history import SnapshotHistory
from reconciler.operate.types import ActionFailure, Delete
from reconciler.state.preflight import CheckReport
from reconciler.state.rollouts import UpgradeBudget


@dataclass(frozen=True)
class FlinkStatus:
    """What Flink said. Each part is asked for only when a decision needs it."""

    answered: bool = False
    silence: str | None = None  # It says why Flink did not answer.
    job: Job | None = None
    jobs: tuple[Job, ...] = ()
    checkpoints: Checkpoints | None = None
    checkpoint_config: CheckpointConfig | None = None
    parallelism: Mapping[str, int] | None = None  # The keys are vertex ids.
    stop: Outcome | None = None
    exception: str | None = None
    repeated_failure: bool = False  # A version that is on trial has failed several times.
    restarts: tuple[float, ...] | None = None  # They are the times of the last few, if Flink has been asked.
    restart_cause: str | None = None
    bounds: Mapping[str, Bounds] | None = None
    bounds_refused: str | None = None
    unhealthy: str | None = None
    version: Version | None = None


@dataclass(frozen=True)
class HaConfigMaps:
    """Flink's HA ConfigMaps."""

    maps: bool = False  # There is one of any sort.
    metadata: bool = False  # There is one for a job.
    leadership: bool = False  # There is the cluster's, which holds the leaders and the submitted jobs.
    checkpoint: tuple[str, int] | None = None  # It is the newest one's job id and number.


@dataclass(frozen=True)
class SessionJobSummary:
    """A FlinkSessionJob, as its session cluster sees it."""

    name: str
    busy: bool  # Removing the cluster now could cost it state.
    job_id: str | None = None


@dataclass(frozen=True)
class MountReading:
    """One ConfigMap or Secret that the pods use. It has either a digest or a trouble."""

    digest: str | None = None
    trouble: Note | None = None
    missing: bool = False  # No pod could start with it as it is.


@dataclass(frozen=True)
class ObservedMounts:
    """The keys are `Kind/name`."""

    running: Mapping[str, MountReading]
    declared: Mapping[str, MountReading] = field(default_factory=dict)  # They are read only for a launch.
    key_refusal: str | None = None  # It says why a digest key could not be stored.


@dataclass(frozen=True)
class CheckObject:
    """A pod or a ConfigMap of a pre-flight check or a prestart."""

    check_id: str
    delete: Delete
    in_the_way: bool = False  # A job needs its share of the quota.


@dataclass(frozen=True)
class ObservedCheck:
    report: CheckReport = field(default=CheckReport(None, "it to begin"))  # It is of the recorded stage.
    incomplete: bool = False  # A pod of that stage is to be created.
    objects: tuple[CheckObject, ...] = ()
    savepoint: Outcome | None = None
    disposed: str | None = None  # Flink has disposed of this savepoint, or cannot.


@dataclass(frozen=True)
class ObservedPrestart:
    possible: bool = False  # Both what runs and what is to run are native applications.
    waiting: tuple[CheckObject, ...] = ()  # These pods still belong to the resource.
    report: CheckReport = field(default=CheckReport(None, "its pods"))  # Passed: all are at the gate.
    incomplete: bool = False
    # The rest is of the launch that they were given to.
    paused: bool = False  # Its Deployment is.
    adopted: bool = False  # That has taken the JobManager's pod as its only one.
    closed: tuple[Delete, ...] = ()  # These pods belong to the Deployment, and their gate is not open.
    at_gate: bool = False  # A pod whose gate was opened is still there.


@dataclass(frozen=True)
class ObservedJob:
    fresh_id: str  # A pure decision cannot draw its own 32 random hex digits.
    defaults: Mapping[str, str] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    jobmanager_status: JobManagerStatus = JobManagerStatus.MISSING
    trouble: Note | None = None  # It says why a pod cannot run.
    flink: FlinkStatus = FlinkStatus()
    ha: HaConfigMaps = HaConfigMaps()
    history: ObservedHistory | None = None  # None means that there is no job.
    mounts: ObservedMounts | None = None  # None means that they are not tracked.
    autoscaler: ObservedAutoscaler | None = None

    crashed: bool = False  # The JobManager's container has exited before.
    crash_cause: str | None = None  # It is the root cause in that container's log.
    came_up: bool = False  # A JobManager pod is ready, even if it is terminating.

    # These come from live reads, never from the cache alone.
    launched: bool = False  # What the recorded launch creates exists.
    vanished: bool = False  # It did exist, and no longer does.
    strays: bool = False  # It does not exist, yet some of its pods are still terminating.
    gone: bool = False  # Nothing of any launch is left running.

    collision: str | None = None
    released: bool = False  # The resource is being deleted, and what runs is not ours to stop.
    budget: UpgradeBudget = field(default_factory=UpgradeBudget)
    preflight: ObservedCheck = ObservedCheck()
    prestart: ObservedPrestart = ObservedPrestart()
    failure: ActionFailure | None = None

    snapshots: SnapshotHistory = field(default_factory=SnapshotHistory)
    session_jobs: tuple[SessionJobSummary, ...] = ()
    on_session_cluster: bool = False
    cluster_spec: Json | None = None  # A session job's exceptions may quote its cluster's secrets.
    cluster_restarting: bool = False  # That session cluster waits for its jobs to stop.
    cluster_not_ready: str | None = None  # It says why that cluster takes no job now.

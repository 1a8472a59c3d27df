"""The status of each kind: Apache's fields, and our conditions. Our own record is in `record.py`."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from desired.api.kinds import API_VERSION, BLUE_GREEN, DEPLOYMENT, MINI_CLUSTER, SESSION_JOB, SNAPSHOT, Json
from desired.api.record import Stored

# Apache's name for a path that does not exist. Flink reads it only if HA metadata is lost, and then fails.
LAST_STATE_PATH = "KUBERNETES_OPERATOR_LAST_STATE"


class _OpenEnum(StrEnum):
    """It also takes a value that it does not list, since a newer Flink or operator may write one."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return member


class FlinkJobState(_OpenEnum):
    """Flink's state of a job. RECONCILING means that nobody can tell it just now."""

    INITIALIZING = "INITIALIZING"
    CREATED = "CREATED"
    RUNNING = "RUNNING"
    FAILING = "FAILING"
    FAILED = "FAILED"
    CANCELLING = "CANCELLING"
    CANCELED = "CANCELED"
    FINISHED = "FINISHED"
    RESTARTING = "RESTARTING"
    SUSPENDED = "SUSPENDED"
    RECONCILING = "RECONCILING"


TERMINAL_STATES = frozenset({FlinkJobState.FINISHED, FlinkJobState.CANCELED, FlinkJobState.FAILED})


class LifecycleState(_OpenEnum):
    """One word for a resource that runs a job or a cluster."""

    CREATED = "CREATED"
    SUSPENDED = "SUSPENDED"
    UPGRADING = "UPGRADING"
    DEPLOYED = "DEPLOYED"
    STABLE = "STABLE"
    ROLLING_BACK = "ROLLING_BACK"
    ROLLED_BACK = "ROLLED_BACK"
    FAILED = "FAILED"
    DELETING = "DELETING"


class ReconciliationState(_OpenEnum):
    """Whether `lastReconciledSpec` is in force."""

    DEPLOYED = "DEPLOYED"
    UPGRADING = "UPGRADING"
    ROLLING_BACK = "ROLLING_BACK"
    ROLLED_BACK = "ROLLED_BACK"


class JobManagerStatus(_OpenEnum):
    """DEPLOYED_NOT_READY means that the pod is ready, and its REST API does not answer."""

    MISSING = "MISSING"
    DEPLOYING = "DEPLOYING"
    DEPLOYED_NOT_READY = "DEPLOYED_NOT_READY"
    READY = "READY"
    ERROR = "ERROR"


JOBMANAGER_DOWN = frozenset({JobManagerStatus.MISSING, JobManagerStatus.ERROR})


class SnapshotState(_OpenEnum):
    """COMPLETED, FAILED and ABANDONED are final."""

    TRIGGER_PENDING = "TRIGGER_PENDING"
    IN_PROGRESS = "IN_PROGRESS"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    ABANDONED = "ABANDONED"


class Colour(StrEnum):
    BLUE = "BLUE"
    GREEN = "GREEN"

    @property
    def other(self) -> "Colour":
        return Colour.GREEN if self is Colour.BLUE else Colour.BLUE


class BlueGreenStage(StrEnum):
    INITIALIZING = "INITIALIZING"
    ACTIVE = "ACTIVE"
    SAVEPOINTING = "SAVEPOINTING"
    TRANSITIONING_TO = "TRANSITIONING_TO"


class BlueGreenState(NamedTuple):
    """`status.blueGreenState`, such as ACTIVE_BLUE, in its two parts."""

    stage: BlueGreenStage = BlueGreenStage.INITIALIZING
    colour: Colour = Colour.BLUE

    @classmethod
    def parse(cls, text: str | None) -> "BlueGreenState":
        stage, _, colour = (text or "").rpartition("_")
        known = stage in BlueGreenStage.__members__ and colour in Colour.__members__
        return cls(BlueGreenStage(stage), Colour(colour)) if known else cls()

    @property
    def in_service(self) -> Colour:
        return self.colour.other if self.stage is BlueGreenStage.TRANSITIONING_TO else self.colour

    def __str__(self) -> str:
        return f"{self.stage}_{self.colour}"


class ConditionType(StrEnum):
    """Exactly one of Ready, Reconciling and Stalled is true, as Flux expects. Running is Apache's."""

    READY = "Ready"
    RECONCILING = "Reconciling"
    STALLED = "Stalled"
    RUNNING = "Running"
    MOUNTS_WATCHED = "MountsWatched"


class ErrorReason(StrEnum):
    """The types of `status.error` that other parts act on. With each, what runs is left as it is."""

    HELD = "Held"
    INVALID = "ValidationError"
    PREFLIGHT_FAILED = "PreflightFailed"
    ROLLOUT_HALTED = "RolloutHalted"


@dataclass(frozen=True)
class Note:
    """What a condition or `status.error` says: a reason in CamelCase, and a sentence."""

    reason: str
    message: str


class Condition(Stored):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None
    observed_generation: int | None = None


class JobStatus(Stored):
    job_name: str | None = None
    job_id: str | None = None
    state: FlinkJobState | None = None
    start_time: str | None = None
    update_time: str | None = None
    upgrade_savepoint_path: str | None = None
    savepoint_info: dict[str, Any] | None = None
    checkpoint_info: dict[str, Any] | None = None


class ReconciliationStatus(Stored):
    reconciliation_timestamp: int | None = None
    last_reconciled_spec: str | None = None
    last_stable_spec: str | None = None
    state: ReconciliationState | None = None


class TaskManagerStatus(Stored):
    label_selector: str | None = None
    replicas: int | None = None


class Status(Stored):
    error: str | None = None
    observed_generation: int | None = None
    conditions: list[Condition] | None = None


class CommonStatus(Status):
    """Of the kinds that share the job lifecycle."""

    lifecycle_state: LifecycleState | None = None
    job_status: JobStatus | None = None
    reconciliation_status: ReconciliationStatus | None = None


class DeploymentStatus(CommonStatus):
    job_manager_deployment_status: JobManagerStatus | None = None
    cluster_info: dict[str, str] | None = None
    task_manager: TaskManagerStatus | None = None


class MiniClusterStatus(CommonStatus):
    pod_deployment_status: JobManagerStatus | None = None
    cluster_info: dict[str, str] | None = None


class SnapshotStatus(Status):
    state: SnapshotState | None = None
    trigger_id: str | None = None
    trigger_timestamp: str | None = None
    result_timestamp: str | None = None
    path: str | None = None
    failures: int | None = None


class BlueGreenStatus(Status):
    blue_green_state: str | None = None
    job_status: JobStatus | None = None
    last_reconciled_spec: str | None = None
    last_reconciled_timestamp: str | None = None
    abort_timestamp: str | None = None
    deployment_ready_timestamp: str | None = None
    savepoint_trigger_id: str | None = None


class AnyStatus(DeploymentStatus, MiniClusterStatus, SnapshotStatus, BlueGreenStatus):
    """The fields of every kind, for code that serves several. Another kind's fields read as unset."""


STATUS_MODELS: dict[str, type[Status]] = {
    DEPLOYMENT: DeploymentStatus,
    SESSION_JOB: CommonStatus,
    MINI_CLUSTER: MiniClusterStatus,
    SNAPSHOT: SnapshotStatus,
    BLUE_GREEN: BlueGreenStatus,
}


def pack_spec(spec: Json, *, first: bool = False) -> str:
    """Apache's format for `lastReconciledSpec`."""
    metadata = {"apiVersion": API_VERSION, "firstDeployment": first}
    return json.dumps({"spec": spec, "resource_metadata": metadata}, sort_keys=True, separators=(",", ":"))


def unpack_spec(text: str | None) -> Json | None:
    if not text:
        return None
    packed: Json = json.loads(text)
    spec: Json = packed.get("spec", packed)  # Apache's old format is the bare spec
    return spec


def error_text(error: Note | None) -> str | None:
    """Apache's format for `status.error`."""
    return None if error is None else json.dumps({"type": error.reason, "message": error.message})


def parse_error(text: str | None) -> Note | None:
    """`status.error` is JSON text, or plain text where Apache's operator wrote a snapshot's."""
    try:
        error = json.loads(text or "")
        return Note(str(error.get("type", "")), str(error["message"]))
    except (ValueError, KeyError, AttributeError):
        return Note("", text) if text else None

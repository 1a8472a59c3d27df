"""What the lifecycle asks a kind to do. Ids, paths and the spec come from the status just written."""

from collections.abc import Mapping
from dataclasses import dataclass

from desired.api.resource import Resource
from reconciler.flink import Rest
from reconciler.flink.replies import Bounds
from reconciler.operate.types import Action, Delete
from reconciler.queue import aside


@dataclass(frozen=True)
class Start(Action):
    """Start the recorded launch."""


@dataclass(frozen=True)
class StopWithSavepoint(Action):
    directory: str | None
    drain: bool
    format_type: str


@dataclass(frozen=True)
class Cancel(Action):
    pass


@dataclass(frozen=True)
class RemovePods(Action):
    """Remove what runs. With `keep_job`, Flink must not see the job fail, or it drops its HA metadata."""

    keep_job: bool = False


@dataclass(frozen=True)
class DeleteHaMetadata(Action):
    """With `keep_metadata`, delete only the cluster's map, which would bring back the old job and leader."""

    keep_metadata: bool = False


@dataclass(frozen=True)
class Rescale(Action):
    vertices: Mapping[str, Bounds]


@dataclass(frozen=True)
class StartCheck(Action):
    """Create those pods of the recorded pre-flight stage that do not exist."""


@dataclass(frozen=True)
class RemoveCheck(Action):
    deletions: tuple[Delete, ...]


@dataclass(frozen=True)
class TakeCheckSavepoint(Action):
    directory: str
    format_type: str


@dataclass(frozen=True)
class DisposeCheckSavepoint(Action):
    path: str


@dataclass(frozen=True)
class CreateGatedPods(Action):
    """Create those pods of the recorded prestart that do not exist."""


@dataclass(frozen=True)
class TransferPods(Action):
    """Make the waiting pods those of the launch's Deployment."""


@dataclass(frozen=True)
class OpenGate(Action):
    attempt: int  # A new one changes the pods that are still at the gate.


@dataclass(frozen=True)
class ResumeDeployment(Action):
    pass


async def call_flink(rest: Rest, resource: Resource, action: Action) -> None:
    """Carry out an action that is a call to Flink, which is the same for every kind."""
    job_id = resource.job_status.job_id or ""
    async with aside():
        match action:
            case StopWithSavepoint(directory, drain, format_type):
                trigger_id = resource.record.trigger_id or ""
                await rest.stop(job_id, trigger_id, directory, drain=drain, format_type=format_type)
            case Cancel():
                await rest.cancel(job_id)
            case Rescale(vertices):
                await rest.set_requirements(job_id, vertices)
            case _:
                raise TypeError(f"{action} is no call to Flink")

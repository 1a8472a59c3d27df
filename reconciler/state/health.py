"""Whether a job does what it should. The metrics, the notifications and a live `plan` all judge by this."""

import math
from dataclasses import dataclass, field

from desired.api.kinds import SNAPSHOT
from desired.api.metadata import canary_of
from desired.api.record import Phase
from desired.api.resource import Resource
from desired.api.status import (
    ConditionType,
    ErrorReason,
    FlinkJobState,
    JobManagerStatus,
    Note,
    ReconciliationState,
)
from owners.prunable import is_generated
from reconciler.state.suspension import is_suspended

# This many restarts in this many seconds are a crash loop. k8s/monitoring/alerts.yaml has the same figures.
CRASH_LOOP_RESTARTS, CRASH_LOOP_WINDOW = 3, 300.0

_CONDITIONS = (ConditionType.READY, ConditionType.STALLED, ConditionType.RECONCILING)


@dataclass(slots=True)
class JobActivity:
    """What Flink has said that changes too often for a status, and so is kept only in memory."""

    restarts: int = 0
    recent_restarts: list[float] = field(default_factory=list)  # The times of the last few, in order.
    restart_cause: str | None = None  # It is not masked.
    restart_noticed_at: float = 0.0
    last_checkpoint: float = 0.0
    last_savepoint: float = 0.0
    checkpoint_overdue: bool = False
    # A status that still says RUNNING after this time is out of date: passes are stuck, or cannot write.
    running_until: float = math.inf

    def is_crash_loop(self, now: float) -> bool:
        return sum(now - at < CRASH_LOOP_WINDOW for at in self.recent_restarts) >= CRASH_LOOP_RESTARTS


@dataclass(slots=True)
class JobHealth:
    resource: Resource
    should_run: bool  # It is not suspended, finished or being deleted.
    running: bool
    observed: bool
    condition: str
    error: Note | None
    rolled_back: bool
    waiting: bool  # A change has not begun yet.
    held: str | None  # It says what consent a change needs.
    activity: JobActivity
    last_savepoint: float = 0.0

    @property
    def down(self) -> bool:
        return self.should_run and not self.running

    @property
    def failing(self) -> bool:
        """It is down, and not just because it is starting."""
        return self.down and (self.error is not None or not self.observed)

    @property
    def cause(self) -> str:
        """Why it is not Ready, as far as the status says."""
        if self.error:
            return self.error.message
        if not self.resource.state:
            return "No operator has reported on it"
        if not self.observed:
            return "Its JobManager does not answer, or the answer cannot be recorded"
        ready = self.resource.condition(ConditionType.READY)
        return (ready and ready.message) or f"Its state is {self.resource.job_status.state}"


def is_job(resource: Resource) -> bool:
    """A session cluster counts as one. The colours of a blue/green count as the blue/green."""
    return resource.kind != SNAPSHOT and not canary_of(resource.raw) and not is_generated(resource)


def health_of(
    resource: Resource, runner: Resource | None = None, activity: JobActivity | None = None, now: float = 0.0
) -> JobHealth:
    """`runner` is a blue/green's colour in service. Apache's statuses are understood too."""
    runner, activity = runner or resource, activity or JobActivity()
    conditions = {each.type: each.status for each in resource.status.conditions or ()}
    state, record, said = runner.job_status.state, runner.record, conditions.get(ConditionType.RUNNING)
    if resource.has_job:
        running, silent = state is FlinkJobState.RUNNING, state is FlinkJobState.RECONCILING
    else:
        running = runner.jobmanager_status is JobManagerStatus.READY
        silent = not running
    # A JobManager that is starting has yet to be heard from, which is not the same as having fallen silent.
    lost = silent and bool(record.stable) and runner.phase is Phase.DEPLOYED
    outdated = running and now > activity.running_until
    error = resource.error or runner.error
    return JobHealth(
        resource,
        should_run=not (is_suspended(resource) or resource.terminating or _has_finished(runner)),
        running=running and said not in {"False", "Unknown"},
        observed=bool(resource.state or error) and not (lost or outdated or said == "Unknown"),
        condition=next((each for each in _CONDITIONS if conditions.get(each) == "True"), "Unknown"),
        error=error,
        rolled_back=runner.rolled_back,
        waiting=bool(record.waiting_since) or _is_unseen(resource),
        held=error.message if error and error.reason == ErrorReason.HELD else None,
        activity=activity,
        last_savepoint=activity.last_savepoint,
    )


def _has_finished(runner: Resource) -> bool:
    """A job that was stopped for an upgrade reads FINISHED too."""
    if runner.job_status.state is not FlinkJobState.FINISHED:
        return False
    if runner.phase:
        return runner.phase is Phase.DEPLOYED
    return runner.reconciliation.state not in {
        ReconciliationState.UPGRADING,
        ReconciliationState.ROLLING_BACK,
    }


def _is_unseen(resource: Resource) -> bool:
    """Apache's blue/green deployments report no generation."""
    return not resource.status_is_current and (resource.has_record or not resource.status.blue_green_state)

"""What is wrong with a job or a source just now. Each reason is an alert of docs/how-to/alerts.md too."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from desired.api.status import ConditionType, ErrorReason
from reconciler.state.health import JobHealth
from reconciler.state.source_health import SourceHealth

# A start or an upgrade that shows no error may take this long, as in the alert.
_SLOW_START = 300.0


class Topic(StrEnum):
    """A job or a source has at most one incident of each at a time, however its symptoms change."""

    OUTAGE = "outage"
    CHECKPOINTS = "checkpoints"
    HOLD = "hold"
    ERROR = "error"
    ROLLOUT = "rollout"
    STALE = "stale"
    PROBLEMS = "problems"


class Reason(NamedTuple):
    name: str
    topic: Topic
    phrase: str
    next_step: str


_FIX = "Fix or revert the change."
DOWN = Reason(
    "FlinkJobIsDown", Topic.OUTAGE, "is down", "Fix or revert the last change, or look at its pods."
)
CRASH_LOOP = Reason(
    "FlinkJobIsCrashLooping", Topic.OUTAGE, "is crash-looping", "Fix the cause, or revert the last change."
)
NOT_CHECKPOINTING = Reason(
    "FlinkJobIsNotCheckpointing", Topic.CHECKPOINTS, "is not checkpointing", "See Flink's checkpoint history."
)
HELD = Reason("FlinkChangeIsHeld", Topic.HOLD, "has a change that is held", "Revert it, or give consent.")
ROLLED_BACK = Reason("FlinkJobWasRolledBack", Topic.ERROR, "was rolled back", _FIX)
PREFLIGHT_FAILED = Reason("FlinkPreflightFailed", Topic.ERROR, "failed its pre-flight", _FIX)
STALLED = Reason("FlinkJobIsStalled", Topic.ERROR, "needs attention", "Do what the cause says, or revert.")
NOT_OBSERVED = Reason("FlinkJobIsNotObserved", Topic.ERROR, "is no longer observed", "See the daemon's log.")
HALTED = Reason("FlinkRolloutIsHalted", Topic.ROLLOUT, "is halted", "Fix or revert the upgrades that failed.")
STALE = Reason("FlinkSourceIsStale", Topic.STALE, "is stale", "See the logs of the daemon and of git-sync.")
PROBLEMS = Reason(
    "FlinkSourceHasProblems",
    Topic.PROBLEMS,
    "has problems",
    "Fix them: flink-reconciler plan lists them all.",
)


@dataclass(frozen=True, slots=True)
class Symptom:
    reason: Reason
    cause: str  # It is not masked.
    # It opens an incident once it has lasted this long. An endless one only keeps an incident open.
    patience: float
    seen_at: float | None = None  # None means now.


def symptoms_of(job: JobHealth, delay: float, now: float) -> Iterator[Symptom]:
    """Of those that are due in one topic, the first names the incident."""
    activity = job.activity
    if job.should_run and activity.recent_restarts:
        patience = 0 if activity.is_crash_loop(now) else math.inf
        yield Symptom(CRASH_LOOP, activity.restart_cause or "", patience, activity.restart_noticed_at)
    if job.failing:
        yield Symptom(DOWN, job.cause, delay)
    if job.down:
        yield Symptom(DOWN, job.cause, max(delay, _SLOW_START))
        # The outage tells of the error, and the rest cannot be judged until the job runs.
        yield from (Symptom(reason, "", math.inf) for reason in (NOT_CHECKPOINTING, STALLED))
    elif found := _error_of(job):
        yield Symptom(found, job.cause, delay)
    if job.running and activity.checkpoint_overdue:
        cause = "It has completed no checkpoint for twice its checkpoint interval plus the timeout"
        yield Symptom(NOT_CHECKPOINTING, cause, delay)
    # The outage of a job whose start is held has the hold as its cause.
    if job.held and not (job.down and job.held == job.cause):
        yield Symptom(HELD, job.held, delay)


def _error_of(job: JobHealth) -> Reason | None:
    error = job.error.reason if job.error else None
    if error == ErrorReason.PREFLIGHT_FAILED:
        return PREFLIGHT_FAILED
    if job.rolled_back:
        return ROLLED_BACK
    if job.condition == ConditionType.STALLED and error not in {ErrorReason.HELD, ErrorReason.ROLLOUT_HALTED}:
        return STALLED
    return NOT_OBSERVED if job.running and not job.observed else None


def symptoms_of_source(source: SourceHealth, delay: float, now: float) -> Iterator[Symptom]:
    if staleness := source.staleness(now):
        yield Symptom(STALE, staleness, delay)
    elif source.unreadable or not source.read_at or (source.fetch_expected and not source.fetched_at):
        yield Symptom(STALE, "", math.inf)  # After a restart, its age is counted anew.
    if source.synced is None:
        yield Symptom(PROBLEMS, "", math.inf)
    elif problems := source.synced.problems:
        more = f" (and {len(problems) - 1} more)" * (len(problems) > 1)
        yield Symptom(PROBLEMS, problems[0] + more, delay)

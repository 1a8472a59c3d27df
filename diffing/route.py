"""How a job is stopped for a restart, and what it starts from. `plan` and the operate loop share this."""

from dataclasses import dataclass
from enum import StrEnum

from desired.kinds import SESSION_JOB
from desired.record import RestorePoint, Standing, Stop
from diffing.facts import Facts, Policy, Side, assumed_facts

UPGRADE = "kubernetes.operator.job.upgrade."
MAX_CHECKPOINT_AGE = UPGRADE + "last-state.max.allowed.checkpoint.age"
RETENTION = "execution.checkpointing.externalized-checkpoint-retention"
REDEPLOY_HINT = (
    "To go on, set job.initialSavepointPath to its newest checkpoint or savepoint and raise "
    "job.savepointRedeployNonce, or give the state up with job.upgradeMode: stateless"
)


class Restore(StrEnum):
    SAVEPOINT = "savepoint"
    CHECKPOINT = "checkpoint"
    LAST_STATE = "last-state"
    EMPTY = "empty"


@dataclass(frozen=True)
class Route:
    stop: Stop
    restore: Restore | None  # none: there is no job, or no way to tell yet
    reason: str
    point: RestorePoint | None = None  # when it is known before the stop

    @property
    def open(self) -> bool:
        return self.stop not in {Stop.WAIT, Stop.BLOCKED}


def route(deployed: Side | None, target: Side, facts: Facts | None, policy: Policy = Policy.OURS) -> Route:
    """The first rule that matches decides. Without facts, the deployed job is taken to be healthy."""
    if not target.has_job:
        return Route(Stop.SESSION, None, "a session cluster has no state of its own")
    if deployed is None:
        return _first_start(target, None)
    facts = facts or assumed_facts(deployed)
    if redeploys(deployed, target):
        return _from_point(_initial_point(target), "savepointRedeployNonce changed")
    if not (facts.ran or facts.live or facts.ha_metadata):
        return _when_quiet(target, facts) or _first_start(target, facts.restore)
    if not target.stateful:
        return Route(Stop.REMOVE, Restore.EMPTY, "upgradeMode is stateless")
    if facts.live:
        return _live(deployed, target, facts, policy)
    return _not_live(deployed, target, facts)


def redeploys(deployed: Side, target: Side) -> bool:
    nonce = target.job.get("savepointRedeployNonce")
    return nonce is not None and nonce != deployed.job.get("savepointRedeployNonce")


def _initial_point(target: Side) -> RestorePoint | None:
    path = target.job.get("initialSavepointPath")
    return RestorePoint(path=path) if path else None


def _first_start(target: Side, recorded: RestorePoint | None) -> Route:
    return _from_point(_initial_point(target) or recorded, "the job has not run before")


def _from_point(point: RestorePoint | None, reason: str) -> Route:
    if point is None:
        return Route(Stop.REMOVE, Restore.EMPTY, reason)
    return Route(Stop.REMOVE, Restore.SAVEPOINT if point.savepoint else Restore.CHECKPOINT, reason, point)


def _when_quiet(target: Side, facts: Facts) -> Route | None:
    """A JobManager that is up and silent may be running the job, however little we have seen of it."""
    silent = facts.host == "DEPLOYED_NOT_READY" and not facts.stopped and facts.standing is not Standing.FINAL
    if silent and target.stateful:
        return Route(Stop.WAIT, None, "the JobManager does not answer, so the job's newest state is unknown")
    return None


def _not_live(deployed: Side, target: Side, facts: Facts) -> Route:
    if facts.ha_metadata:
        if not (facts.stopped or _may_fall_back(deployed, target)):
            return _no_fallback(facts)
        return _through_ha(deployed, target, "the job is not running, and HA metadata holds its state")
    if facts.standing is Standing.FINAL:
        return _from_point(facts.restore, "the job has stopped, and its last state is recorded")
    if waiting := _when_quiet(target, facts):
        return waiting
    if facts.standing is Standing.RESTORED:
        return _from_point(facts.restore, "the job made no progress since its last start")
    if facts.host == "DEPLOYING" and not facts.stopped:
        return Route(Stop.WAIT, None, "the JobManager is starting, so the job's newest state is unknown")
    where = f" under {deployed.settings.checkpoint_dir}" if deployed.settings.checkpoint_dir else ""
    return Route(
        Stop.BLOCKED,
        None,
        f"the job ran, and neither Flink nor HA metadata can name its newest state{where}. {REDEPLOY_HINT}",
    )


def _live(deployed: Side, target: Side, facts: Facts, policy: Policy) -> Route:
    if facts.job_state in {"CANCELLING", "FAILING"}:
        return Route(Stop.WAIT, Restore.CHECKPOINT, f"the job is {facts.job_state}")
    if facts.running and (why := _savepoint_reason(deployed, target, facts, policy)):
        if facts.checkpoint_pending and target.mode == "last-state" and _too_old(target, facts):
            return Route(Stop.WAIT, Restore.LAST_STATE, "a checkpoint is under way")
        return Route(Stop.SAVEPOINT, Restore.SAVEPOINT, why)
    if not _may_fall_back(deployed, target):
        return _no_fallback(facts)
    because = "upgradeMode is last-state" if facts.running else f"the job is {facts.job_state}"
    prefers_cancel = target.settings.flag(UPGRADE + "last-state.job-cancel.enabled")
    retained = _retains(deployed) or policy is Policy.APACHE
    if facts.ha_metadata and _ha_carries(deployed, target) and not (prefers_cancel and retained):
        return _through_ha(deployed, target, f"{because}, and HA metadata holds its state")
    if retained or (facts.standing is Standing.RESTORED and not facts.running):
        return Route(Stop.CANCEL, Restore.CHECKPOINT, f"{because}: it is cancelled, keeping its checkpoint")
    return Route(
        Stop.BLOCKED,
        None,
        f"cancelling the job would delete its checkpoints ({RETENTION}). "
        "Set a savepoint directory and upgrade while it is RUNNING",
    )


def _savepoint_reason(deployed: Side, target: Side, facts: Facts, policy: Policy) -> str | None:
    """Why a running job is stopped with a savepoint, if it is."""
    if target.mode == "savepoint":
        return "upgradeMode is savepoint"
    if not (target.settings.savepoint_dir or deployed.settings.savepoint_dir):
        return None
    if _version_changes(deployed, target):
        return "HA metadata does not carry over to another flinkVersion"
    if _too_old(target, facts):
        return f"the last checkpoint is older than {MAX_CHECKPOINT_AGE}"
    if policy is Policy.APACHE:
        return None
    if not (takes_checkpoints(deployed) if facts.checkpointing is None else facts.checkpointing):
        return "the running job takes no checkpoints"
    if not (_retains(deployed) or (facts.ha_metadata and _ha_carries(deployed, target))):
        return "the running job does not retain its checkpoints"
    return None


def takes_checkpoints(side: Side) -> bool:
    return side.mode == "last-state" or bool(side.settings.seconds("execution.checkpointing.interval"))


def _too_old(target: Side, facts: Facts) -> bool:
    limit = target.settings.seconds(MAX_CHECKPOINT_AGE)
    return limit is not None and facts.checkpoint_age is not None and facts.checkpoint_age > limit


def _retains(deployed: Side) -> bool:
    retention = deployed.settings.get(RETENTION, "RETAIN_ON_CANCELLATION")
    return retention.upper() == "RETAIN_ON_CANCELLATION"


def _version_changes(deployed: Side, target: Side) -> bool:
    return deployed.spec.get("flinkVersion") != target.spec.get("flinkVersion")


def _ha_carries(deployed: Side, target: Side) -> bool:
    """Whether the next JobManager can read this one's HA metadata."""
    return target.key.kind != SESSION_JOB and target.settings.ha and not _version_changes(deployed, target)


def _through_ha(deployed: Side, target: Side, reason: str) -> Route:
    """HA metadata that the next JobManager cannot read still names the checkpoint to start from."""
    restore = Restore.LAST_STATE if _ha_carries(deployed, target) else Restore.CHECKPOINT
    return Route(Stop.LAST_STATE, restore, reason)


def _may_fall_back(deployed: Side, target: Side) -> bool:
    return (
        target.mode != "savepoint"
        or target.settings.flag(UPGRADE + "last-state-fallback.enabled")
        or _version_changes(deployed, target)
    )


def _no_fallback(facts: Facts) -> Route:
    return Route(
        Stop.WAIT,
        Restore.SAVEPOINT,
        f"a savepoint needs a RUNNING job, and this one is {facts.job_state}. "
        f"Set {UPGRADE}last-state-fallback.enabled: true to use its last checkpoint",
    )

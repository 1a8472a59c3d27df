"""What a person should do about a job now: one sentence, and the commands for it."""

from desired.api.status import ErrorReason, FlinkJobState
from reconciler.cli.display import command_line
from reconciler.cli.overview import Row
from reconciler.state.readiness import Readiness
from reconciler.state.suspension import is_suspended

_FIX = "Fix or revert the change by {who}."
_READ = "Read the log. If the change by {who} is the cause, fix or revert it."
_GO_BACK = "Choose the state to go on from, and commit the edit that `restore` prints."
_AS_SAID = "Do as the cause says."

# By the type of the error: the advice, then our commands.
_STEPS: dict[str, tuple[str, ...]] = {
    ErrorReason.INVALID: (_FIX + " Until then, what runs is left as it is.",),
    ErrorReason.HELD: ("Revert the change, or consent to it as the cause says.",),
    ErrorReason.PREFLIGHT_FAILED: ("The job runs on. Fix the cause, or revert the change by {who}.",),
    ErrorReason.ROLLOUT_HALTED: (
        "The job runs on. Fix or revert the upgrades that have failed; `status` lists them.",
    ),
    "ImagePullBackOff": ("Check the image's name and the pull secret. " + _FIX,),
    "CrashLoopBackOff": (_READ, "logs --previous"),
    "JobMissing": (_READ, "logs --previous"),
    "JobException": (_READ, "logs", "logs --taskmanager"),
    "OOMKilled": ("Commit more memory for the pod that the cause names.", "logs --previous"),
    "Unschedulable": ("Make room in the cluster, or commit smaller requests.",),
    "FailedMount": ("Create what the pod mounts, or fix the pod template.",),
    "RolledBack": (_FIX + " The last stable spec runs meanwhile.", "history"),
    "Aborted": (_FIX + " The old colour stays in service.",),
    "SavepointError": ("The job still runs. Fix the savepoint storage; it is tried again by itself.", "logs"),
    "UpgradeFailed": (_GO_BACK, "history"),
    "RestoreFailed": (_GO_BACK, "history"),
    "Missing": ("Start it again.", "restart"),
    "Timeout": (_AS_SAID, "logs"),
    "ReconcileError": ("Fix what the cause names. The daemon's log has more.",),
}


def next_step(row: Row, runner: Row) -> list[str]:
    """`runner` is a blue/green's colour in service, or the row itself."""
    advice, *commands = _step(row, runner)
    name, place = row.key.name, ("-n", row.key.namespace)
    lines = [command_line(verb, name, *place, *flags) for verb, *flags in map(str.split, commands)]
    return [advice.format(who=row.origin.who), *lines]


def _step(row: Row, runner: Row) -> tuple[str, ...]:
    health = row.health
    reason = runner.health.reason if health.reason == "ChildFailed" else health.reason
    if not row.resource.raw_status:
        return ("Check that a daemon runs, and that it watches this namespace and these labels.",)
    if reason == ErrorReason.HELD and row.resource.reconciled_spec is None:
        return ("Say what it is to start from, as the cause describes.", "history")
    if not health.ready and row.resource.status_is_current and reason in _STEPS:
        return _STEPS[reason]
    if health.readiness is Readiness.STALLED:
        return (_AS_SAID,)
    if not health.ready:
        return ("Nothing yet: the operator is working on it.", "wait")
    if row.sync in {"held", "problem", "waiting"}:
        return ("A change in git has not reached it. Run `plan` on the source to see why.",)
    if row.notes.keys() & {"suspend", "edit"}:
        return ("Resume it when it should run again.", "resume")
    if is_suspended(row.resource):
        return ("Nothing. To run it, commit job.state: running.",)
    if row.resource.job_status.state is FlinkJobState.FINISHED:
        return ("Nothing: the job has finished. To run it again:", "restart")
    return ("Nothing.",)

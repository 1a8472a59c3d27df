"""`restart`, `suspend` and `resume`: set an annotation, then watch the operate loop carry it out."""

import asyncio
import json
import time
from contextlib import suppress

import click

from desired.api.json_values import dig
from desired.api.kinds import BLUE_GREEN, Json
from desired.api.metadata import RESTART_ANNOTATION, SUSPEND_REASON_ANNOTATION, SUSPENDED_ANNOTATION
from desired.api.resource import Resource
from desired.api.spec import in_job_spec
from desired.api.status import ErrorReason, LifecycleState
from diffing.patch import DeclaredFields
from diffing.redact import scrub
from diffing.text import printable, shorten, with_full_stop
from owners.prunable import is_generated
from reconciler.cli.diagnosis import NOT_TAKEN_UP, Diagnosis, diagnose
from reconciler.cli.display import command_line, duration, timestamp
from reconciler.cli.exits import CommandError
from reconciler.cli.jobs.lookup import FoundJob, Lookup, colour_refusal
from reconciler.cli.progress import ProgressDisplay
from reconciler.kube import KubeError
from reconciler.state.overlays import overlays_are_read, restart_request, restart_requested
from reconciler.state.readiness import Readiness
from reconciler.state.suspension import is_suspended, suspended_by_hand, suspension_requested
from reconciler.state.target import restarts_itself
from reconciler.sync.plan.suspend import prune_progress

_PAUSE = 0.3
_LONGEST_REASON = 300
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# These errors are about the newest spec. The one in force is suspended and resumed all the same.
_NOT_APPLIED = (ErrorReason.HELD, ErrorReason.PREFLIGHT_FAILED, ErrorReason.INVALID)
# This wait protects a job that runs, so it ends with its suspension.
_KEPT_BACK = (ErrorReason.ROLLOUT_HALTED,)


async def restart_job(lookup: Lookup, cancel: bool, no_wait: bool, timeout: float, output: str) -> None:
    job = await lookup.job()
    _check_ours(job.resource)
    if cancel:
        await _cancel_restart(lookup, job, output)
        return
    if is_suspended(job.resource):
        raise CommandError(f"{job.key} is suspended. To start it: {_command('resume', job)}")
    if job.runner.record.launch is None:
        raise CommandError(f"{job.key} has never been started. See: {_command('describe', job)}")
    error = job.resource.error
    if (
        error
        and error.reason in {*_NOT_APPLIED, *_KEPT_BACK}
        and not restart_requested(job.resource, job.runner)
    ):
        raise CommandError(
            f"{job.key} has a change that is not applied ({error.reason}), and a restart would wait with it. "
            "Fix or revert that first."
        )
    _warn_of_effects(job)
    # A colour that is down has nothing to keep in service, so it restarts in place.
    asked = job.runner if restarts_itself(job.runner) else job.resource
    request = restart_request(job.runner, str(timestamp(time.time())))
    await _annotate(lookup, asked, {RESTART_ANNOTATION: request})
    follower = _Follower(lookup, job, "restarted", f"To take it back: {_command('restart', job)} --cancel")
    await follower.finish(no_wait, timeout, output, replaced=job.runner.record.launch)


async def _cancel_restart(lookup: Lookup, job: FoundJob, output: str) -> None:
    asked = [each for each in {job.resource, job.runner} if restart_requested(each, job.runner)]
    for each in asked:
        await _annotate(lookup, each, {RESTART_ANNOTATION: None})
    if asked:
        _report(job, "cancelled", "is not restarted, unless its stop has already begun", output)
    else:
        _report(job, "unchanged", "has no restart to take back", output)


async def suspend_job(lookup: Lookup, reason: str | None, no_wait: bool, timeout: float, output: str) -> None:
    job = await lookup.job()
    _check_suspendable(job.resource)
    if reason or not suspension_requested(job.resource):
        _warn_of_effects(job)
        if (error := job.resource.error) and error.reason in _KEPT_BACK:
            click.echo(
                f"Warning: a change is being kept back ({error.reason}). Fix or revert it before `resume`, "
                "which may start it unchecked.",
                err=True,
            )
        note = f"{await _user(lookup)}at {timestamp(time.time())}" + (f": {reason}" if reason else "")
        note = shorten(scrub(note, job.resource.raw), _LONGEST_REASON)
        await _annotate(lookup, job.resource, {SUSPENDED_ANNOTATION: "true", SUSPEND_REASON_ANNOTATION: note})
    follower = _Follower(lookup, job, "suspended", f"To take it back: {_command('resume', job)}")
    await follower.finish(no_wait, timeout, output)


async def resume_job(lookup: Lookup, no_wait: bool, timeout: float, output: str) -> None:
    job = await lookup.job()
    resource = job.resource
    _check_suspendable(resource)
    if not is_suspended(resource):
        _report(job, "unchanged", "is not suspended", output)
        return
    if prune_progress(resource):
        raise CommandError(f"{job.key} is being pruned. To keep it, put its file back.")
    if resource.job.suspended and not suspended_by_hand(resource):
        # An overlay that outranked git here could run a job that has been moved elsewhere twice.
        raise CommandError(
            f"The spec of {job.key} says job.state: suspended. Set it to running in its manifest."
        )
    if dig(DeclaredFields.of(resource.raw).fields, "annotations", SUSPENDED_ANNOTATION) is not None:
        raise CommandError(
            f"The manifest of {job.key} has the annotation {SUSPENDED_ANNOTATION}. Remove it there."
        )
    gone = dict.fromkeys((SUSPENDED_ANNOTATION, SUSPEND_REASON_ANNOTATION))
    edit = in_job_spec(resource.kind, {"job": {"state": None}}) if resource.job.suspended else {}
    await _annotate(lookup, resource, gone, edit)
    await _Follower(lookup, job, "resumed", "The operator keeps trying.").finish(no_wait, timeout, output)


def _check_ours(resource: Resource) -> None:
    if resource.terminating:
        raise CommandError(f"{resource.key} is being deleted.")
    if resource.managed_elsewhere:
        raise CommandError(
            f"Another operator runs {resource.key}, and would not read the request. "
            "Change job.state or restartNonce in its manifest."
        )


def _check_suspendable(resource: Resource) -> None:
    _check_ours(resource)
    if not resource.has_job:
        raise CommandError(f"{resource.key} is a session cluster. Suspend and resume its FlinkSessionJobs.")
    if is_generated(resource):
        raise CommandError(colour_refusal(resource))


def _warn_of_effects(job: FoundJob) -> None:
    resource = job.resource
    if not resource.has_job:
        click.echo("Every job on this session cluster stops with it, and is then resumed.", err=True)
    elif not _keeps_state(job):
        click.echo("Warning: its upgradeMode is stateless, so it will start with empty state.", err=True)
    if job.runner.rolled_back:
        click.echo("Warning: it was rolled back, and its next start tries the spec that failed.", err=True)


async def _user(lookup: Lookup) -> str:
    """As the API server knows them. Kubernetes has told since 1.28."""
    with suppress(KubeError):
        review = await lookup.kube.transport.request("POST", _WHO_AM_I, {})
        if name := dig(review, "status", "userInfo", "username"):
            return f"by {name} "
    return ""


async def _annotate(lookup: Lookup, resource: Resource, annotations: Json, edit: Json | None = None) -> None:
    await lookup.kube.patch(
        *resource.key, {**(edit or {}), "metadata": {"uid": resource.uid, "annotations": annotations}}
    )


def _command(name: str, job: FoundJob) -> str:
    return command_line(name, job.key.name, "-n", job.key.namespace)


class _Follower:
    """Follows one request until it is `result`, or fails. `way_out` is said if it is left standing."""

    def __init__(self, lookup: Lookup, job: FoundJob, result: str, way_out: str) -> None:
        self._lookup, self._job, self._result, self._way_out = lookup, job, result, way_out
        self._savepoint_failure: str | None = None

    async def finish(self, no_wait: bool, timeout: float, output: str, replaced: str | None = None) -> None:
        if no_wait:
            _report(self._job, "requested", f"is to be {self._result}", output)
            return
        began = time.monotonic()
        with ProgressDisplay() as progress:
            while waits_for := self._pending(job := await self._lookup.again(self._job), replaced):
                if time.monotonic() - began > timeout:
                    raise self._failure(f" after {duration(timeout)}: {waits_for}")
                progress.waiting({job.key: waits_for}, 1)
                await asyncio.sleep(_PAUSE)
        if (error := job.resource.error) and error.reason in _NOT_APPLIED:
            click.echo(f"Warning: its newest spec is still not applied ({error.reason}).", err=True)
        if self._result == "resumed" and job.runner.record.launch == self._job.runner.record.launch:
            _report(job, self._result, "had not stopped yet, and runs on", output)
            return
        state = _state_of(job)
        where = f", {'with its state at' if self._result == 'suspended' else 'from'} {state}" if state else ""
        _report(
            job,
            self._result,
            f"is {self._result} after {duration(time.monotonic() - began)}{where}",
            output,
            state,
        )

    def _pending(self, job: FoundJob, replaced: str | None) -> str | None:
        """What the request still waits for."""
        resource, runner = job.resource, job.runner
        self._savepoint_failure = runner.record.stop_failure
        if is_suspended(resource) != (self._result == "suspended"):
            raise CommandError(
                f"{job.key} has meanwhile been {'suspended' if is_suspended(resource) else 'resumed'}."
            )
        read = resource.has_record and all(map(overlays_are_read, (resource, runner)))
        if not (read and resource.status_is_current):
            return NOT_TAKEN_UP
        # A blue/green that restarts in place says what its colour says, but later.
        health = diagnose(runner if replaced and RESTART_ANNOTATION in runner.annotations else resource)
        if health.reason in _NOT_APPLIED and not replaced and resource.kind != BLUE_GREEN:
            return self._pending_in_force(resource, health)
        if health.readiness is Readiness.STALLED:
            raise self._failure(f": {health.summary}")
        if not health.ready:
            return health.summary
        return "Waiting for the restart to begin" if replaced and runner.record.launch == replaced else None

    def _pending_in_force(self, resource: Resource, health: Diagnosis) -> str | None:
        """The conditions speak of the spec that is not applied, so the lifecycle has to tell."""
        wanted = LifecycleState.SUSPENDED if self._result == "suspended" else LifecycleState.STABLE
        if self._savepoint_failure or resource.state == LifecycleState.FAILED:
            raise self._failure(f": {health.summary}")
        return None if resource.state == wanted else f"It is {resource.state}"

    def _failure(self, why: str) -> CommandError:
        if cause := self._savepoint_failure:
            # The status gives the ways out of a commit, and those would drop the state for nothing.
            why = f": the savepoint failed, so the job runs on: {cause}"
        state = with_full_stop(f"{self._job.key} is not {self._result}{why}")
        text = f"{state} The request stands. {self._way_out}"
        return CommandError(printable(text))


def _keeps_state(job: FoundJob) -> bool:
    """A spec that is held or invalid is not the one that counts."""
    resource, error = job.resource, job.resource.error
    in_force = (
        resource.with_spec(resource.running_spec) if error and error.reason in _NOT_APPLIED else resource
    )
    return in_force.job.stateful


def _state_of(job: FoundJob) -> str | None:
    """Where the job stopped, or what it started from."""
    record = job.runner.record
    if not _keeps_state(job):
        return None
    return scrub(record.restore.path) if record.restore and not record.ha_only else None


def _report(job: FoundJob, result: str, words: str, output: str, state: str | None = None) -> None:
    if output == "json":
        click.echo(
            json.dumps({"version": 1, **job.key._asdict(), "result": result, "state": state}, indent=2)
        )
    else:
        click.echo(printable(f"{job.key} {words}"))

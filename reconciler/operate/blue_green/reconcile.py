"""The blue/green state machine. Each state names a colour, as in ACTIVE_BLUE.

    From              To                When
    ----------------  ----------------  ----------------------------------------------------------------
    INITIALIZING      TRANSITIONING_TO  the spec is valid; blue comes first
    ACTIVE            SAVEPOINTING      an upgrade is due, and the colour in service has state to save
    ACTIVE            TRANSITIONING_TO  an upgrade is due, and no savepoint is needed or can be had
    ACTIVE            TRANSITIONING_TO  the colour in service was deleted, and its state is given up; the same
    SAVEPOINTING      TRANSITIONING_TO  the savepoint is taken, or the state is given up; the other colour
    SAVEPOINTING      ACTIVE            the savepoint failed, or the upgrade is no longer due
    TRANSITIONING_TO  ACTIVE            the old colour is going, or there is none; the new colour
    TRANSITIONING_TO  ACTIVE            it did not become stable, or the spec changed; the old colour

The old colour is removed once the new one has run through the deletion delay.
Other changes, and those to a colour that is down or suspended, are made in place. A spec counts as
reconciled only once the colour that runs it is in service.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from desired.api.json_values import merged
from desired.api.kinds import API_VERSION, DEPLOYMENT, Json
from desired.api.metadata import epoch, uid_test
from desired.api.origin import origin_to_record
from desired.api.record import BlueGreenRecord, LeftState, RestorePoint
from desired.api.resource import Resource, with_record
from desired.api.spec import job_spec_of, with_job_fields
from desired.api.status import (
    BlueGreenStage,
    BlueGreenState,
    BlueGreenStatus,
    Colour,
    CommonStatus,
    JobStatus,
    Note,
    pack_spec,
    unpack_spec,
)
from desired.config.operator_options import (
    ABORT_GRACE_PERIOD,
    BLUE_GREEN_RESCHEDULE_INTERVAL,
    COLOUR_DELETION_DELAY,
    MANAGE_INGRESS,
    RECONCILE_INTERVAL,
    SAVEPOINT_ON_DELETION,
)
from desired.config.settings import Settings, flatten
from desired.config.values import DurationKey
from diffing.assessment import Assessment, Impact
from diffing.autoscaled import inherited_sizes
from diffing.blue_green import (
    ColourDeployment,
    assess_template,
    hands_over_state,
    overtakes,
    redeploy_nonce,
    saves_state,
    spec_in_place,
    stays_in_place,
)
from diffing.inputs import ResolvedSpec
from diffing.strategy import REDEPLOY_HINT, redeploys
from diffing.text import with_full_stop
from owners.references import owner_reference
from reconciler.flink import Progress
from reconciler.operate.blue_green.observe import ObservedBlueGreen
from reconciler.operate.conditions import safe, set_health, set_job_running, timestamp
from reconciler.operate.job.recreation import announce_resumption, claim, report_hold
from reconciler.operate.objects import ingress_repairs
from reconciler.operate.step_builder import ACTION_FAILED, StepBuilder
from reconciler.operate.types import Action, Create, Delete, Patch, Step
from reconciler.state.overlays import overlay_requests, with_restart
from reconciler.state.recreation import judge_return
from reconciler.state.target import (
    due_mounts,
    restarts_itself,
    target_of,
    with_changed_mounts,
    with_kept_nonce,
)
from reconciler.workloads import render_ingress

_COLOUR_LABEL = "flink/blue-green-deployment-type"
_POLL = 0.25
_RETRY_PAUSE = 30.0


@dataclass(frozen=True)
class TakeSavepoint(Action):
    child: Json
    job_id: str
    trigger_id: str
    directory: str | None
    format_type: str


class BlueGreenStepBuilder(StepBuilder):
    def __init__(self, resource: Resource, observed: ObservedBlueGreen, now: float) -> None:
        super().__init__(resource, now)
        self.observed = observed
        self.status = resource.copy_status(BlueGreenStatus)
        self.record = resource.copy_record(BlueGreenRecord)
        self.record.origin = origin_to_record(resource)
        serving = observed.children.get(resource.blue_green_state.in_service)
        changed = due_mounts(serving) if serving and not restarts_itself(serving) else ()
        self.declared = with_changed_mounts(target_of(resource, observed.defaults), changed)
        if serving and not restarts_itself(serving):
            self.declared = with_restart(resource, self.declared, serving)
        if (requests := overlay_requests(resource)) != self.record.requests:
            self.record.requests = requests
            self.record.announced = self.record.setback_generation = None
        deployed = self.deployed
        # The judge gets `declared`, as it does from `plan`. This one is what is recorded.
        self.target = with_kept_nonce(self.declared, deployed) if deployed else self.declared
        self.settings = Settings(self.target.template.settings, flatten(self.target.fields.configuration))
        self.cutting_over = False
        self.kept_spare: str | None = None  # It says why a colour that is out of service still runs.
        self.requeue_after(self.seconds(RECONCILE_INTERVAL) or 60.0)

    @property
    def stage(self) -> BlueGreenStage:
        return BlueGreenState.parse(self.status.blue_green_state).stage

    @property
    def colour(self) -> Colour:
        return BlueGreenState.parse(self.status.blue_green_state).colour

    @property
    def serving(self) -> Colour:
        """The colour that the Ingress and `status.jobStatus` stand for."""
        return self.colour if self.cutting_over else BlueGreenState(self.stage, self.colour).in_service

    @property
    def child(self) -> ColourDeployment | None:
        return self.observed.children.get(self.colour)

    @property
    def deployed(self) -> ResolvedSpec | None:
        """The reconciled spec, as of this step."""
        spec = unpack_spec(self.status.last_reconciled_spec)
        return None if spec is None else replace(self.declared, spec=spec, changed_mounts=(), restart=False)

    @property
    def templates(self) -> tuple[ResolvedSpec, ResolvedSpec]:
        """The spec of the colour in service, and that of the next."""
        assert self.deployed is not None
        return self.deployed.template, self.declared.template

    @property
    def spec_changed(self) -> bool:
        return self.target.spec != unpack_spec(self.status.last_reconciled_spec)

    @property
    def target_changed(self) -> bool:
        return self.spec_changed or self.declared.forces_restart

    def seconds(self, option: DurationKey) -> float:
        return self.settings.seconds(option) or 0.0

    def until(self, moment: str | None) -> float:
        return 0.0 if moment is None else epoch(moment) - self.now

    def enter(self, stage: BlueGreenStage, colour: Colour) -> None:
        status = self.status
        status.blue_green_state = str(BlueGreenState(stage, colour))
        status.savepoint_trigger_id = status.deployment_ready_timestamp = status.abort_timestamp = None
        self.record.run = None
        if stage is BlueGreenStage.ACTIVE:
            self.record.attempt = self.record.savepoint = None
        else:
            status.abort_timestamp = timestamp(self.now + self.seconds(ABORT_GRACE_PERIOD) + 1)
        self.requeue_after(0)

    def accept(self, spec: Json) -> None:
        self.status.last_reconciled_spec = pack_spec(spec)
        self.status.last_reconciled_timestamp = timestamp(self.now)

    def wait(self, what: str, seconds: float) -> None:
        self.report_progress(f"Waiting for {what}")
        self.requeue_after(seconds)


def decide(resource: Resource, observed: ObservedBlueGreen, now: float) -> Step:
    if resource.terminating:
        return Step()
    step = BlueGreenStepBuilder(resource, observed, now)
    while_in = {
        BlueGreenStage.INITIALIZING: _while_initializing,
        BlueGreenStage.ACTIVE: _while_active,
        BlueGreenStage.SAVEPOINTING: _while_savepointing,
        BlueGreenStage.TRANSITIONING_TO: _while_transitioning,
    }
    while_in[step.stage](step, _announce_change(step))
    if step.status.blue_green_state != resource.status.blue_green_state:
        step.report_progress("Switching colours")
    # Traffic moves before the old colour goes.
    if (deployed := step.deployed) and step.settings.flag(MANAGE_INGRESS):
        declared, service = deployed.spec.get("ingress"), resource.colour_key(step.serving).name
        wanted = render_ingress(resource.raw, declared, service) if declared else None
        step.actions[:0] = ingress_repairs(resource, wanted, observed.ingress)
    _update_status(step)
    return Step(with_record(step.status, step.record), tuple(step.actions), tuple(step.events), step.requeue)


def _while_initializing(step: BlueGreenStepBuilder, change: Assessment | None) -> None:
    step.status.blue_green_state = str(BlueGreenState())
    if change is not None and step.observed.collision:
        step.fail("Collision", step.observed.collision)
        step.requeue_after(5.0)
    elif change is not None:
        _begin_first_colour(step)


def _begin_first_colour(step: BlueGreenStepBuilder) -> None:
    template, past = step.target.template, step.observed.past
    verdict = judge_return(step.resource, template.settings, past, step.now)
    if verdict.hold:
        report_hold(step, verdict)
    elif not past.claimed:
        claim(step)
    else:
        if verdict.point:
            announce_resumption(step, verdict)
        path = verdict.point.path if verdict.point else template.job.initial_savepoint_path
        _begin_transition(step, Colour.BLUE, path)


def _update_status(step: BlueGreenStepBuilder) -> None:
    status, record, failure, serving = step.status, step.record, step.observed.failure, step.serving
    child, generation = step.observed.children.get(serving), step.resource.generation
    if any(each.record.ran for each in step.observed.children.values()):
        record.ran = True
    if record.setback_generation != generation or not step.target_changed:
        record.setback = record.setback_generation = record.retry_at = None
    if record.setback and step.stage is not BlueGreenStage.TRANSITIONING_TO:
        step.fail("Aborted", record.setback)
    if failure and failure.action in step.actions:
        step.fail(ACTION_FAILED, failure.message)
    if child and child.stalled:
        step.fail("ChildFailed", f"{child.key}: {child.error_message}")
    elif child and not child.ready:
        step.report_progress(f"Waiting for {child.key} to become stable")
    if step.error and step.kept_spare:
        # An error takes the place of the progress message in the conditions.
        step.error = Note(step.error.reason, f"{with_full_stop(step.error.message)} {step.kept_spare}")

    step.write_error(status)
    status.observed_generation = generation
    status.job_status = (child.copy_status(CommonStatus).job_status or JobStatus()) if child else None
    set_job_running(status, child.job_status.state if child else None, step.now)
    settled = Note("Active", f"{serving.title()} is in service")
    set_health(status, settled, step.now, working=step.progress, stalled=step.error)


def _announce_change(step: BlueGreenStepBuilder) -> Assessment | None:
    """Judge and report the change from the reconciled spec. None if it is not to be acted on."""
    if step.observed.problems:
        step.reject(step.observed.problems)
        return None
    deployed, child = step.deployed, step.observed.children.get(step.serving)
    change = assess_template(deployed, step.declared, child) if deployed else Assessment()
    if change.held:
        step.hold(change)
        return None
    mounted = child.record.mounted if child and step.declared.changed_mounts else None
    if mounted and mounted.last_changed_at != step.record.mounts_changed_at:
        # As with a new generation, a transition that was given up gets another try.
        step.record.mounts_changed_at = mounted.last_changed_at
        step.record.announced = step.record.setback_generation = None
    if step.record.announced != step.resource.generation:
        step.record.announced = step.resource.generation
        step.announce(change, step.observed.warnings)
    return change


def _while_active(step: BlueGreenStepBuilder, change: Assessment | None) -> None:
    child, spare = step.child, step.observed.children.get(step.colour.other)
    if child is None or child.terminating:
        _replace_missing(step, change, spare)
        return
    old, new = step.templates
    # A suspension, a redeploy and a stateless start do not wait for the active colour to run.
    must_go = old.suspended
    if change is not None and step.target_changed:
        if change.impact is not Impact.UPGRADE or stays_in_place(old, new, child):
            _accept_in_place(step, child)
        elif not _try_backoff(step):
            must_go = not hands_over_state(old, new)
            if spare is None:
                _begin_upgrade(step, child)
    if spare is not None:
        _remove_spare(step, spare, must_go=must_go)
    if step.record.in_place and (deployed := step.deployed):
        patch = _edit_in_place(child, deployed, step.record.redeploy_nonce)
        if patch is None:
            step.record.in_place = step.record.redeploy_nonce = None
        else:
            step.actions.append(patch)
            step.wait("the change to reach the active colour", 1.0)


def _remove_spare(step: BlueGreenStepBuilder, spare: ColourDeployment, *, must_go: bool) -> None:
    """A colour that is out of service stays while it may be the only one that runs."""
    key, kept = step.resource.colour_key(step.colour.other), step.resource.colour_key(step.colour)
    active, own = step.observed.answer(step.colour), step.observed.answer(step.colour.other)
    may_run = own.works if own.answered else spare.running
    if must_go or spare.terminating or active.works or not may_run:
        step.actions += _removal(spare)
        step.wait(f"{key} to go", 5.0)
    else:
        step.kept_spare = f"{key} runs on until {step.colour.lower()} does, unless you delete it"
        step.wait(f"{kept} to run ({active.doubt}). {step.kept_spare}", 2.0)


def _try_backoff(step: BlueGreenStepBuilder) -> bool:
    """After a transition was given up, wait for its retry or for a new spec. Returns whether it waits."""
    record = step.record
    if record.setback_generation != step.resource.generation:
        return False
    if (left := step.until(record.retry_at)) > 0:
        step.requeue_after(left)
    return record.retry_at is None or left > 0


def _begin_upgrade(step: BlueGreenStepBuilder, child: ColourDeployment) -> None:
    old, target = step.templates
    if step.observed.collision:
        step.fail("Collision", step.observed.collision)
        step.requeue_after(5.0)
    elif hands_over_state(old, target) and not child.running:
        step.wait("the active colour to be RUNNING, for its savepoint", 5.0)
    elif saves_state(old, target, child):
        _begin_savepoint(step)
    else:
        _start_afresh(step, step.colour.other)


def _replace_missing(
    step: BlueGreenStepBuilder, change: Assessment | None, spare: ColourDeployment | None
) -> None:
    """The child's record of its newest state went with it, so a spare colour may hold the last of it."""
    key = step.resource.colour_key(step.colour)
    if step.child is not None:
        step.wait(f"{key} to go", 5.0)
    elif change is None or hands_over_state(*step.templates):
        step.fail(
            "RestoreFailed", f"{key} was deleted, so the job's newest state is unknown. {REDEPLOY_HINT}"
        )
    elif spare is not None:
        _remove_spare(step, spare, must_go=True)
    else:
        _start_afresh(step, step.colour)


def _begin_savepoint(step: BlueGreenStepBuilder) -> None:
    step.enter(BlueGreenStage.SAVEPOINTING, step.colour)
    step.status.savepoint_trigger_id = step.observed.fresh_id
    step.wait("the savepoint", 0)


def _while_savepointing(step: BlueGreenStepBuilder, change: Assessment | None) -> None:
    outcome, child = step.observed.savepoint, step.child
    if child is None or change is None or change.impact is not Impact.UPGRADE or step.templates[1].suspended:
        step.enter(BlueGreenStage.ACTIVE, step.colour)
        return
    old, new = step.templates
    failure = _savepoint_failure(step, child)
    if outcome and outcome.path and hands_over_state(old, new):
        _begin_transition(step, step.colour.other, outcome.path)
    elif not hands_over_state(old, new) and (failure or outcome is None or outcome.path):
        # These are the user's ways out, so a savepoint that cannot be had does not hold them up.
        _start_afresh(step, step.colour.other, outcome.path if outcome else None)
    elif failure and step.spec_changed and _never_checkpointed(child):
        # It may be unable to snapshot at all. Its own lifecycle can go back to what it started from.
        _accept_in_place(step, child)
        step.enter(BlueGreenStage.ACTIVE, step.colour)
    elif failure:
        _give_up(step, step.colour, failure, retry=True)
    else:
        if outcome and outcome.progress is Progress.UNKNOWN:
            step.actions.append(_take_savepoint(step, child))
        step.wait("the savepoint", _POLL if outcome else 2.0)


def _take_savepoint(step: BlueGreenStepBuilder, child: ColourDeployment) -> TakeSavepoint:
    old, new = (resolved.settings for resolved in step.templates)
    format_type = new.savepoint_format
    trigger_id = step.status.savepoint_trigger_id or ""
    return TakeSavepoint(
        child.raw,
        child.job_status.job_id or "",
        trigger_id,
        new.savepoint_dir or old.savepoint_dir,
        format_type,
    )


def _savepoint_failure(step: BlueGreenStepBuilder, child: ColourDeployment) -> str | None:
    outcome, failure = step.observed.savepoint, step.observed.failure
    if outcome and outcome.progress is Progress.FAILED:
        return f"The savepoint failed: {outcome.cause}"
    if failure and failure.refused and failure.action == _take_savepoint(step, child):
        return f"The savepoint failed: {failure.message}"
    if step.until(step.status.abort_timestamp) <= 0 or child.down:
        return "The savepoint did not complete in time"
    return None


def _never_checkpointed(child: ColourDeployment) -> bool:
    return child.record.restore is not None and not child.record.checkpointed


def _accept_in_place(step: BlueGreenStepBuilder, child: ColourDeployment) -> None:
    nonce = redeploy_nonce(*step.templates, child)
    if nonce is not None:
        step.record.redeploy_nonce = nonce
    step.record.in_place = True
    step.accept(step.target.spec)


def _start_afresh(step: BlueGreenStepBuilder, colour: Colour, left: str | None = None) -> None:
    """Begin a redeploy or a stateless start. `left` is a savepoint of the state that it gives up."""
    old, new = step.templates
    if left:
        step.record.left = LeftState(point=RestorePoint(path=left))
        step.emit(
            "StateLeft",
            f"The job's state is saved at {left}. To go back to it, set job.initialSavepointPath to that "
            "and raise job.savepointRedeployNonce",
        )
    elif old.stateful:
        step.record.left = LeftState(unknown=True, checkpoint_dir=old.settings.checkpoint_dir)
        where = f". Its checkpoints are under {old.settings.checkpoint_dir}, if it retains them"
        step.emit("StateLeft", f"No savepoint could be taken of the job's state{where}", warning=True)
    _begin_transition(step, colour, new.job.initial_savepoint_path if redeploys(old, new) else None)


def _begin_transition(step: BlueGreenStepBuilder, colour: Colour, savepoint: str | None) -> None:
    step.enter(BlueGreenStage.TRANSITIONING_TO, colour)
    step.record.attempt, step.record.savepoint = pack_spec(step.target.spec), savepoint
    origin = f" from savepoint {savepoint}" if savepoint else ""
    step.emit("Submit", f"Starting {step.resource.colour_key(colour)}{origin}")
    step.wait(f"{step.resource.colour_key(colour)} to become stable", 0)


def _while_transitioning(step: BlueGreenStepBuilder, change: Assessment | None) -> None:
    attempt = unpack_spec(step.record.attempt)
    assert attempt is not None
    new, old = step.child, step.observed.children.get(step.colour.other)
    old = None if old is None or old.terminating else old
    key, answer = step.resource.colour_key(step.colour), step.observed.answer(step.colour)
    if old and change is not None and overtakes(step.declared, attempt):
        step.emit("Aborted", f"The spec changed, so {key} is given up")
        step.enter(BlueGreenStage.ACTIVE, step.colour.other)
    elif new is None and old and step.until(step.status.abort_timestamp) <= 0:
        # Its savepoint grows older while Kubernetes refuses it.
        _wait_for_new_colour(step, step.observed.failure.message if step.observed.failure else None)
    elif new is None:
        labels = step.observed.shard_labels
        child = _new_child(step.resource, attempt, step.colour, step.record.savepoint, labels)
        sizes = inherited_sizes(old, replace(step.declared, spec=attempt))
        step.actions.append(Create(merged(child, {"metadata": {"annotations": sizes}})))
        step.wait(f"{key} to become stable", 1.0)
    elif old is None:
        # With no other colour to fall back on, this one is in service whatever becomes of it.
        step.accept(attempt)
        step.enter(BlueGreenStage.ACTIVE, step.colour)
    elif not new.ready:
        _wait_for_new_colour(step, new.error_message)
    elif not answer.works:
        _wait_for_new_colour(step, answer.doubt)
        step.requeue_after(2.0)  # No event tells us that a JobManager answers again.
    elif step.record.run not in {None, answer.run}:
        _wait_for_new_colour(step, "its job restarted")
        step.requeue_after(0)
    elif _wait_out_delay(step, answer.run):
        # The state stays as it is until the old colour is going, so a pass after a crash asks again.
        step.cutting_over = True
        step.actions += _removal(old)
        step.wait(f"{step.resource.colour_key(step.colour.other)} to go", 0)


def _wait_out_delay(step: BlueGreenStepBuilder, run: str | None) -> bool:
    """Returns whether the new colour has run through the deletion delay."""
    status, step.record.run = step.status, run
    status.deployment_ready_timestamp = status.deployment_ready_timestamp or timestamp(step.now)
    left = step.until(status.deployment_ready_timestamp) + step.seconds(COLOUR_DELETION_DELAY)
    if left > 0:
        pause = min(left, step.seconds(BLUE_GREEN_RESCHEDULE_INTERVAL))
        step.wait("the delay before the old colour is removed", pause)
    return left <= 0


def _wait_for_new_colour(step: BlueGreenStepBuilder, why: str | None) -> None:
    key, left = step.resource.colour_key(step.colour), step.until(step.status.abort_timestamp)
    cause = f": {why}" if why else ""
    step.status.deployment_ready_timestamp = step.record.run = None
    if left > 0:
        step.wait(f"{key} to become stable{cause}", min(left, step.seconds(BLUE_GREEN_RESCHEDULE_INTERVAL)))
    else:
        _give_up(step, step.colour.other, f"{key} did not become stable in time{cause}", retry=False)


def _give_up(step: BlueGreenStepBuilder, colour: Colour, why: str, *, retry: bool) -> None:
    step.enter(BlueGreenStage.ACTIVE, colour)
    way_out = f"Retrying in {_RETRY_PAUSE:g} s" if retry else "Fix or revert the spec"
    step.record.setback = safe(
        f"{why}. {step.resource.colour_key(colour)} stays in service. {way_out}", step.resource.raw
    )
    step.record.setback_generation = step.resource.generation
    step.record.retry_at = timestamp(step.now + _RETRY_PAUSE) if retry else None


def _new_child(
    parent: Resource, spec: Json, colour: Colour, savepoint: str | None, labels: dict[str, str]
) -> Json:
    """`labels` are those of the parent that put it in this daemon's shard."""
    _, namespace, name = parent.colour_key(colour)
    declared = spec["template"].get("metadata") or {}
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": (declared.get("labels") or {}) | labels | {_COLOUR_LABEL: colour},
        "annotations": declared.get("annotations") or {},
        "ownerReferences": [owner_reference(parent.raw)],
    }
    child_spec = with_job_fields(job_spec_of(spec), initialSavepointPath=savepoint)
    return {"apiVersion": API_VERSION, "kind": DEPLOYMENT, "metadata": metadata, "spec": child_spec}


def _edit_in_place(child: ColourDeployment, parent: ResolvedSpec, redeploy_nonce: int | None) -> Patch | None:
    declared = parent.spec["template"].get("metadata") or {}
    wanted = {
        "/spec": (spec_in_place(child, parent.template.spec, redeploy_nonce), child.raw_spec),
        "/metadata/labels": _over(child.labels, declared.get("labels")),
        "/metadata/annotations": _over(child.annotations, declared.get("annotations")),
    }
    edits = [{"op": "add", "path": path, "value": new} for path, (new, old) in wanted.items() if new != old]
    return Patch(child.key, [uid_test(child.raw), *edits]) if edits else None


def _removal(child: ColourDeployment) -> list[Action]:
    """A colour that does not run could never take the savepoint that its deletion would wait for."""
    config = flatten(child.spec.flink_configuration)
    actions: list[Action] = []
    if config.get(SAVEPOINT_ON_DELETION, "").lower() != "false" and not child.running:
        edit = {
            "op": "add",
            "path": "/spec/flinkConfiguration",
            "value": config | {SAVEPOINT_ON_DELETION: "false"},
        }
        actions.append(Patch(child.key, [uid_test(child.raw), edit]))
    return actions if child.terminating else [*actions, Delete.of(child.raw)]


def _over(present: Mapping[str, str], declared: dict[str, str] | None) -> tuple[Json, Json]:
    return {**present, **(declared or {})}, dict(present)

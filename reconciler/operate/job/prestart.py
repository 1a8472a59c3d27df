"""The prestart: an upgrade's pods are made while the old job runs, and wait at a gate until it has gone.

    create ──> all at the gate ──> stop, clear, launch ──> transfer ──> open ──> done
       └──────────────┴─────────────────────┴─────────────────┴──> skipped: an ordinary start follows

The launch's Deployment is made paused, so that it starts no JobManager of its own. It is resumed once the
gate is open, or has been given up. A pod whose gate was never opened has run no Flink.
"""

import hashlib

from desired.api.record import Phase, PrestartRecord
from desired.config.operator_options import PRESTART
from reconciler.operate.job.actions import CreateGatedPods, OpenGate, ResumeDeployment, TransferPods
from reconciler.operate.job.builder import JobStepBuilder, Target
from reconciler.operate.job.observed import ObservedPrestart
from reconciler.operate.job.preflight import identity_of
from reconciler.operate.step_builder import PRESTART_SKIPPED
from reconciler.operate.types import Action
from reconciler.state.preflight import PASSED, by_deadline

# The job is down meanwhile, and Kubernetes needs a few milliseconds.
_TRANSFER_TIMEOUT, _TRANSFER_POLL = 10.0, 0.02
# A kubelet whose cache was behind refreshes a pod's volumes when the pod next changes, or in a minute or so.
_REOPEN_AFTER, _REOPEN_FOR = 3, 120.0


def try_prestart(step: JobStepBuilder, target: Target) -> bool:
    """Prepare the pods of an upgrade that is about to stop its job. Returns whether the stop has to wait."""
    record, seen = step.record, step.observed.prestart
    if not (seen.possible and step.flag(PRESTART) and step.works):
        return False
    gate = record.prestart
    if gate is None or gate.launch or gate.target != _identity(step, target):
        record.prestart = PrestartRecord(
            target=_identity(step, target), id=step.observed.fresh_id, since=step.millis
        )
        step.actions.append(CreateGatedPods())
    elif gate.id is None:
        return False
    elif (report := by_deadline(seen.report, step.age(gate.since), target.resolved)).result:
        gate.ready = report == PASSED or None
        if not gate.ready:
            _skip(step, gate, report.cause)
        return False
    elif seen.incomplete:
        step.actions.append(CreateGatedPods())
    step.pending = step.prestarting = True
    step.report_progress("Preparing the new pods before the job is stopped")
    step.requeue_after(1.0)
    return True


def _identity(step: JobStepBuilder, target: Target) -> str:
    """The pods hold for one spec, under one set of defaults, with one content of what they mount."""
    text = f"{identity_of(step, target)} {sorted(target.resolved.defaults.items())}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _skip(step: JobStepBuilder, gate: PrestartRecord, why: str) -> None:
    step.emit(PRESTART_SKIPPED, f"The new pods start only once the old ones have gone. {why}")
    gate.id = gate.ready = None


def waiting_gate(step: JobStepBuilder, target: Target) -> PrestartRecord | None:
    """The one that a launch of this target can use. Ask before the launch is recorded."""
    gate = step.record.prestart
    if not (gate and gate.ready and _is_wanted(step, gate, target)) or gate.launch:
        return None
    return gate if step.observed.prestart.report == PASSED else None


def give_to_launch(step: JobStepBuilder, gate: PrestartRecord | None) -> None:
    step.record.prestart, step.record.prestarted = gate, gate is not None or None
    if gate:
        gate.launch, gate.since = step.record.launch, step.millis


def _is_wanted(step: JobStepBuilder, gate: PrestartRecord, target: Target | None) -> bool:
    if target is None or not target.restarts or target.resolved.suspended or not step.flag(PRESTART):
        return False
    return gate.target == _identity(step, target)


def track_prestart(step: JobStepBuilder, target: Target | None) -> None:
    """This comes once the step's phase is known. Pods that are not needed go first, to free their room."""
    record, seen = step.record, step.observed.prestart
    gate, phase = record.prestart, record.phase
    if gate and gate.launch:
        if phase is Phase.DEPLOYED and step.observed.launched:
            _open(step, gate, seen)
        elif phase is not Phase.STARTING:
            record.prestart = None
    elif gate and not _is_wanted(step, gate, target):
        record.prestart = None
    elif gate and gate.id:
        is_on_its_way = step.prestarting if phase is Phase.DEPLOYED else gate.ready
        if not is_on_its_way or (phase is Phase.STOPPED and step.error):
            _skip(step, gate, "The upgrade did not go as planned while they waited")
    wanted = record.prestart.id if record.prestart else None
    step.actions[:0] = [each.delete for each in seen.waiting if each.check_id != wanted]


def _open(step: JobStepBuilder, gate: PrestartRecord, seen: ObservedPrestart) -> None:
    waited = step.age(gate.since)
    # Once the JobManager's gate is open, no report speaks of it.
    trouble = seen.report.cause if seen.report.result and not (seen.adopted and seen.incomplete) else ""
    if gate.id and trouble:
        _skip(step, gate, trouble)
    elif gate.id and not seen.adopted and waited > _TRANSFER_TIMEOUT:
        _skip(step, gate, "Kubernetes did not hand the pods to the Deployment in time")
    elif gate.id and not seen.adopted:
        step.actions.append(TransferPods())
        step.requeue_after(_TRANSFER_POLL)
        return
    if gate.id is None:
        actions: list[Action] = [*seen.closed]
    elif seen.closed or (seen.at_gate and waited < _REOPEN_FOR):
        actions = [OpenGate(int(waited) // _REOPEN_AFTER)]
    else:
        actions = []
    actions += [ResumeDeployment()] if seen.paused else []
    step.actions += actions
    if actions:
        step.requeue_after(1.0)
    else:
        step.record.prestart = None

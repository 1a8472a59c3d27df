"""What every kind's decision uses to build up its `Step`."""

from collections.abc import Iterable

from desired.api.kinds import Json
from desired.api.resource import Resource
from desired.api.status import ErrorReason, Note, Status, error_text
from diffing.assessment import Assessment, Impact
from reconciler.operate.conditions import safe
from reconciler.operate.types import Action, Event

# A kind reports this reason for an action of the last pass that failed.
ACTION_FAILED = "Error"
PREFLIGHT_INCONCLUSIVE = "PreflightInconclusive"
PREFLIGHT_PASSED = "PreflightPassed"
PRESTART_SKIPPED = "PrestartSkipped"
PREFLIGHT_RESULTS = {
    PREFLIGHT_PASSED: "passed",
    ErrorReason.PREFLIGHT_FAILED: "failed",
    PREFLIGHT_INCONCLUSIVE: "inconclusive",
}


class StepBuilder:
    def __init__(self, resource: Resource, now: float, component: str = "Operator") -> None:
        self.resource = resource
        self.now = now
        self.millis = int(now * 1000)
        self.actions: list[Action] = []
        self.events: list[Event] = []
        self.error: Note | None = None
        self.progress: Note | None = None  # It says what is being done or waited for.
        self.requeue: float | None = None
        # Messages may quote these objects, so their secrets are masked.
        self.quoted: list[Json] = [resource.raw]
        self._component = component

    def safe(self, message: str) -> str:
        return safe(message, *self.quoted)

    def emit(self, reason: str, message: str, *, warning: bool = False, component: str | None = None) -> None:
        self.events.append(Event(reason, self.safe(message), warning, component or self._component))

    def fail(self, reason: str, message: str) -> None:
        """Report an error in the status. The first one of a step wins."""
        self.error = self.error or Note(reason, self.safe(message))

    def report_progress(self, message: str) -> None:
        self.progress = self.progress or Note("Progressing", self.safe(message))

    def requeue_after(self, seconds: float) -> None:
        """The next pass is due at the earliest time that anyone asks for."""
        self.requeue = max(seconds if self.requeue is None else min(self.requeue, seconds), 0)

    def reject(self, problems: Iterable[str]) -> None:
        self.fail(ErrorReason.INVALID, "; ".join(problems))

    def hold(self, change: Assessment) -> None:
        self.fail(ErrorReason.HELD, " ".join(risk.message for risk in change.risks if risk.held))

    def announce(self, change: Assessment, warnings: Iterable[str]) -> None:
        """The caller sees to it that each generation is announced once."""
        for warning in warnings:
            self.emit("SpecWarning", warning, warning=True)
        if change.impact in {Impact.SCALE, Impact.UPGRADE}:
            summary = f"{change.impact.name} change(s) detected ({change.summary()})"
            self.emit("SpecChanged", f"{summary}, starting reconciliation.")

    def write_error(self, status: Status) -> None:
        """Put the error into the status, with an Event if it is new."""
        text = error_text(self.error)
        if self.error and text != status.error:
            self.events.append(Event(self.error.reason, self.error.message, warning=True))
        status.error = text

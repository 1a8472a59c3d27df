"""Keeps the operate loop from acting on an edit by hand until the sync loop has decided whether to undo it.

Both loops hear of the edit at once, and a stop that has begun is finished whatever the spec says next.
"""

import time

from desired.api.kinds import Key
from desired.api.metadata import REVISION_GENERATION_ANNOTATION
from desired.api.resource import Resource
from owners.source import source_of
from reconciler.sync.executor import WriteOutcome, WriteResult
from reconciler.sync.plan.observed import Observed

# A sync loop that is stuck must not keep a job from being operated.
_PATIENCE = 60.0


class DriftGate:
    def __init__(self, source_id: str) -> None:
        self._source_id = source_id
        self._decided: dict[Key, tuple[str, int]] = {}
        self._waiting_since: dict[Key, float] = {}
        self._open = False

    def may_undo(self, resource: Resource) -> bool:
        if self._open or resource.status_is_current or resource.terminating or resource.paused:
            return False
        key, generation = resource.key, resource.generation
        if key not in self._decided and source_of(resource.raw) != self._source_id:
            return False
        from_git = resource.annotations.get(REVISION_GENERATION_ANNOTATION) == str(generation)
        if from_git or self._decided.get(key) == (resource.uid, generation):
            return False
        now = time.monotonic()
        return now - self._waiting_since.setdefault(key, now) < _PATIENCE

    def passed(self, observed: Observed, outcomes: list[WriteOutcome]) -> None:
        seen = {
            key: (live.uid, live.generation)
            for key, live in observed.resources.items()
            if key in observed.declared or source_of(live.raw) == self._source_id
        }
        seen |= {o.key: o.uid_and_generation for o in outcomes if o.uid_and_generation and o.key in seen}
        raced = {outcome.key for outcome in outcomes if outcome.result is WriteResult.RACED}
        self._decided = {
            key: (uid, 0 if key in raced else generation) for key, (uid, generation) in seen.items()
        }
        self._waiting_since = {key: at for key, at in self._waiting_since.items() if key in raced}
        self._open = False

    def open(self) -> None:
        """While the source cannot be read, nothing is undone."""
        self._open = True

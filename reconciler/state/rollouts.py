"""The two limits of --max-concurrent-upgrades, which `plan` and the operate loop share.

The fleet's limit counts the upgrades that are under way. A roll-out's limit also counts its own that have
failed, so a bad commit halts itself and nothing else.
"""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from desired.api.kinds import Key
from desired.api.origin import origin_of
from desired.api.resource import Resource
from diffing.assessment import Assessment, Impact
from owners.source import source_of

DEFAULT_LIMIT = 5


def namespace_rollout(namespace: str) -> str:
    return f"namespace/{namespace}"


def rollout_of(resource: Resource) -> str:
    """The revision of the source that made the spec. Without a source, the namespace."""
    if revision := origin_of(resource).revision:
        return f"source/{source_of(resource.raw) or ''}/{revision}"
    return namespace_rollout(resource.namespace)


def change_digest(change: Assessment) -> str:
    """It stays the same through edits that restart nothing."""
    restarting = [(each.path, each.after) for each in change.changes if each.impact is Impact.UPGRADE]
    return hashlib.sha256(json.dumps(restarting, sort_keys=True, default=str).encode()).hexdigest()[:16]


class CountedUpgrade(NamedTuple):
    key: Key
    rollout: str
    failed: bool = False


def counted_upgrade(resource: Resource) -> CountedUpgrade | None:
    """The resource's upgrade, if it is under way or has failed."""
    record = resource.record
    if (rollout := record.rollout) and (record.slot or rollout.failed):
        return CountedUpgrade(resource.key, rollout.id, bool(rollout.failed))
    if record.slot:  # An earlier release began it, or Flink declined to scale in place.
        return CountedUpgrade(resource.key, rollout_of(resource), bool(resource.status.error))
    return None


@dataclass(frozen=True)
class UpgradeBudget:
    limit: int = DEFAULT_LIMIT
    upgrades: tuple[CountedUpgrade, ...] = ()

    @cached_property
    def running(self) -> int:
        return sum(not each.failed for each in self.upgrades)

    @cached_property
    def by_rollout(self) -> Counter[str]:
        return Counter(each.rollout for each in self.upgrades)

    @cached_property
    def halted(self) -> set[str]:
        """No upgrade of these roll-outs can begin until one that failed is fixed or reverted."""
        failures = Counter(each.rollout for each in self.upgrades if each.failed)
        return {rollout for rollout, number in failures.items() if number >= self.limit}

    def failed_in(self, rollout: str, namespace: str) -> list[str]:
        """Only names from this namespace, since whoever reads them may have no right to see the others."""
        own = (each for each in self.upgrades if each.key.namespace == namespace)
        return sorted(str(each.key) for each in own if each.failed and each.rollout == rollout)

"""What the counting job has printed, which shows whether its state survived."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

_LINE = re.compile(r"birth=(\w+) count=(\d+) label=(\S+) pod=(\S+) time=(\d+)\n")


@dataclass(frozen=True)
class Count:
    birth: str  # drawn when the job starts without state
    count: int
    label: str
    pod: str
    time: float  # seconds since the epoch


def parse(journal: str) -> list[Count]:
    return [
        Count(birth, int(count), label, pod, int(millis) / 1000)
        for birth, count, label, pod, millis in _LINE.findall(journal)
    ]


def breaks(counts: Sequence[Count]) -> list[tuple[Count, Count]]:
    """Each place where a line does not follow on the one before. Savepoint upgrades leave none."""
    return [(a, b) for a, b in pairwise(counts) if (b.birth, b.count) != (a.birth, a.count + 1)]

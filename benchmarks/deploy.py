"""The row on deploying a fleet. Each run has a cluster of its own, and the operators take turns."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.measure import Invalid, Sizes
from benchmarks.operators import Operator, deployed, resting_memory_mb, running, scripted_fleet, stable
from benchmarks.peers import APACHE, apache_release, apache_version
from benchmarks.stand_in import StandIn
from benchmarks.table import Line
from tests.apache.addresses import rest_host
from tests.apache.process import ApacheOperator

# In MiB, largest first. A smaller heap counts as slower once it takes this much longer than the first.
HEAPS = (512, 384, 256, 192)
SLOWER = 1.1
_PATIENCE = 900.0


@dataclass(frozen=True)
class Deployment:
    seconds: float
    memory_mb: float
    restart: float


def deploy(sizes: Sizes) -> tuple[list[Line], str]:
    ours, theirs, heap, tried = [], [], HEAPS[0], {}
    failure = ""
    for _ in range(sizes.repeats):
        ours.append(_by_us(sizes))
        try:
            if tried:
                theirs.append(_by_apache(sizes, heap, _PATIENCE))
            elif apache_release() and not failure:
                heap, tried = smallest_heap(partial(_by_apache, sizes))
                theirs.append(tried[heap])
        except (Invalid, RuntimeError) as error:
            print(f"deploy: {APACHE} failed: {error}", file=sys.stderr)
            failure = ", and without the runs in which it failed"

    def line(work: str, unit: str, field: str, limit: float, peer: str = APACHE) -> Line:
        we, they = ([getattr(run, field) for run in runs] for runs in (ours, theirs if peer else []))
        return Line(work, unit, we, limit, peer, they or None)

    size = f"{sizes.resources:,}"
    search = ", ".join(
        f"{each}m: {f'{run.seconds:.0f} s' if run else 'slower'}" for each, run in tried.items()
    )
    method = f"median of {sizes.repeats}; {apache_version(f'{heap}m')}"
    return [
        line(f"Start to all {size} resources deployed", "s", "seconds", 0.33),
        line(f"Restart to ready, {size} resources", "s", "restart", 0.5),
        line(f"Resident memory with {size} running jobs", "MB", "memory_mb", 0.15),
        line(f"Resident memory with {size} running jobs", "MB", "memory_mb", 130, peer=""),
    ], method + f" (heaps tried: {search})" * bool(tried) + failure


def smallest_heap(run: Callable[[int, float], Deployment]) -> tuple[int, dict[int, Deployment | None]]:
    """By bisection. A run that is slower is cut short, and has no figure."""
    first = run(HEAPS[0], _PATIENCE)
    tried, good, bad = {HEAPS[0]: first}, 0, len(HEAPS)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            tried[HEAPS[middle]], good = run(HEAPS[middle], first.seconds * SLOWER), middle
        except (Invalid, RuntimeError):
            tried[HEAPS[middle]], bad = None, middle
    return HEAPS[good], tried


def _by_us(sizes: Sizes) -> Deployment:
    with scripted_fleet(sizes) as fleets:
        return _deployment(fleets.ours, fleets.daemon, _PATIENCE)


def _by_apache(sizes: Sizes, heap: int, patience: float) -> Deployment:
    with scripted_fleet(sizes) as fleets:
        flink = fleets.ours
        hosts = [rest_host(name, flink.ns) for name in flink.names]
        start = partial(
            ApacheOperator,
            apache_release(),
            fleets.cluster,
            flink.ns,
            heap=f"{heap}m",
            hosts=hosts,
            address=flink.address,
        )
        return _deployment(flink, start, patience)


def _deployment(flink: StandIn, start: Callable[[], Operator], patience: float) -> Deployment:
    began = time.perf_counter()
    with running(start) as operator:
        seconds = flink.watch.until(flink.names, deployed, patience) - began
        flink.watch.until(flink.names, stable, patience)
        memory = resting_memory_mb(operator)
    began = time.perf_counter()
    with running(start) as operator:
        operator.wait_ready(600)
        return Deployment(seconds, memory, time.perf_counter() - began)

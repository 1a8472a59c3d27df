"""The series of each job, in Prometheus' text format, and those of the source."""

import time
from collections.abc import Callable, Iterator, Mapping

from prometheus_client.utils import floatToGoString

from desired.api.kinds import Json, Key
from desired.api.origin import origin_of
from desired.api.status import ErrorReason
from diffing.text import printable
from reconciler import metrics
from reconciler.state.health import JobHealth
from reconciler.state.source_health import SourceHealth

_LONGEST_LABEL = 128

_VALUES: dict[metrics.JobGauge, Callable[[JobHealth], float | None]] = {
    metrics.JOB_SHOULD_RUN: lambda job: job.should_run,
    metrics.JOB_RUNNING: lambda job: job.running,
    metrics.JOB_OBSERVED: lambda job: job.observed,
    metrics.JOB_ROLLED_BACK: lambda job: job.rolled_back,
    metrics.JOB_CHANGE_WAITING: lambda job: job.waiting,
    metrics.JOB_CHANGE_HELD: lambda job: job.held is not None,
    metrics.JOB_RESTARTS: lambda job: job.activity.restarts,
    metrics.JOB_LAST_CHECKPOINT: lambda job: job.activity.last_checkpoint,
    metrics.JOB_LAST_SAVEPOINT: lambda job: job.last_savepoint,
    metrics.JOB_CHECKPOINT_OVERDUE: lambda job: job.running and job.activity.checkpoint_overdue,
    metrics.PREFLIGHT_FAILED: lambda job: (
        1 if job.error and job.error.reason == ErrorReason.PREFLIGHT_FAILED else None
    ),
}


def _status(job: JobHealth) -> tuple[str | None, ...]:
    return job.condition, (job.error.reason or "Error") if job.error else None


def _origin(job: JobHealth) -> tuple[str | None, ...]:
    origin = origin_of(job.resource)
    return origin.revision, origin.manager


# These are always 1, and say what they have to say in their labels.
_LABELS = {metrics.JOB_STATUS: _status, metrics.JOB_INFO: _origin}


def job_series(resources: list[Json], jobs: Mapping[Key, JobHealth]) -> Iterator[bytes]:
    """One metric at a time, to spare memory. What was set for a resource that has gone is dropped here."""
    # Kubernetes allows nothing in these names that a label's value would have to escape.
    names = {
        key: 'kind="{}",namespace="{}",name="{}"'.format(*key) for key in (*map(Key.of, resources), *jobs)
    }
    for gauge in metrics.JOB_GAUGES:
        if read := _LABELS.get(gauge):
            series = [(names[key] + _labels(gauge, read(job)), 1.0) for key, job in jobs.items()]
        elif value_of := _VALUES.get(gauge):
            series = [
                (names[key], value) for key, job in jobs.items() if (value := value_of(job)) is not None
            ]
        else:
            gauge.values = {key: value for key, value in gauge.values.items() if key in names}
            series = [(names[key], value) for key, value in gauge.values.items()]
            gauge.parts = {key: parts for key, parts in gauge.parts.items() if key in names}
            for key, parts in gauge.parts.items():
                series += [(names[key] + _labels(gauge, labels), value) for labels, value in parts.items()]
        lines = [f"# HELP {gauge.name} {gauge.meaning}\n", f"# TYPE {gauge.name} {gauge.type}\n"]
        lines += [
            f"{gauge.name}{{{labels}}} {floatToGoString(value)}\n"  # type: ignore[no-untyped-call]
            for labels, value in series
        ]
        yield "".join(lines).encode()


def _labels(gauge: metrics.JobGauge, values: tuple[str | None, ...]) -> str:
    texts = (printable((value or "")[:_LONGEST_LABEL]) for value in values)
    quoted = (text.replace("\\", "\\\\").replace('"', '\\"') for text in texts)
    return "".join(f',{name}="{text}"' for name, text in zip(gauge.labels, quoted, strict=True))


def set_source_series(source: SourceHealth) -> None:
    name = source.key.name
    metrics.SOURCE_LAST_READ.labels(name).set(source.read_at)
    metrics.SOURCE_LAST_FETCH.labels(name).set(source.fetched_at)
    metrics.SOURCE_STALE.labels(name).set(source.staleness(time.time()) is not None)

"""Turns symptoms, which come and go with each look, into incidents, which begin and end once."""

import math
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from desired.api.kinds import Key
from desired.api.origin import origin_of
from desired.api.record import Origin, Stored
from desired.api.status import ErrorReason
from diffing.redact import scrub
from diffing.text import printable, shorten
from reconciler.notify.symptoms import HALTED, Symptom, Topic, symptoms_of, symptoms_of_source
from reconciler.state.health import JobHealth
from reconciler.state.source_health import SourceHealth

_LONGEST_CAUSE = 1000
# A receiver that has been away for longer does not hear of what is over.
_KEPT_AFTER_END = 86400.0


class Incident(Stored):
    """This is a stored format. Times are seconds since the epoch."""

    id: str
    kind: str
    namespace: str
    name: str
    topic: str
    reason: str
    title: str
    cause: str
    next_step: str
    revision: str | None = None
    manager: str | None = None
    started_at: float
    ended_at: float | None = None
    outcome: str | None = None
    # Each receiver that it is routed to has had none, one or both of its two messages.
    sent: dict[str, int] = {}  # noqa: RUF012

    @property
    def key(self) -> Key:
        return Key(self.kind, self.namespace, self.name)

    @property
    def severity(self) -> str:
        return "critical" if self.topic == Topic.OUTAGE else "warning"

    def is_unsent_to(self, receiver: str) -> bool:
        return self.sent.get(receiver, 2) < (2 if self.ended_at else 1)


@dataclass
class IncidentSubject:
    """A job, a source or a namespace's roll-out."""

    symptoms: list[Symptom]
    job: JobHealth | None = None
    revision: str | None = None
    cluster: JobHealth | None = None  # A session job's exceptions may quote its cluster's secrets.

    @property
    def labels(self) -> Mapping[str, str]:
        return self.job.resource.labels if self.job else {}


def subjects_of(
    jobs: Mapping[Key, JobHealth], source: SourceHealth | None, delay: float, now: float
) -> dict[Key, IncidentSubject]:
    subjects = {key: IncidentSubject(list(symptoms_of(job, delay, now)), job) for key, job in jobs.items()}
    for key, job in jobs.items():
        if parent := job.resource.parent:
            subjects[key].cluster = jobs.get(parent)
        # Every job that waits has this error, and one message is enough.
        if job.error and job.error.reason == ErrorReason.ROLLOUT_HALTED:
            halted = IncidentSubject([Symptom(HALTED, job.error.message, delay)])
            subjects.setdefault(Key("Rollout", key.namespace, "upgrades"), halted)
    if source:
        revision = source.synced.revision if source.synced else None
        subjects[source.key] = IncidentSubject(
            list(symptoms_of_source(source, delay, now)), revision=revision
        )
        for key in source.synced.held.keys() & subjects.keys() if source.synced else ():
            subjects[key].revision = revision
    return subjects


@dataclass
class IncidentTracker:
    """`route` names the receivers of an incident, given its subject's labels."""

    incidents: list[Incident]
    recovery_time: float
    route: Callable[[Incident, Mapping[str, str]], Iterable[str]]
    _first_seen: dict[tuple[Key, Topic, float], float] = field(default_factory=dict)
    # A new process has not seen an incident be quiet, so it waits the whole recovery time.
    _last_seen: dict[str, float] = field(default_factory=dict)

    def update(
        self, subjects: Mapping[Key, IncidentSubject], is_unknown: Callable[[Incident], bool], now: float
    ) -> None:
        unended = {(each.key, each.topic): each for each in self.incidents if not each.ended_at}
        before, self._first_seen = self._first_seen, {}
        for key, subject in subjects.items():
            for symptom in subject.symptoms:
                topic, seen_at = symptom.reason.topic, symptom.seen_at or now
                seen = (key, topic, symptom.patience)
                since = self._first_seen[seen] = before.get(seen, now)
                due = now - since >= symptom.patience and now - seen_at < self.recovery_time
                # A job in a crash loop seldom gets as far as a checkpoint.
                explained = topic is Topic.CHECKPOINTS and (key, Topic.OUTAGE) in unended
                if due and not explained and (key, topic) not in unended:
                    self.incidents.append(unended.setdefault((key, topic), _open(key, subject, symptom, now)))
                if incident := unended.get((key, topic)):
                    self._last_seen[incident.id] = max(self._last_seen.get(incident.id, now), seen_at)
        for incident in unended.values():
            self._follow(incident, subjects.get(incident.key), is_unknown(incident), now)
        self.incidents[:] = [each for each in self.incidents if not _is_done(each, now)]

    def _follow(self, incident: Incident, subject: IncidentSubject | None, unknown: bool, now: float) -> None:
        if subject:
            incident.sent = dict.fromkeys(self.route(incident, subject.labels), 0) | incident.sent
        if unknown or incident.id not in self._last_seen:
            self._last_seen[incident.id] = now
        elif now - self._last_seen[incident.id] >= self.recovery_time:
            del self._last_seen[incident.id]
            incident.ended_at, incident.outcome = now, _outcome(incident, subject)


def _open(key: Key, subject: IncidentSubject, symptom: Symptom, now: float) -> Incident:
    reason, job = symptom.reason, subject.job
    # A change that the sync loop holds has not reached the resource.
    of_source = job is None or (reason.topic is Topic.HOLD and subject.revision)
    origin = origin_of(job.resource) if job and not of_source else Origin(revision=subject.revision)
    resources = [each.resource for each in (job, subject.cluster) if each]
    quoted = [raw for each in resources for raw in (each.raw, {"spec": each.running_spec})]
    return Incident(
        id=secrets.token_hex(8),
        **key._asdict(),
        topic=reason.topic.value,
        reason=reason.name,
        title=f"{key} {reason.phrase}",
        cause=shorten(printable(scrub(symptom.cause, *quoted)), _LONGEST_CAUSE),
        next_step=reason.next_step,
        revision=origin.revision and shorten(printable(origin.revision), 64),
        manager=origin.manager and shorten(printable(origin.manager), 128),
        started_at=math.floor(now),
    )


def _outcome(incident: Incident, subject: IncidentSubject | None) -> str:
    if subject is None and incident.topic != Topic.ROLLOUT:
        return "It was deleted, or is no longer watched."
    if subject is None or subject.job is None:
        return "That is over."
    state = "It is running" if subject.job.running else "It is suspended, or has finished"
    return f"{state}. Its spec is from {shorten(printable(origin_of(subject.job.resource).who), 128)}."


def _is_done(incident: Incident, now: float) -> bool:
    if incident.ended_at is None:
        return False
    return now - incident.ended_at > _KEPT_AFTER_END or not any(map(incident.is_unsent_to, incident.sent))

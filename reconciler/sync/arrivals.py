"""The plan for a manifest that has no resource yet: a new job, one that returns, or one under a new name."""

from dataclasses import dataclass, field

from desired import marks
from desired.kinds import Json, Key
from desired.source import Manifest
from diffing.assess import assess
from diffing.consent import accepted, token
from diffing.patch import three_way
from diffing.plan import Action, Entry
from diffing.verdict import Risk
from owners.jobs import former_name, invocations_of, is_stateful, job_of, parse_name, program_of
from owners.prune import exemption, is_paused, is_terminating
from owners.restore import Record, overrides, resumed
from owners.retire import Stopped
from reconciler.sync.compare import declaration
from reconciler.sync.departures import stop_step, will_delete
from reconciler.sync.updates import is_valid
from reconciler.sync.work import Put, Work
from reconciler.sync.world import World

_PATH_TO_COME = "(the savepoint of its predecessor)"


@dataclass
class Arrivals:
    """Plans the new resources of one pass, and notes which orphans they lay claim to."""

    work: Work
    world: World
    # Orphans whose state goes to a new name, and those that may turn out to have been renamed.
    heirs: dict[Key, Key] = field(default_factory=dict)
    lookalikes: dict[Key, Key] = field(default_factory=dict)

    def __post_init__(self) -> None:
        source_id = self.world.options.source_id
        usable = set(self.world.records) - set(self.work.spent)
        self._records = {r.key: r for r in sorted(usable, key=lambda r: r.key) if r.source_id == source_id}
        gone = {key: record for key, record in self._records.items() if self._is_free(key)}
        self._jobs = {key: orphan for key, orphan in self.world.orphans.items() if is_stateful(orphan)}
        self._reversals = {
            parse_name(record.renamed_from, key.namespace): key for key, record in gone.items()
        }
        self._reversals |= {former_name(job): key for key, job in self._jobs.items()}
        self._traits = {key: _traits(job) for key, job in self._jobs.items()}
        self._traits |= {key: record.invocations for key, record in gone.items()}

    def plan(self, manifest: Manifest) -> None:
        body = declaration(manifest, self.world.options.source_id)
        if not job_of(body):
            self._create(manifest, body)
        elif is_stateful(body) and (cause := self.world.unread_records.get(manifest.key.namespace)):
            self._create_blind(
                manifest, body, f"it may have state to resume from, which is not known: {cause}"
            )
        elif self._returns(manifest):
            self._resume(manifest, body, self._records[manifest.key])
        elif former := self._predecessor(manifest):
            self._inherit(manifest, body, former)
        else:
            self._create(manifest, body, *self._doubts(manifest, body))

    def _create_blind(self, manifest: Manifest, body: Json, doubt: str) -> None:
        """Only in a forecast, whose reader may have fewer rights than whoever applies it."""
        if self.world.options.forecast:
            self._create(manifest, body, *self._doubts(manifest, body), note=doubt)
        else:
            self.work.refuse(manifest, doubt)

    def _is_free(self, key: Key) -> bool:
        return key not in self.world.resources and key not in self.world.declared

    def _returns(self, manifest: Manifest) -> bool:
        """Its own record counts unless the file newly names a predecessor that has state."""
        record = self._records.get(manifest.key)
        says = marks.annotations(manifest.body).get(marks.RENAMED_FROM, "")
        return record is not None and (says in ("", record.renamed_from) or not self._predecessor(manifest))

    def _predecessor(self, manifest: Manifest) -> Key | None:
        """The orphan or the record whose state this job takes over."""
        key, name = manifest.key, former_name(manifest.body)
        found = [
            k for k in (*self._jobs, *filter(self._is_free, self._records)) if k[1:] == name and k != key
        ]
        return min(found, key=lambda candidate: candidate.kind != key.kind, default=self._reversal(manifest))

    def _reversal(self, manifest: Manifest) -> Key | None:
        """When a rename is reverted, the job that is going says that it came from this name."""
        heir = self._reversals.get((manifest.key.namespace, manifest.key.name))
        return heir if heir and self._traits[heir] & _traits(manifest.body) else None

    def _inherit(self, manifest: Manifest, body: Json, former: Key) -> None:
        live = self._jobs.get(former)
        if self.heirs.setdefault(former, manifest.key) != manifest.key:
            self.work.refuse(
                manifest, f"the state of {former} goes to {self.heirs[former]}; only one can have it"
            )
        elif live is None:
            self._resume(manifest, body, self._records[former])
        elif is_paused(live):
            self.work.refuse(manifest, f"{former} is paused, so it cannot be stopped to pass its state on")
        else:
            self._succeed(manifest, body, live)
        if manifest.key not in self.work.entries or self.work.entries[manifest.key].held:
            # The old job runs on until the new one can start.
            self.lookalikes[former] = manifest.key

    def _succeed(self, manifest: Manifest, body: Json, former: Json) -> None:
        """The predecessor still exists. If it is to be deleted, its record will bring the path."""
        stays = not (will_delete(self.world, former) or is_terminating(former))
        step = stop_step(self.world, former) if stays else None
        path = step.path if isinstance(step, Stopped) else _PATH_TO_COME
        note = f"takes over the state of {Key.of(former)}, which is stopped first"
        self._create(manifest, resumed(body, path) if path else body, *_dropped_mode(body), note=note)
        if not isinstance(step, Stopped) and manifest.key in self.work.puts:
            del self.work.puts[manifest.key]
            self.work.waiting[manifest.key] = f"waits for the state of {Key.of(former)}"

    def _resume(self, manifest: Manifest, body: Json, record: Record) -> None:
        origin = "it" if record.key == manifest.key else str(record.key)
        saved = f"{record.path}, saved when {origin} was pruned"
        if overrides(body, record) or job_of(body).get("upgradeMode") == "stateless":
            self._create(
                manifest, body, note=f"as its file asks, it does not resume from {saved}", record=record
            )
        else:
            risks = _dropped_mode(body)
            self._create(
                manifest, resumed(body, record.path), *risks, note=f"resumes from {saved}", record=record
            )

    def _doubts(self, manifest: Manifest, body: Json) -> list[Risk]:
        """Reasons to think that a job which would start empty has state somewhere."""
        key = manifest.key
        if not is_stateful(body) or job_of(body).get("initialSavepointPath"):
            return []
        former, name = self._lookalike(key, body), former_name(body)
        consent = token("rename", former or name, key)
        if accepted(consent, marks.annotations(body)) or consent in self.world.options.accept:
            return []
        empty = f"To start it with empty state, annotate it with {marks.ACCEPT}: {consent}"
        if former:
            self.lookalikes[former] = key
            old = former.name if former.namespace == key.namespace else f"{former.namespace}/{former.name}"
            carry = f"To carry that job's state over, annotate it with {marks.RENAMED_FROM}: {old}"
            return [
                Risk(
                    "rename", f"it looks like {former}, whose file has gone. {carry}. {empty}", True, consent
                )
            ]
        if name and not (self.world.offline and name not in {k[1:] for k in self.world.resources}):
            missing = (
                f"{'/'.join(name)} is not a stateful job of this source whose file has gone, nor a pruned one"
            )
            return [
                Risk("rename", f"{marks.RENAMED_FROM} carries no state: {missing}. {empty}", True, consent)
            ]
        return [
            Risk(
                "state-loss",
                f"source {r.source_id} saved its state at {r.path}; use that --source-id to resume",
            )
            for r in self.world.records
            if r.key == key
        ]

    def _lookalike(self, key: Key, body: Json) -> Key | None:
        if not self._traits:
            return None
        traits = _traits(body)
        alike = [
            (len(traits & theirs), other)
            for other, theirs in self._traits.items()
            if (other.namespace == key.namespace or other.name == key.name) and traits & theirs
        ]
        return max(alike)[1] if alike else None

    def _create(
        self,
        manifest: Manifest,
        body: Json,
        *risks: Risk,
        note: str | None = None,
        record: Record | None = None,
    ) -> None:
        world = self.world
        if not is_valid(self.work, world, manifest, body, None):
            return
        patch = three_way(None, body, world.defaults(body))
        judged = assess(None, world.side(body), None, world.policy()).with_risks(*risks)
        entry = Entry(manifest.key, manifest.file, Action.CREATE, judged, patch, (note,) if note else ())
        self.work.put(Put(entry, record=record))


def _traits(job: Json) -> frozenset[str]:
    """The same program is enough to raise a doubt, except about a job that was left behind on purpose."""
    return invocations_of(job) | (set() if exemption(job) else {program_of(job)})


def _dropped_mode(body: Json) -> list[Risk]:
    if job_of(body).get("upgradeMode"):
        return []
    message = (
        "the job has saved state, but its file has no job.upgradeMode, which means stateless. "
        "Put the line back, or write upgradeMode: stateless to start empty"
    )
    return [Risk("state-loss", message, held=True)]

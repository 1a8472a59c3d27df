"""The plan for a manifest that has no resource yet: a new job, one that returns, or one under a new name."""

from desired import marks
from desired.kinds import Json, Key
from desired.source import Manifest
from diffing.assess import assess
from diffing.consent import accepted, token
from diffing.patch import three_way
from diffing.plan import Action, Entry
from diffing.verdict import Risk
from owners.jobs import former_name, is_stateful, job_of
from owners.prune import is_paused, is_terminating
from owners.restore import UNKNOWN_PATH, Record, overrides, resumed
from owners.retire import Stopped
from reconciler.sync.compare import declaration
from reconciler.sync.departed import Departed
from reconciler.sync.departures import stop_step, will_delete
from reconciler.sync.updates import is_valid
from reconciler.sync.work import Put, Work
from reconciler.sync.world import World

_PATH_TO_COME = "a path yet to be known"


class Arrivals:
    """Plans the new resources of one pass, and notes which orphans they lay claim to."""

    def __init__(self, work: Work, world: World) -> None:
        self.work, self.world = work, world
        # Orphans whose state goes to a new name, and those that may turn out to have been renamed.
        self.heirs: dict[Key, Key] = {}
        self.lookalikes: dict[Key, Key] = {}
        self._departed = Departed(world, work.spent)
        self._foreign_records = {r.key: r for r in world.records if r.source_id != world.options.source_id}

    def plan(self, manifest: Manifest) -> None:
        body = declaration(manifest, self.world.options.source_id)
        if not job_of(body):
            self._create(manifest, body)
        elif is_stateful(body) and (cause := self.world.unread_records.get(manifest.key.namespace)):
            self._create_blind(
                manifest, body, f"it may have state to resume from, which is not known: {cause}"
            )
        elif record := self._departed.own_record(body):
            self._resume(manifest, body, record)
        elif former := self._departed.predecessor(body):
            self._inherit(manifest, body, former)
        else:
            self._create(manifest, body, *self._doubts(manifest.key, body))

    def _create_blind(self, manifest: Manifest, body: Json, doubt: str) -> None:
        """Only in a forecast, whose reader may have fewer rights than whoever applies it."""
        if self.world.options.forecast:
            self._create(manifest, body, *self._doubts(manifest.key, body), note=doubt)
        else:
            self.work.refuse(manifest, doubt)

    def _inherit(self, manifest: Manifest, body: Json, former: Key) -> None:
        live, heir = self._departed.jobs.get(former), self.heirs.setdefault(former, manifest.key)
        if heir != manifest.key:
            self.work.refuse(manifest, f"the state of {former} goes to {heir}; only one can have it")
            return
        if live is None:
            self._resume(manifest, body, self._departed.records[former])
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
            self.work.waiting[manifest.key] = f"it needs the state of {Key.of(former)}"

    def _resume(self, manifest: Manifest, body: Json, record: Record) -> None:
        if record.deleted_uid:
            self._create(manifest, body, *self._unsaved(body, record), record=record)
            return
        saved = f"{record.path}, saved when {'it' if record.key == manifest.key else record.key} was pruned"
        if _declines(body, record):
            note = f"as its file asks, it does not resume from {saved}"
        else:
            body, note = resumed(body, record.path), f"resumes from {saved}"
        self._create(manifest, body, *_dropped_mode(body), note=note, record=record)

    def _unsaved(self, body: Json, record: Record) -> list[Risk]:
        """The job was deleted with no savepoint, so only a person can say what it goes on from."""
        if _declines(body, record):
            return []
        where = "" if record.path == UNKNOWN_PATH else f" (see {record.path})"
        doubt = (
            f"{record.key} had state, and was deleted by someone else. "
            f"To go on from it, set job.initialSavepointPath to its newest checkpoint or savepoint{where}"
        )
        return self._unless_accepted(body, "state-loss", record.deleted_uid, doubt)

    def _doubts(self, key: Key, body: Json) -> list[Risk]:
        """Reasons to think that a job which would start empty has state somewhere."""
        record = self._foreign_records.get(key)
        if record and record.deleted_uid:
            return self._unsaved(body, record)
        if not is_stateful(body) or job_of(body).get("initialSavepointPath"):
            return []
        options, name = self.world.options, former_name(body)
        if record:
            saved = f"source {record.source_id} pruned it, and resumes it from {record.path}"
            if options.forecast and not options.source_id:
                return [Risk("state-loss", f"{saved}; applied by any other, it would start empty")]
            return self._unless_accepted(body, "state-loss", record.path, f"{saved}: pass that --source-id")
        if alike := self._departed.lookalikes(body):
            old = alike[0].name if alike[0].namespace == key.namespace else "/".join(alike[0][1:])
            carry = f"To carry that job's state over, annotate it with {marks.RENAMED_FROM}: {old}"
            doubt = f"it looks like {alike[0]}, whose file has gone. {carry}"
            risks = self._unless_accepted(body, "rename", alike[0], doubt)
            self.lookalikes |= dict.fromkeys(alike if risks else (), key)
            return risks
        # Offline, a job that the old tree lacks may well have a restore record.
        if name and (not self.world.offline or any(live[1:] == name for live in self.world.resources)):
            missing = f"this source has no stateful job {'/'.join(name)} whose file has gone"
            return self._unless_accepted(
                body, "rename", name, f"{marks.RENAMED_FROM} carries no state: {missing}"
            )
        return []

    def _unless_accepted(self, body: Json, code: str, about: object, doubt: str) -> list[Risk]:
        consent = token(code, Key.of(body), about)
        if accepted(consent, marks.annotations(body)) or consent in self.world.options.accept:
            return []
        start = (
            "from the path in its file" if job_of(body).get("initialSavepointPath") else "with empty state"
        )
        anyway = f"To start it {start}, annotate it with {marks.ACCEPT}: {consent}"
        return [Risk(code, f"{doubt}. {anyway}", held=True, token=consent)]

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


def _declines(body: Json, record: Record) -> bool:
    """Whether the file asks for another start than the recorded state."""
    return overrides(body, record) or job_of(body).get("upgradeMode") == "stateless"


def _dropped_mode(body: Json) -> list[Risk]:
    if job_of(body).get("upgradeMode"):
        return []
    message = (
        "the job has saved state, but its file has no job.upgradeMode, which means stateless. "
        "Put the line back, or write upgradeMode: stateless to start empty"
    )
    return [Risk("state-loss", message, held=True)]

"""Restore records: where a pruned job's state lies, kept in a ConfigMap that outlives the resource.

A job that is created from a record carries the path in `initialSavepointPath`. An annotation keeps it there
against what the file says, or the next pass could put an older path back before the job had started.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from desired import marks
from desired.kinds import Json, Key
from owners.jobs import in_job_spec, invocations_of, job_of, merged
from owners.source import LABEL

# The label on the records of every source, and the annotation on a job that was created from one.
SELECTOR = "flink-reconciler/restore-record"
RESTORED = "flink-reconciler/restored"
UNKNOWN_PATH = "unknown"

_VERSION = "1"


class UnreadableRecord(ValueError):
    """A record was damaged, or written by a later release."""


@dataclass(frozen=True)
class Record:
    source_id: str
    key: Key
    path: str
    # What the file said then. If it says otherwise on its return, that is a choice.
    declared_path: str = ""
    renamed_from: str = ""
    # For telling the job under another name.
    invocations: frozenset[str] = frozenset()
    # Set if the job was deleted and not pruned. Its state was not saved, and `path` only says where to look.
    deleted_uid: str = ""

    @classmethod
    def of(cls, resource: Json, source_id: str, path: str, *, deleted: bool = False) -> "Record":
        pin = _pin_of(resource)
        declared = pin["declared"] if pin else _initial_path(resource)
        renamed_from = marks.annotations(resource).get(marks.RENAMED_FROM, "")
        uid = resource["metadata"]["uid"] if deleted else ""
        return cls(source_id, Key.of(resource), path, declared, renamed_from, invocations_of(resource), uid)

    @classmethod
    def read(cls, config_map: Json) -> "Record":
        data, metadata = config_map.get("data") or {}, config_map["metadata"]
        if data.get("version") != _VERSION or not all(data.get(name) for name in ("kind", "name", "path")):
            raise UnreadableRecord(
                f"the restore record in ConfigMap {metadata['namespace']}/{metadata['name']} cannot be read: "
                "use the release that wrote it, or delete it to start without that state"
            )
        return cls(
            data.get("source", ""),
            Key(data["kind"], metadata["namespace"], data["name"]),
            data["path"],
            data.get("declaredPath", ""),
            data.get("renamedFrom", ""),
            frozenset(data.get("invocations", "").split()),
            data.get("deletedUid", ""),
        )

    @property
    def name(self) -> str:
        return record_name(self.source_id, self.key)

    def config_map(self) -> Json:
        labels = {SELECTOR: "true", LABEL: self.source_id}
        return {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.name, "namespace": self.key.namespace, "labels": labels},
            "data": {
                "version": _VERSION,
                "source": self.source_id,
                "kind": self.key.kind,
                "name": self.key.name,
                "path": self.path,
                "declaredPath": self.declared_path,
                "renamedFrom": self.renamed_from,
                "invocations": " ".join(sorted(self.invocations)),
                "deletedUid": self.deleted_uid,
            },
        }


def record_name(source_id: str, key: Key) -> str:
    digest = hashlib.sha256(f"{source_id}/{key.kind}/{key.name}".encode()).hexdigest()
    return f"flink-restore-{key.name[:45].rstrip('.-')}-{digest[:10]}"


def savepoint_paths(config_maps: Iterable[Json]) -> set[str]:
    """The paths that these records hold, none of which may be disposed of. Any version counts."""
    return {path for each in config_maps if (path := (each.get("data") or {}).get("path"))}


def overrides(body: Json, record: Record) -> bool:
    """Whether the file names a savepoint of its own that it did not name when the job was pruned."""
    return _initial_path(body) not in ("", record.declared_path)


def resumed(body: Json, path: str) -> Json:
    """The manifest, made to start from `path`."""
    pin = {"version": 1, "path": path, **_file_says(body)}
    note = {"metadata": {"annotations": {RESTORED: json.dumps(pin, separators=(",", ":"))}}}
    return merged(body, {**note, **in_job_spec(body["kind"], {"job": {"initialSavepointPath": path}})})


def still_resumed(body: Json, live: Json) -> Json:
    """The manifest with the path that `live` was created from, until the file asks for another."""
    pin = _pin_of(live)
    if pin and job_of(body) and all(pin.get(name) == value for name, value in _file_says(body).items()):
        return resumed(body, pin["path"])
    return body


def resumed_from(resource: Json) -> str | None:
    return (_pin_of(resource) or {}).get("path")


def _file_says(body: Json) -> Json:
    return {"declared": _initial_path(body), "nonce": job_of(body).get("savepointRedeployNonce")}


def _initial_path(resource: Json) -> str:
    return job_of(resource).get("initialSavepointPath") or ""


def _pin_of(resource: Json) -> Json | None:
    text = marks.annotations(resource).get(RESTORED)
    try:
        pin = json.loads(text) if text else None
    except ValueError:
        return None
    return (
        pin
        if isinstance(pin, dict) and pin.get("version") == 1 and {"path", "declared"} <= pin.keys()
        else None
    )

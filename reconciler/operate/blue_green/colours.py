"""The two child FlinkDeployments."""

from dataclasses import dataclass

from desired import marks
from desired.kinds import API_VERSION, DEPLOYMENT, Json, Key
from desired.settings import flatten
from desired.status import TERMINAL_STATES, error_message
from owners.references import owner_reference
from reconciler.operate.step import Action, Delete, Patch

COLOURS = ("BLUE", "GREEN")

_COLOUR_LABEL = "flink/blue-green-deployment-type"
_SAVEPOINT_ON_DELETION = "kubernetes.operator.job.savepoint-on-deletion"


def other(colour: str) -> str:
    return "GREEN" if colour == "BLUE" else "BLUE"


def child_key(parent: Json, colour: str) -> Key:
    metadata = parent["metadata"]
    return Key(DEPLOYMENT, metadata["namespace"], f"{metadata['name']}-{colour.lower()}")


@dataclass(frozen=True)
class Child:
    obj: Json

    @property
    def status(self) -> Json:
        return self.obj.get("status") or {}

    @property
    def job(self) -> Json:
        return self.status.get("jobStatus") or {}

    @property
    def ending(self) -> bool:
        return "deletionTimestamp" in self.obj["metadata"]

    @property
    def ready(self) -> bool:
        return self._is("Ready")

    @property
    def stalled(self) -> bool:
        return self._is("Stalled")

    @property
    def down(self) -> bool:
        """No savepoint can be had from it, and waiting will not change that."""
        state = self.job.get("state")
        return state in TERMINAL_STATES or (self.stalled and state != "RUNNING")

    @property
    def error(self) -> str | None:
        return error_message(self.obj)

    def _is(self, condition: str) -> bool:
        current = self.status.get("observedGeneration") == self.obj["metadata"]["generation"]
        conditions = self.status.get("conditions") or ()
        return current and any(c["type"] == condition and c["status"] == "True" for c in conditions)


def new_child(parent: Json, spec: Json, colour: str, savepoint: str | None, labels: dict[str, str]) -> Json:
    """`labels` are those of the parent that put it in this daemon's shard."""
    _, namespace, name = child_key(parent, colour)
    declared = spec["template"].get("metadata") or {}
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": (declared.get("labels") or {}) | labels | {_COLOUR_LABEL: colour},
        "annotations": declared.get("annotations") or {},
        "ownerReferences": [owner_reference(parent)],
    }
    child_spec = _with_job(spec["template"]["spec"], initialSavepointPath=savepoint)
    return {"apiVersion": API_VERSION, "kind": DEPLOYMENT, "metadata": metadata, "spec": child_spec}


def edit_in_place(child: Child, spec: Json, redeploy_nonce: int | None) -> Patch | None:
    """Give the child this template. It keeps its own restore path and nonce, unless it is to redeploy."""
    template, job = spec["template"], child.obj["spec"].get("job") or {}
    if redeploy_nonce is None:
        kept = {name: job.get(name) for name in ("initialSavepointPath", "savepointRedeployNonce")}
    else:
        kept = {"savepointRedeployNonce": redeploy_nonce}
    declared = template.get("metadata") or {}
    wanted = {
        "/spec": (_with_job(template["spec"], **kept), child.obj["spec"]),
        "/metadata/labels": _over(marks.labels(child.obj), declared.get("labels")),
        "/metadata/annotations": _over(marks.annotations(child.obj), declared.get("annotations")),
    }
    edits = [{"op": "add", "path": path, "value": new} for path, (new, old) in wanted.items() if new != old]
    guard = {"op": "test", "path": "/metadata/uid", "value": child.obj["metadata"]["uid"]}
    return Patch(Key.of(child.obj), [guard, *edits]) if edits else None


def remove(child: Child) -> list[Action]:
    """A colour that does not run could never take the savepoint that its deletion would wait for."""
    config = flatten(child.obj["spec"].get("flinkConfiguration"))
    actions: list[Action] = []
    if config.get(_SAVEPOINT_ON_DELETION, "").lower() != "false" and child.job.get("state") != "RUNNING":
        value = config | {_SAVEPOINT_ON_DELETION: "false"}
        guard = {"op": "test", "path": "/metadata/uid", "value": child.obj["metadata"]["uid"]}
        edit = {"op": "add", "path": "/spec/flinkConfiguration", "value": value}
        actions.append(Patch(Key.of(child.obj), [guard, edit]))
    return actions if child.ending else [*actions, Delete.of(child.obj)]


def _over(present: dict[str, str], declared: dict[str, str] | None) -> tuple[Json, Json]:
    return present | (declared or {}), present


def _with_job(spec: Json, **fields: object) -> Json:
    if spec.get("job") is None:
        return spec
    return spec | {
        "job": {name: value for name, value in (spec["job"] | fields).items() if value is not None}
    }

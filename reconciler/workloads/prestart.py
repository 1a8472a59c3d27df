"""The pods of a launch, made before the stop: they are scheduled and initialised, and wait at a gate.

The gate is their last init container. Until it opens they have none of the job's selector labels.
"""

import copy
import math
from collections.abc import Iterator

from desired.api.kinds import Json
from desired.api.metadata import LAUNCH_ANNOTATION, labels_of
from desired.config.effective import task_managers
from desired.config.values import parse_cpu
from diffing.inputs import ResolvedSpec
from owners.references import owner_reference, owners_of
from reconciler.workloads.cluster import NATIVE, Launch
from reconciler.workloads.config import LAUNCH_FILE
from reconciler.workloads.native import TEMPLATE_FILE, TEMPLATE_VOLUME
from reconciler.workloads.pods import CONFIG_VOLUME, POD_IP, POD_IP_VARIABLE
from reconciler.workloads.preflight import launched_pods, main_of, script, shared_volumes, written_volumes

APP_SUFFIX = ".prestart"
GATE = "flink-gate"
GATE_LABEL = "flink-reconciler/prestart"
OPENED_ANNOTATION = "flink-reconciler/gate-opened"

_TYPE = "flink-prestart"
_HASH_LABEL = "pod-template-hash"
_REFRESHED = {CONFIG_VOLUME: LAUNCH_FILE, TEMPLATE_VOLUME: TEMPLATE_FILE}
_AS_THE_MAIN_CONTAINER = ("image", "imagePullPolicy", "resources", "securityContext")
# Flink gives its own TaskManagers more for these than ours would have.
_ONLY_BY_FLINK = ("external-resources", "kubernetes.taskmanager.entrypoint.args")


def render_gated(resource: Json, target: ResolvedSpec, gate_id: str) -> list[Json]:
    """The TaskManagers' pods, then the JobManager's. Raises ValueError if they cannot start early."""
    _, pods = launched_pods(resource, target.spec, target.defaults, Launch(gate_id))
    if obstacle := next(_obstacles(target, list(pods.values())), None):
        raise ValueError(obstacle)
    name, jobmanager = target.key.name, pods["jobmanager"]
    # Flink takes over the pods that are named as it names them. Its own attempts count from 1.
    first = int(gate_id[-4:], 16) * 1000
    workers = [
        _taskmanager(pods["taskmanager"], f"{name}-taskmanager-0-{first + number}")
        for number in range(_count(target))
    ]
    jobmanager["metadata"]["name"] = f"{name}-{_hash(gate_id)}-{gate_id[:5]}"
    jobmanager["metadata"]["labels"][_HASH_LABEL] = _hash(gate_id)
    return [_gated(pod, resource, gate_id) for pod in (*workers, jobmanager)]


def _obstacles(target: ResolvedSpec, pods: list[Json]) -> Iterator[str]:
    if target.fields.version < (1, 20):
        yield "it needs Flink 1.20 or later"
    if target.fields.job_manager.replicas > 1:
        yield "the job has more than one JobManager"
    yield from (f"{key} is set" for key in _ONLY_BY_FLINK if target.settings.get(key))
    for spec in (pod["spec"] for pod in pods):
        if spec.get("hostNetwork"):
            yield "the pods use the host's network"
        if spec.get("priorityClassName"):
            yield "with a priorityClassName, the pods could preempt those of a running job"
        if spec.get("topologySpreadConstraints") or spec.get("affinity", {}).keys() - {"nodeAffinity"}:
            yield "pod affinity and topology spread go by labels that waiting pods do not have"
        if CONFIG_VOLUME not in {each.get("name") for each in spec.get("volumes", [])}:
            yield "the pod template mounts a Flink configuration of its own"
        for container in spec.get("initContainers", []):
            if written_volumes(container) & shared_volumes(spec) or container.get("volumeDevices"):
                yield f"init container {container['name']} can write to a volume that the running job may use"
            if any(each.get("name") in _REFRESHED for each in container.get("volumeMounts", [])):
                yield f"init container {container['name']} would read the old Flink configuration"


def _count(target: ResolvedSpec) -> int:
    """A wrong count costs only time: Flink asks for more, and releases those that stay idle."""
    if target.scaled and target.scaled.sizes:
        return math.ceil(target.scaled.slots / target.settings.slots)
    return task_managers(target.spec | {"mode": "standalone"}, target.settings)


def _taskmanager(launched: Json, name: str) -> Json:
    pod = copy.deepcopy(launched)
    pod["metadata"]["name"], pod["spec"]["restartPolicy"] = name, "Never"
    main = main_of(pod)
    cores = parse_cpu(main["resources"]["requests"].get("cpu") or main["resources"]["limits"]["cpu"])
    # Left to find its own address, it would first wait for the JobManager.
    options = {"resource-id": name, "host": f"$({POD_IP})", "cpu.cores": cores}
    flags = " ".join(f"-Dtaskmanager.{key}={value}" for key, value in options.items())
    main["args"] = ["bash", "-c", f"taskmanager.sh start-foreground {flags}"]
    main["env"] = [*main.get("env", []), POD_IP_VARIABLE]
    return pod


def _hash(gate_id: str) -> str:
    return gate_id[-10:]


def _gated(pod: Json, resource: Json, gate_id: str) -> Json:
    """The user's labels stay, since network policies and workload identity go by them."""
    metadata, spec, main = pod["metadata"], pod["spec"], main_of(pod)
    metadata["labels"] |= {
        "app": resource["metadata"]["name"] + APP_SUFFIX,
        "component": f"prestart-{labels_of(pod)['component']}",
        "type": _TYPE,
        GATE_LABEL: gate_id,
    }
    del metadata["annotations"][LAUNCH_ANNOTATION]
    metadata["ownerReferences"] = [_reference(resource, controller=False)]
    launch = {"path": "launch", "fieldRef": {"fieldPath": f"metadata.annotations['{LAUNCH_ANNOTATION}']"}}
    spec["volumes"].append({"name": GATE, "downwardAPI": {"items": [launch]}})
    mounted = {each.get("name") for each in spec["volumes"]}
    files = {GATE: "launch"} | {volume: file for volume, file in _REFRESHED.items() if volume in mounted}
    paths = [f"/{GATE}/{volume}/{file}" for volume, file in files.items()]
    gate: Json = {key: main[key] for key in _AS_THE_MAIN_CONTAINER if key in main}
    gate |= {
        "name": GATE,
        "command": ["bash", "-c", script("gate.sh"), GATE, *paths],
        "volumeMounts": [{"name": each, "mountPath": f"/{GATE}/{each}", "readOnly": True} for each in files],
    }
    spec["initContainers"] = [*spec.get("initContainers", []), gate]
    return pod


def _reference(owner: Json, *, controller: bool) -> Json:
    return owner_reference(owner, controller) | {"blockOwnerDeletion": False}


def is_gated_jobmanager(pod: Json) -> bool:
    return labels_of(pod)["component"].endswith("jobmanager")


def transfer_patch(pod: Json, deployment: Json) -> Json:
    """The JobManager's pod is left with no controller, for its ReplicaSet to adopt."""
    return {
        "metadata": {"ownerReferences": [_reference(deployment, controller=not is_gated_jobmanager(pod))]}
    }


def opening_patch(pod: Json, name: str, launch: str, attempt: int) -> Json:
    """One write does it all, since a kubelet takes a second for each change of labels or annotations."""
    component = labels_of(pod)["component"].removeprefix("prestart-")
    return {
        "metadata": {
            "labels": {"app": name, "component": component, "type": NATIVE},
            "annotations": {LAUNCH_ANNOTATION: launch, OPENED_ANNOTATION: str(attempt)},
            "ownerReferences": [each for each in owners_of(pod) if each.get("controller")],
        }
    }


def replica_set(deployment: Json, gate_id: str) -> Json:
    """A Deployment takes a ReplicaSet with its own template as its current one, whatever the hash.

    It selects by the hash alone. The waiting pod has had that label for long, so no stale cache of the
    controller can miss it and make a second one.
    """
    metadata, template = deployment["metadata"], copy.deepcopy(deployment["spec"]["template"])
    selector = {_HASH_LABEL: _hash(gate_id)}
    template["metadata"]["labels"] |= selector
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "name": f"{metadata['name']}-{_hash(gate_id)}",
            "namespace": metadata["namespace"],
            "labels": template["metadata"]["labels"],
            "ownerReferences": [_reference(deployment, controller=True)],
        },
        "spec": {"replicas": 1, "selector": {"matchLabels": selector}, "template": template},
    }

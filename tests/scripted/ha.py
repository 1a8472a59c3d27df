"""Flink's Kubernetes HA services: ownerless ConfigMaps with job graphs and pointers to checkpoints."""

import asyncio
import json
from dataclasses import asdict

from tests.scripted.api import Api, Json
from tests.scripted.program import Program
from tests.scripted.world import Site, State

_CHECKPOINT = "checkpointID-"


class HaStore:
    def __init__(self, api: Api, site: Site, release: str) -> None:
        self._api = api
        self._site = site
        self._old = release.startswith("1.")
        self._graph = "jobGraph-" if self._old else "executionPlan-"
        self._cluster_map = f"{site.name}-cluster-config-map"
        self._lock = asyncio.Lock()

    async def recover(self) -> list[Program]:
        data = await self._open(self._cluster_map)
        await self._write(self._cluster_map, {"org.apache.flink.k8s.leader.dispatcher": self._site.name})
        return [Program(**json.loads(text)) for key, text in data.items() if key.startswith(self._graph)]

    async def submit(self, program: Program) -> None:
        await self._write(self._cluster_map, {self._graph + program.job_id: json.dumps(asdict(program))})

    async def checkpoints(self, job_id: str) -> list[str]:
        """The paths that this job's map points to, the oldest first. Creates the map."""
        data = await self._open(self._job_map(job_id))
        return [data[key] for key in sorted(data) if key.startswith(_CHECKPOINT)]

    async def record(self, job_id: str, state: State, subsumed: list[State]) -> bool:
        """Whether the checkpoint is recorded: not if somebody has deleted the map."""
        data: Json = {f"{_CHECKPOINT}{old.id:019d}": None for old in subsumed}
        data |= {f"{_CHECKPOINT}{state.id:019d}": state.path, "counter": str(state.id + 1)}
        return await self._write(self._job_map(job_id), data)

    async def forget(self, job_id: str) -> None:
        await self._write(self._cluster_map, {self._graph + job_id: None})
        await self._api.delete("configmaps", self._site.namespace, self._job_map(job_id))

    def _job_map(self, job_id: str) -> str:
        return f"{self._site.name}-{job_id}-config-map"

    async def _open(self, name: str) -> dict[str, str]:
        if found := await self._api.get("configmaps", self._site.namespace, name):
            return found.get("data", {})
        labels = {"app": self._site.name, "type": "flink-native-kubernetes"}
        if self._old:
            labels["configmap-type"] = "high-availability"
        await self._api.create(
            "configmaps", self._site.namespace, {"metadata": {"name": name, "labels": labels}}
        )
        return {}

    async def _write(self, name: str, data: Json) -> bool:
        async with self._lock:
            return bool(await self._api.merge("configmaps", self._site.namespace, name, {"data": data}))

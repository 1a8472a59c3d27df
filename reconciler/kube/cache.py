"""The watch cache: what the loops read in place of the API server. Its objects must never be changed."""

import asyncio
import builtins
import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from desired.api.kinds import KINDS, Json
from desired.api.metadata import labels_of
from desired.api.selectors import Selector
from reconciler.kube.apis import Api, api_of
from reconciler.kube.client import Kube
from reconciler.kube.reflector import Reflector, Timing
from reconciler.kube.store import Store, Subscriber, version_of

# This selects what we and Flink create, and not every Pod and ConfigMap of the cluster.
CHILDREN = (
    "type in (flink-native-kubernetes,flink-standalone-kubernetes,flink-minicluster,"
    "flink-preflight,flink-prestart)"
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Watched:
    selector: Selector
    store: Store
    reflectors: dict[str | None, Reflector]


class Cache:
    """With no `namespaces`, it covers all. `selector` narrows the Flink resources, not their children."""

    def __init__(
        self,
        kube: Kube,
        namespaces: Iterable[str] | None = None,
        selector: str | None = None,
        timing: Timing = Timing(),  # noqa: B008 - it is frozen
    ) -> None:
        self.namespaces = tuple(dict.fromkeys(namespaces or ()))
        self.selector = selector or None
        self._kube = kube
        self._timing = timing
        self._watched: dict[str, _Watched] = {}
        self._subscribers: builtins.list[Subscriber] = []
        self._running = False

    def watch(self, kind: str | Api, selector: str | None = None) -> None:
        """A watch must be added before `run`. CHILDREN is the default selector of a kind that is not ours."""
        api = api_of(kind)
        if api.kind in KINDS:
            selector = ",".join(filter(None, (self.selector, selector))) or None
        else:
            selector = selector or CHILDREN
        if api.kind in self._watched:
            if self._watched[api.kind].selector.text != selector:
                raise ValueError(f"{api.kind} is already watched with another selector")
            return
        if self._running:
            raise RuntimeError(f"{api.kind} must be watched before the cache runs")
        store = Store(self._notify)
        scopes: Iterable[str | None] = (api.namespaced and self.namespaces) or (None,)
        reflectors = {
            scope: Reflector(self._kube, api, scope, selector, store, self._timing) for scope in scopes
        }
        self._watched[api.kind] = _Watched(Selector(selector), store, reflectors)

    def subscribe(self, callback: Subscriber) -> None:
        """`callback(old, new)` runs on each change, with None for an object that is not there."""
        self._subscribers.append(callback)

    async def run(self) -> None:
        self._running = True
        async with asyncio.TaskGroup() as tasks:
            for reflector in self._reflectors():
                tasks.create_task(reflector.run())
            await asyncio.Future()

    async def synced(self) -> None:
        """The call returns once every watch has its first list, or has been refused it (see `denial`)."""
        for reflector in self._reflectors():
            await reflector.settled.wait()

    @property
    def ready(self) -> bool:
        return all(reflector.listed for reflector in self._required())

    @property
    def healthy(self) -> bool:
        return not self.dead_watches()

    def dead_watches(self) -> builtins.list[str]:
        return [str(reflector) for reflector in self._required() if not reflector.healthy]

    def denial(self, namespace: str) -> str | None:
        """Why the cache cannot be trusted for this namespace: the API server refuses one of its watches."""
        for watched in self._watched.values():
            reflector = watched.reflectors.get(None) or watched.reflectors.get(namespace)
            if reflector and reflector.denial:
                return f"Cannot watch {reflector}: {reflector.denial}"
        return None

    def denied(self) -> Counter[str]:
        """The number of refused watches in each namespace. The empty name stands for all."""
        return Counter(reflector.namespace or "" for reflector in self._reflectors() if reflector.denial)

    def serves(self, kind: str) -> bool:
        """Whether this kind is watched and its CRD is installed."""
        return kind in self._watched and all(r.served for r in self._watched[kind].reflectors.values())

    def covers(self, obj: Json) -> bool:
        """Whether this object's kind, namespace and labels put it in the cache."""
        return self._reflector_of(obj) is not None

    def selected_labels(self, resource: Json) -> dict[str, str]:
        """The resource's labels that the selector reads. What it creates needs them to stay in this cache."""
        words = re.findall(r"[-\w./]+", self.selector or "")
        return {key: value for key, value in labels_of(resource).items() if key in words}

    def get(self, kind: str | Api, namespace: str, name: str) -> Json | None:
        return self._store(kind).get(namespace, name)

    def list(self, kind: str | Api, namespace: str | None = None) -> builtins.list[Json]:
        return self._store(kind).all(namespace)

    def by_app(self, kind: str | Api, namespace: str, app: str) -> builtins.list[Json]:
        return self._store(kind).by_app(namespace, app)

    def remember(self, obj: Json) -> None:
        """The reply to our own write goes to the store and to subscribers, so the next pass is not stale."""
        reflector = self._reflector_of(obj)
        # Once the watch is past this version it has the last word: the object may have been deleted since.
        if reflector is None or not reflector.version or version_of(obj) <= reflector.version:
            return
        store = self._store(obj["kind"])
        if not store.has_newer(obj):
            store.put(obj)

    def _store(self, kind: str | Api) -> Store:
        return self._watched[kind if isinstance(kind, str) else kind.kind].store

    def _reflectors(self) -> builtins.list[Reflector]:
        return [reflector for watched in self._watched.values() for reflector in watched.reflectors.values()]

    def _required(self) -> builtins.list[Reflector]:
        """One namespace's missing right is no fault of the process while another namespace is served."""
        others_go_on = bool(set(self.namespaces) - self.denied().keys())
        return [reflector for reflector in self._reflectors() if not (others_go_on and reflector.denial)]

    def _reflector_of(self, obj: Json) -> Reflector | None:
        watched = self._watched.get(obj["kind"])
        if watched is None or not watched.selector.matches(obj["metadata"].get("labels")):
            return None
        return watched.reflectors.get(None) or watched.reflectors.get(obj["metadata"].get("namespace"))

    def _notify(self, old: Json | None, new: Json | None) -> None:
        for callback in self._subscribers:
            try:
                callback(old, new)
            except Exception:
                # One odd object must not end the watch for all the others.
                log.exception("A subscriber of the cache failed")

"""The list and watch that keep a store in step with one kind, in one namespace or in all.

    list --> watch --(ended by the server, or broken)--> watch again from the last version
      ^        '--(410 Gone or any other refusal)--.
      '--------------------------------------------'

A kind that the cluster does not serve counts as listed and empty, and is asked for again now and then.
One that we may not list or watch keeps what it had, and has a `denial` until we may.

The `kubernetes` library's informer fails on custom resources, and its watch neither lists again after
410 Gone nor notices a dead connection, so this loop is our own.
"""

import asyncio
import json
import logging
import random
import time
from dataclasses import dataclass

from desired.api.kinds import Json
from reconciler.kube.apis import Api
from reconciler.kube.client import Kube
from reconciler.kube.errors import Expired, Forbidden, KubeError, MissingCrd, Unreachable, error_from
from reconciler.kube.store import Store, name_of, version_of

# Pages of all kinds are parsed side by side, and the process keeps the memory that they needed.
_PAGE_SIZE = 50
_FIRST_RETRY = 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    """Times are in seconds. A connection that is silent for 1.5 times `watch` counts as dead."""

    watch: int = 30
    longest_retry: float = 5
    absent_retry: float = 10
    unhealthy_after: float = 120


class Reflector:
    def __init__(
        self,
        kube: Kube,
        api: Api,
        namespace: str | None,
        selector: str | None,
        store: Store,
        timing: Timing,
        name: str | None = None,
    ) -> None:
        """`name` narrows it to one object."""
        self.api = api
        self.namespace = namespace
        self.listed = False
        self.settled = asyncio.Event()  # It is set once the first list has come or been refused.
        self.denial: str | None = None
        self.served = True
        # All up to this version is in the store; 0 asks for a list.
        self.version = 0
        self._kube, self._selector, self._store, self._timing = kube, selector, store, timing
        self._name, self._fields = name, name and f"metadata.name={name}"
        self._last_contact = time.monotonic()
        self._last_error: str | None = None

    def __str__(self) -> str:
        what = f"{self.api.kind} {self._name}" if self._name else self.api.plural
        return f"{what} in {self.namespace or 'all namespaces'}"

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._last_contact < self._timing.unhealthy_after

    async def run(self) -> None:
        delay = _FIRST_RETRY
        while True:
            started = time.monotonic()
            await self._attempt()
            # Whatever ends attempts at once, be it an error or a proxy, must not make us spin.
            quick = time.monotonic() - started < min(self._timing.watch / 2, self._timing.longest_retry)
            if not self.served:
                await asyncio.sleep(self._timing.absent_retry)
            elif quick:
                await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, self._timing.longest_retry) if quick else _FIRST_RETRY

    async def _attempt(self) -> None:
        try:
            if not self.version:
                await self._list()
            await self._watch()
        except MissingCrd:
            self._become_absent()
        except Expired:
            self.version = 0
        except KubeError as error:
            if error.status or not isinstance(error, Unreachable):
                self.version = 0
            if isinstance(error, Forbidden):
                self.denial = str(error)
                self.settled.set()
            if self._last_error != str(error):
                self._last_error = str(error)
                log.warning("Cannot watch %s, and will keep trying: %s", self, error)

    async def _list(self) -> None:
        unseen = {name_of(obj) for obj in self._store.all(self.namespace)}
        version = 0
        async for page in self._kube.pages(
            self.api, self.namespace, self._selector, fields=self._fields, size=_PAGE_SIZE
        ):
            # With the right to list and none to watch, each retry's list would pass for a living watch.
            if not self.denial:
                self._last_contact = time.monotonic()
            version = version_of(page)
            for obj in page["items"]:
                unseen.discard(name_of(obj))
                self._store.put(obj)
        for name in unseen:
            self._store.remove(*name)
        self.version, self.served, self.listed = version, True, True
        self.settled.set()

    async def _watch(self) -> None:
        seconds = self._timing.watch
        async with self._kube.watch(
            self.api, self.namespace, self._selector, str(self.version), seconds, fields=self._fields
        ) as batches:
            async for events in batches:
                for event in events:
                    self._take(event["type"], event["object"])
                self._last_contact, self.denial = time.monotonic(), None
                if self._last_error:
                    self._last_error = None
                    log.info("Watching %s again", self)

    def _take(self, type_: str, obj: Json) -> None:
        if type_ == "ERROR":
            raise error_from(obj.get("code", 500), json.dumps(obj).encode(), self.api.path())
        self.version = version_of(obj)
        # One of our own writes may be in the store ahead of the watch.
        if type_ == "BOOKMARK" or self._store.has_newer(obj):
            return
        if type_ == "DELETED":
            self._store.remove(*name_of(obj))
        else:
            self._store.put(obj)

    def _become_absent(self) -> None:
        for obj in self._store.all(self.namespace):
            self._store.remove(*name_of(obj))
        self.version, self.served, self._last_contact = 0, False, time.monotonic()
        self.listed, self.denial = True, None
        self.settled.set()

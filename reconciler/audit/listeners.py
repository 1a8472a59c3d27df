"""Other people's listeners: found through an entry point group, and kept from holding up reconciling."""

import asyncio
import inspect
import logging
import queue
import threading

from reconciler import metrics
from reconciler.audit.record import Listener, Record

ENTRY_POINT_GROUP = "flink_reconciler.listeners"

log = logging.getLogger(__name__)


class ListenerError(Exception):
    """An installed listener could not be loaded."""


class Isolated:
    """Runs a listener, plain or async, on a thread of its own. What it cannot keep up with is dropped."""

    def __init__(self, name: str, listener: Listener, backlog: int = 10_000) -> None:
        self._name = name
        self._listener = listener
        self._records: queue.Queue[Record] = queue.Queue(backlog)
        self._dropped = metrics.AUDIT_DROPPED.labels(name)
        self._failing = False
        threading.Thread(target=self._deliver_all, name=f"listener-{name}", daemon=True).start()

    def __call__(self, record: Record) -> None:
        try:
            self._records.put_nowait(record)
        except queue.Full:
            self._dropped.inc()

    async def flushed(self) -> None:
        while self._records.unfinished_tasks:  # noqa: ASYNC110 - the other side is a thread
            await asyncio.sleep(0.01)

    def _deliver_all(self) -> None:
        with asyncio.Runner() as runner:
            while True:
                self._deliver(self._records.get(), runner)
                self._records.task_done()

    def _deliver(self, record: Record, runner: asyncio.Runner) -> None:
        try:
            if inspect.iscoroutine(result := self._listener(record)):
                runner.run(result)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._dropped.inc()
            if not self._failing:
                log.warning("The audit listener %s failed: %r", self._name, error)
            self._failing = True
        else:
            self._failing = False


def load_listeners() -> list[Isolated]:
    """Each entry point names a class or function that, called with nothing, gives a listener."""
    from importlib.metadata import entry_points

    listeners = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            listeners.append(Isolated(entry.name, entry.load()()))
        except Exception as error:
            raise ListenerError(
                f"The audit listener {entry.name} ({entry.value}) cannot be loaded: {error!r}. "
                "Repair or uninstall its package."
            ) from error
    return listeners

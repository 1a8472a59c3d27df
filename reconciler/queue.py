"""A keyed work queue: events only add a key, and this is the one place where an outcome becomes a retry.

A key is due at most once and has at most one pass running. Added during its pass, it gets another.
Urgent keys, and passes that ask for the next one at once, have a line of their own. The two lines take turns.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

from reconciler import metrics

K = TypeVar("K", bound=Hashable)

FIRST_RETRY = 0.25
LONGEST_RETRY = 60.0

log = logging.getLogger(__name__)


class PassFailed(Exception):
    """For a handler that has reported the failure, and wants another pass within `retry_within` seconds."""

    def __init__(self, message: str, retry_within: float) -> None:
        super().__init__(message)
        self.retry_within = retry_within


class _Slot:
    """One pass's claim on a worker, which it may give up and take again."""

    def __init__(self, workers: asyncio.Semaphore) -> None:
        self._workers = workers
        self._held = True
        self.asides = 0
        self.ended = False

    def release(self) -> None:
        if self._held:
            self._held = False
            self._workers.release()

    async def take_again(self) -> None:
        await self._workers.acquire()
        # A sibling task of the same pass may have got here first, or stepped aside meanwhile.
        if self._held or self.asides or self.ended:
            self._workers.release()
        else:
            self._held = True


_slot: ContextVar[_Slot | None] = ContextVar("slot", default=None)


@asynccontextmanager
async def aside() -> AsyncIterator[None]:
    """Frees the current pass's worker while it waits on something slow. Does nothing outside a pass."""
    slot = _slot.get()
    if slot is None:
        yield
        return
    slot.asides += 1
    slot.release()
    try:
        yield
    finally:
        slot.asides -= 1
        if not slot.asides:
            await slot.take_again()


class WorkQueue(Generic[K]):
    def __init__(self, name: str) -> None:
        self._urgent: OrderedDict[K, None] = OrderedDict()
        self._ordinary: OrderedDict[K, None] = OrderedDict()
        self._has_due = asyncio.Event()
        self._waiting: dict[K, bool] = {}  # It says whether each is urgent.
        self._running: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._retry_delays: dict[K, float] = {}
        self._seconds = metrics.RECONCILE_SECONDS.labels(name)
        self._errors = metrics.RECONCILE_ERRORS.labels(name)
        metrics.QUEUE_DEPTH.labels(name).set_function(self.__len__)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: K, delay: float = 0, *, urgent: bool = False) -> None:
        """Asks for a pass after `delay` seconds, unless one is to start sooner."""
        if key in self._waiting and not urgent:
            return
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if delay > 0 and timer.when() <= loop.time() + delay:
                return
            self._timers.pop(key).cancel()
        if delay > 0:
            self._timers[key] = loop.call_later(delay, self.add, key)
            return
        self._waiting[key] = urgent
        if key not in self._running:
            self._line_up(key)

    def _line_up(self, key: K) -> None:
        self._ordinary.pop(key, None)
        (self._urgent if self._waiting[key] else self._ordinary)[key] = None
        self._has_due.set()

    async def run(self, handler: Callable[[K], Awaitable[float | None]], workers: int = 1) -> None:
        """Runs until cancelled. The handler returns the seconds until the key's next pass, or None."""
        free, line = asyncio.Semaphore(workers), self._ordinary
        try:
            async with asyncio.TaskGroup() as passes:
                while True:
                    await self._has_due.wait()
                    await free.acquire()
                    line = (
                        (self._ordinary or self._urgent)
                        if line is self._urgent
                        else (self._urgent or self._ordinary)
                    )
                    key, _ = line.popitem(last=False)
                    if not (self._urgent or self._ordinary):
                        self._has_due.clear()
                    del self._waiting[key]
                    self._running.add(key)
                    passes.create_task(self._pass(handler, key, _Slot(free)))
                    # One start per turn of the event loop. Passes step aside, so the workers alone would let
                    # a whole backlog in, and each await of an urgent pass would wait for its CPU time.
                    await asyncio.sleep(0)
        finally:
            for timer in self._timers.values():
                timer.cancel()
            self._timers.clear()

    async def _pass(self, handler: Callable[[K], Awaitable[float | None]], key: K, slot: _Slot) -> None:
        _slot.set(slot)
        started = time.monotonic()
        try:
            delay = await handler(key)
            self._retry_delays.pop(key, None)
        except Exception as error:
            delay = self._back_off(key, error)
        finally:
            slot.ended = True
            slot.release()
            self._running.discard(key)
        self._seconds.observe(time.monotonic() - started)
        if key in self._waiting:
            self._line_up(key)
        if delay is not None:
            self.add(key, delay, urgent=delay == 0)

    def _back_off(self, key: K, error: Exception) -> float:
        first = key not in self._retry_delays
        delay = FIRST_RETRY if first else min(2 * self._retry_delays[key], LONGEST_RETRY)
        self._retry_delays[key] = delay
        self._errors.inc()
        if isinstance(error, PassFailed):
            return min(delay, error.retry_within)
        # Our own errors explain themselves. Any other is a bug, and its first traceback is the report.
        expected = type(error).__module__.startswith("reconciler.")
        log.warning("%s: %s; retrying in %g s", key, error, delay, exc_info=first and not expected)
        return delay

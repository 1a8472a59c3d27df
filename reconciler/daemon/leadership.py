"""Leading for as long as a block lasts, and dying rather than outliving the Lease.

Each write checks the fence before it leaves, but a process can be frozen just after that check, or have
its event loop blocked. So the kernel keeps the deadline too: its alarm ends the process before a woken
leader gets to run anything else.
"""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reconciler.flink import Flink
from reconciler.kube import Kube
from reconciler.kube.lease import Election

_EXIT_STATUS = 2
_AT_ONCE = 1e-6  # A timer of zero is no timer.

log = logging.getLogger(__name__)


@asynccontextmanager
async def leading(kube: Kube, flink: Flink, lease_name: str, duration: float) -> AsyncIterator[None]:
    """Waits to be elected. The block is cancelled if the Lease is lost, and releases it when it ends."""
    election = Election(kube, kube.namespace, lease_name, duration, _set_alarm)
    signal.signal(signal.SIGALRM, lambda *_: _die(election))
    try:
        await election.acquire()
        kube.fence_with(election.fence)
        flink.guard = election.fence
        async with asyncio.TaskGroup() as tasks:
            renewing = tasks.create_task(election.hold())
            yield
            renewing.cancel()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        await election.release()


def _set_alarm(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, max(seconds, _AT_ONCE))


def _die(election: Election) -> None:
    try:
        log.error("Exiting: %s was not renewed in time, so another replica may be leading.", election)
    finally:
        os._exit(_EXIT_STATUS)

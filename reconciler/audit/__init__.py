"""The audit trail: each event and each status transition, once, for every listener."""

from reconciler.audit.auditor import Auditor
from reconciler.audit.listeners import Isolated, ListenerError, load_listeners
from reconciler.audit.log import LogListener, configure_logging
from reconciler.audit.record import Listener, Record

__all__ = [
    "Auditor",
    "Isolated",
    "Listener",
    "ListenerError",
    "LogListener",
    "Record",
    "configure_logging",
    "load_listeners",
]

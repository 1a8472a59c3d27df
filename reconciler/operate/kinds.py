"""Which controller serves which kind."""

from typing import Any

from desired.kinds import DEPLOYMENT, MINI_CLUSTER, SESSION_JOB
from reconciler.operate.cluster import controller as cluster
from reconciler.operate.session_job import controller as session_job
from reconciler.operate.step import Controller

CONTROLLERS: dict[str, Controller[Any]] = {
    DEPLOYMENT: cluster.CONTROLLER,
    MINI_CLUSTER: cluster.CONTROLLER,
    SESSION_JOB: session_job.CONTROLLER,
}

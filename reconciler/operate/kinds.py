"""Which controller serves which kind."""

from typing import Any

from desired.kinds import DEPLOYMENT, MINI_CLUSTER
from reconciler.operate.cluster.controller import CONTROLLER as CLUSTER
from reconciler.operate.step import Controller

CONTROLLERS: dict[str, Controller[Any]] = {
    DEPLOYMENT: CLUSTER,
    MINI_CLUSTER: CLUSTER,
}

"""The operate loop: from a custom resource to running Flink jobs. Only this package writes status."""

from reconciler.operate.operator import Operator
from reconciler.operate.world import Options

__all__ = ["Operator", "Options"]

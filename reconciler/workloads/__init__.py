"""A resource to the Kubernetes objects that run it. Pure and deterministic."""

from reconciler.workloads.launch import Launch

__all__ = ["Launch"]

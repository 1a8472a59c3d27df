"""A resource to the Kubernetes objects that run it. Pure and deterministic."""

from reconciler.workloads.ingress import render_ingress
from reconciler.workloads.launch import Launch
from reconciler.workloads.objects import render

__all__ = ["Launch", "render", "render_ingress"]

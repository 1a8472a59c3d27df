"""A real Kubernetes control plane on loopback, with no node, for trying the product without a cluster."""

from reconciler.sandbox.errors import SandboxError as SandboxError
from reconciler.sandbox.lifetime import Sandbox as Sandbox
from reconciler.sandbox.lifetime import sandbox as sandbox

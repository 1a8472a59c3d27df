"""When a new spec is tried out against Kubernetes or storage, so that no other stop carries a bad one in."""

from dataclasses import replace

from desired.api.record import Phase
from desired.api.resource import Resource
from desired.api.status import ErrorReason
from diffing.inputs import ResolvedSpec


def guards_running_spec(resource: Resource) -> bool:
    """Whether the spec in force still runs, or is being stopped for something other than the new one."""
    return resource.phase is Phase.DEPLOYED or bool(resource.record.autoscaling) or _is_refused(resource)


def target_to_try(resource: Resource, target: ResolvedSpec) -> ResolvedSpec:
    """A suspended target is not tried, so one that is refused is tried as if `suspend` had not asked."""
    return replace(target, spec=resource.raw_spec) if _is_refused(resource) else target


def _is_refused(resource: Resource) -> bool:
    return (
        resource.status_is_current
        and resource.error is not None
        and resource.error.reason == ErrorReason.INVALID
    )

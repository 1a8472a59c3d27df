"""The rules that `validate`, `plan`, the webhook and the operate loop share."""

from collections.abc import Mapping

from desired.kinds import Json
from desired.validation.finding import Finding

__all__ = ["Finding", "validate"]


def validate(
    resource: Json,
    defaults: Mapping[str, str],
    *,
    old_spec: Json | None = None,
    cluster_spec: Json | None = None,
) -> list[Finding]:
    return []

"""Where a resource keeps its job, whatever its kind, and how to tell that two resources run the same one."""

import hashlib
import json
from functools import reduce
from typing import Any

from desired.kinds import BLUE_GREEN, Json
from desired.secrets import is_sensitive


def dig(value: Any, *path: str) -> Any:
    """The value at this path, or None."""
    return reduce(lambda inner, name: inner.get(name) if isinstance(inner, dict) else None, path, value)


def merged(base: Json, patch: Json) -> Json:
    """A copy of `base` after an RFC 7386 merge patch."""
    result = dict(base)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(result[name] if isinstance(result.get(name), dict) else {}, value)
        else:
            result[name] = value
    return result


def job_spec(resource: Json) -> Json:
    """The spec that holds `job` and `flinkConfiguration`."""
    path = ("spec", "template", "spec") if resource["kind"] == BLUE_GREEN else ("spec",)
    return dig(resource, *path) or {}


def in_job_spec(kind: str, fields: Json) -> Json:
    """A merge patch that sets these fields of the job's spec."""
    return {"spec": {"template": {"spec": fields}} if kind == BLUE_GREEN else fields}


def job_of(resource: Json) -> Json:
    return job_spec(resource).get("job") or {}


def is_stateful(resource: Json) -> bool:
    return job_of(resource).get("upgradeMode") in ("savepoint", "last-state")


def program_of(resource: Json) -> str:
    """A hash of the code that the job runs, blind to its version as far as that can be told."""
    job = job_of(resource)
    if job.get("entryClass"):
        return _digest(job["entryClass"])
    jar = str(job.get("jarURI") or "")
    image = str(job_spec(resource).get("image") or "").partition("@")[0].rpartition("/")[2].partition(":")[0]
    name = "".join(filter(str.isalpha, jar.partition("?")[0].rpartition("/")[2]))
    return _digest(name, image if jar.startswith("local:") or not jar else "")


def invocation_of(resource: Json) -> str:
    """A hash of the program and its arguments, with secrets masked: a hash of one could be guessed at."""
    arguments = [str(argument) for argument in job_of(resource).get("args") or ()]
    shown = [
        ""
        if is_sensitive(before) or is_sensitive(argument.partition("=")[0]) or "@" in argument
        else argument
        for before, argument in zip(["", *arguments], arguments, strict=False)
    ]
    return _digest(program_of(resource), shown)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

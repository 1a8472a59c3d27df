"""One request to a JobManager, and the line between Flink's own answer and no answer at all."""

import asyncio
import json
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from reconciler.flink.errors import FlinkError, FlinkRefused, FlinkUnreachable
from reconciler.flink.traces import root_cause

Body = bytes | AsyncIterable[bytes] | None


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    timeout: float
    body: Body = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.method} {self.path.partition('?')[0]}"


Send = Callable[[Request], Awaitable[tuple[int, bytes]]]


async def exchange(send: Send, request: Request) -> Any:
    """The JSON of a successful reply, or a FlinkError."""
    try:
        async with asyncio.timeout(request.timeout):
            status, content = await send(request)
    except TimeoutError as error:
        raise FlinkUnreachable(f"the JobManager did not answer {request} in {request.timeout:g}s") from error
    except FlinkError:
        raise
    except Exception as error:
        # The proxy's errors belong to a layer that this one cannot import.
        reason = str(error) or type(error).__name__
        raise FlinkUnreachable(f"cannot reach the JobManager: {reason}") from error
    return _interpret(request, status, content)


def _interpret(request: Request, status: int, content: bytes) -> Any:
    try:
        body = json.loads(content or b"{}")
    except ValueError:
        body = None
    if 200 <= status < 300 and body is not None:
        return body
    errors = body.get("errors") if isinstance(body, dict) else None
    if not isinstance(errors, list) or not errors:
        # A proxy's 404 for a missing Service must never pass for Flink's "no such job".
        raise FlinkUnreachable(
            f"cannot reach the JobManager: {request} got HTTP {status}, but not from Flink"
        )
    trace = "\n".join(map(str, errors))
    cause = root_cause(str(errors[-1]))
    if status == 503:
        raise FlinkUnreachable(f"the JobManager is not ready: {cause}")
    raise FlinkRefused(status, f"Flink refused {request} ({status}): {cause}", trace)

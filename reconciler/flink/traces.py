"""Reading Java stack traces: a person needs the root cause, not two hundred frames."""

import re

LIMIT = 500

_CAUSED_BY = "\nCaused by: "
_FRAME = re.compile(r"\n\s+(?:at |\.\.\. \d+ |Suppressed: )|\n+End of exception on server side")
_WRAPPERS = re.compile(r"^(?:(?:<Exception on server side:|[\w.$]+\.SerializedThrowable:)\s*)+")
_PACKAGE = re.compile(r"\b(?:[a-z_]\w*\.)+(?=(?:[A-Z][\w$]*)?(?:Exception|Error|Throwable)\b)")
_SAVEPOINT = re.compile(r"A savepoint has been created at: (.+?), but the corresponding job")


def root_cause(trace: str) -> str:
    """The innermost exception and its message, on one line of bounded length."""
    innermost = trace.rpartition(_CAUSED_BY)[2]
    message = _FRAME.split(innermost, maxsplit=1)[0].strip()
    line = " ".join(_PACKAGE.sub("", _WRAPPERS.sub("", message)).split())
    return line if len(line) <= LIMIT else line[: LIMIT - 3] + "..."


def surviving_savepoint(trace: str) -> str | None:
    """The savepoint of a stop that failed after taking it. Flink gives its path only in this message."""
    found = _SAVEPOINT.search(trace)
    return found[1] if found else None

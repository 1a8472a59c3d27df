"""Waiting for a condition, with a deadline that suits a busy machine."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(check: Callable[[], T], timeout: float = 60, *, what: str = "") -> T:
    """Returns the first true result of `check`.

    A failed assertion or a lookup in something not there yet (`obj["status"]`, `None["x"]`) means "not yet".
    """
    start = time.monotonic()
    while True:
        cause = None
        try:
            if result := check():
                return result
            last = repr(result)
        except (AssertionError, LookupError, TypeError) as error:
            cause, last = error, repr(error)
        waited = time.monotonic() - start
        if waited > timeout:
            raise AssertionError(f"waited {timeout} s for {what or _name(check)}; last: {last}") from cause
        time.sleep(min(0.5, 0.02 + waited / 10))


def _name(check: Callable[[], object]) -> str:
    code = getattr(check, "__code__", None)
    return f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}" if code else repr(check)

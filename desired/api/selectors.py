"""Label selectors, matched locally: to refuse a bad one early, and to know what a watch will report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_KEY = r"[\w./-]+"
_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([\w.,\s-]*)\)")
_COMPARISON = re.compile(rf"({_KEY})\s*(==|=|!=)\s*([\w.-]*)")
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_COMMA_OUTSIDE_SET = re.compile(r",(?![^(]*\))")


@dataclass(frozen=True)
class _Requirement:
    key: str
    values: frozenset[str] | None  # None stands for any value.
    negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


class Selector:
    def __init__(self, text: str | None) -> None:
        """Text that is not a selector raises ValueError."""
        self.text = text or None
        self._requirements = [_parse(part.strip()) for part in _COMMA_OUTSIDE_SET.split(text)] if text else []

    def matches(self, labels: Mapping[str, str] | None) -> bool:
        return all(requirement.holds(labels or {}) for requirement in self._requirements)


def _parse(text: str) -> _Requirement:
    if match := _SET.fullmatch(text) or _COMPARISON.fullmatch(text):
        values = frozenset(value.strip() for value in match[3].split(","))
        return _Requirement(match[1], values, negated=match[2] in ("notin", "!="))
    if match := _PRESENCE.fullmatch(text):
        return _Requirement(match[2], None, negated=bool(match[1]))
    raise ValueError(f"{text!r} is not a label requirement such as shard=a, 'shard in (a,b)' or '!shard'")

"""The receivers of notifications, as the defaults file declares them.

Addresses and tokens are only named here. `plan` reads the same file where they are not to be had, so the
daemon reads them itself. No message quotes a value, since a token may have been pasted in place of its file.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from urllib.parse import urlsplit

from desired.api.problem import Problem
from desired.api.selectors import Selector
from desired.config.operator_options import NOTIFICATION_RECEIVERS

SEVERITIES = ("warning", "critical")
COMMIT_STATUS_TYPES = ("github", "gitlab")
URL_FORM = (r"https?://[!-~]+", "an address that starts with https:// or http://")

_ROUTING = ("namespaces", "selector", "severity")
_URL, _TOKEN, _SECRET = ("url-file", "url-env"), ("token-file", "token-env"), ("secret-file", "secret-env")
# These addresses hold no credential, so they may be written out.
_ANY_URL = ("url", *_URL)
# Each type needs one field of each group, and may have those of the second list.
_FIELDS: dict[str, tuple[list[tuple[str, ...]], tuple[str, ...]]] = {
    "webhook": ([_URL, _SECRET], _ROUTING),
    "slack": ([_URL], _ROUTING),
    "teams": ([_URL], _ROUTING),
    "alertmanager": ([_ANY_URL], (*_TOKEN, *_ROUTING)),
    "github": ([_ANY_URL, _TOKEN, ("repository",)], ("context",)),
    "gitlab": ([_ANY_URL, _TOKEN, ("repository",)], ("context",)),
}
_NAME = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_FORMS = {
    **dict.fromkeys(("url-env", "token-env", "secret-env"), (r"[A-Za-z_]\w*", "the name of a variable")),
    "url": URL_FORM,
    "severity": ("|".join(SEVERITIES), " or ".join(SEVERITIES)),
    "namespaces": (rf"{_NAME}([;, ]+{_NAME})*", "a list of namespaces"),
    "repository": (r"[\w.-]+(/[\w.-]+)+|\d+", "its path, such as shop/jobs"),
    "context": (r"[ -~]{1,100}", "at most 100 plain characters"),
}


@dataclass(frozen=True)
class ReceiverSettings:
    name: str
    file: str
    fields: Mapping[str, str]
    lines: Mapping[str, int | None]

    @property
    def type(self) -> str:
        return self.fields.get("type", "")

    @property
    def namespaces(self) -> list[str]:
        return re.findall(r"[^;, ]+", self.fields.get("namespaces", ""))

    def problem(self, field: str, cause: str) -> Problem:
        line = self.lines.get(field) or next(iter(self.lines.values()))
        key = ".".join(filter(None, (NOTIFICATION_RECEIVERS, self.name, field)))
        return Problem(self.file, line, f"{key}: {cause}")

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(_NAME, self.name) or "" in self.fields:
            expected = "expected a mapping from names, in lower case with dashes, to mappings of settings"
            yield self.problem("", expected)
        elif self.type not in _FIELDS:
            yield self.problem("type", f"expected one of {', '.join(_FIELDS)}")
        else:
            yield from self._field_problems()

    def _field_problems(self) -> Iterator[Problem]:
        needed, optional = _FIELDS[self.type]
        known = ["type", *(field for group in needed for field in group), *optional]
        for field, text in self.fields.items():
            pattern, form = _FORMS.get(field, (r".+", "a value"))
            if field not in known:
                yield self.problem(field, _unknown(field, self.type, known))
            elif not re.fullmatch(pattern, text, re.ASCII):
                yield self.problem(field, f"expected {form}")
            elif field in _CHECKS and (cause := _CHECKS[field](text)):
                yield self.problem(field, cause)
        for group in dict.fromkeys((*needed, _TOKEN)):
            given = [field for field in group if field in self.fields]
            if len(given) > 1:
                yield self.problem(given[1], f"give this or {given[0]}, not both")
            elif not given and group in needed:
                yield self.problem("", f"a receiver of type {self.type} needs {' or '.join(group)}")


def _url_fault(text: str) -> str | None:
    with suppress(ValueError):
        url = urlsplit(text)
        if url.password:
            return "it holds a password, so it must come from url-file or url-env"
        if url.hostname and url.port != 0:
            return None
    return "expected an address with a host, and a port from 1 to 65535 or none"


def _selector_fault(text: str) -> str | None:
    with suppress(ValueError):
        Selector(text)
        return None
    return "expected a label selector such as team=shop, 'team in (a,b)' or '!test'"


_CHECKS = {"url": _url_fault, "selector": _selector_fault}


def _unknown(field: str, kind: str, known: list[str]) -> str:
    if f"{field}-file" in known:
        return f"this is a secret, so it must come from {field}-file or {field}-env"
    near = get_close_matches(field, known, n=1)
    hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(known)}"
    return f"a receiver of type {kind} has no such setting; {hint}"


def receivers_of(file: str, settings: Mapping[str, tuple[str, int | None]]) -> tuple[ReceiverSettings, ...]:
    """`settings` has the text and the line of each key at or below the option."""
    named: dict[str, dict[str, tuple[str, int | None]]] = {}
    for key, found in settings.items():
        name, _, field = key.removeprefix(NOTIFICATION_RECEIVERS).removeprefix(".").partition(".")
        named.setdefault(name, {})[field] = found
    return tuple(
        ReceiverSettings(
            name,
            file,
            {field: text.strip() for field, (text, _) in fields.items()},
            {field: line for field, (_, line) in fields.items()},
        )
        for name, fields in named.items()
    )

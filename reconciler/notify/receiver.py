"""One receiver: its address and token, what is routed to it, and one try at a request."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from importlib.util import find_spec
from pathlib import Path

import aiohttp
from yarl import URL

from desired.api.selectors import Selector
from desired.config.receivers import COMMIT_STATUS_TYPES, SEVERITIES, URL_FORM, ReceiverSettings
from diffing.redact import scrub
from diffing.text import printable, shorten
from reconciler.kube.proxies import proxy_for
from reconciler.notify.formats import Post
from reconciler.notify.incidents import Incident

_TIMEOUT = aiohttp.ClientTimeout(total=15)
_LONGEST_REPLY = 4096
_LONGEST_WAIT = 3600.0
# A service that limits us and names no time gets the minute that GitHub asks for.
_RATE_LIMIT_WAIT = 60.0
# These refuse the message itself, so sending it again is of no use.
_REFUSALS = {HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY}
# The connectors of Teams answer 200 with these words.
_TEAMS_FAILURE = re.compile(r"Microsoft Teams endpoint returned HTTP error (\d{3})")
_FORMS = {
    "url": URL_FORM,
    "token": (r"[!-~]+", "one token, with no space in it"),
    "secret": (
        r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
        "at least 24 bytes in base64, as `openssl rand -base64 32` prints them",
    ),
}


class BadReceiver(Exception):
    """A setting cannot be used. The message has its file and line."""


class NotDelivered(Exception):
    """The message may name the host, but neither the rest of the address nor the token."""

    def __init__(self, cause: str, *, wait: float = 0.0, final: bool = False) -> None:
        super().__init__(cause)
        self.wait, self.final = wait, final


class Receiver:
    def __init__(self, settings: ReceiverSettings) -> None:
        """Raises BadReceiver."""
        self.name, self.type, self.settings = settings.name, settings.type, settings
        self.takes_commits = self.type in COMMIT_STATUS_TYPES
        self._selector = Selector(settings.fields.get("selector"))
        self._severities = SEVERITIES[SEVERITIES.index(settings.fields.get("severity", SEVERITIES[0])) :]
        self._url()
        self.value("token")
        if self.value("secret") and not find_spec("standardwebhooks"):
            raise self._bad("type", "it needs a library: pip install 'flink-reconciler[notifications]'")

    def takes(self, incident: Incident, labels: Mapping[str, str]) -> bool:
        namespaces = self.settings.namespaces or [incident.namespace]
        wanted = incident.namespace in namespaces and incident.severity in self._severities
        return wanted and self._selector.matches(labels) and not self.takes_commits

    def value(self, name: str) -> str:
        """It is read at each use, so that a Secret can be rotated. One that is not set is empty."""
        field = self._field(name)
        if field is None:
            return ""
        text = self.settings.fields[field]
        if field.endswith("-env"):
            if text not in os.environ:
                raise self._bad(field, "the daemon has no such environment variable")
            text = os.environ[text]
        elif field.endswith("-file"):
            try:
                text = Path(self.settings.file).parent.joinpath(text).read_text("utf-8-sig", "replace")
            except OSError as error:
                raise self._bad(field, f"the file cannot be read: {error.strerror}") from None
        pattern, form = _FORMS[name]
        if not re.fullmatch(pattern, text.strip()):
            raise self._bad(field, f"expected it to hold {form}")
        return text.strip()

    async def send(self, session: aiohttp.ClientSession, post: Post) -> None:
        """Raises NotDelivered or BadReceiver."""
        url = self._url(post.path)
        try:
            # A redirect could take the token to another host.
            async with session.post(
                url,
                data=post.data,
                headers={"Content-Type": "application/json", **post.headers},
                proxy=proxy_for(str(url), os.environ),
                allow_redirects=False,
                timeout=_TIMEOUT,
            ) as reply:
                text = ""
                with suppress(aiohttp.ClientError, TimeoutError):  # The status has told already.
                    text = (await reply.content.read(_LONGEST_REPLY)).decode(errors="replace")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The library's own messages may quote the address.
            detail = error.strerror if isinstance(error, OSError) else None
            raise NotDelivered(": ".join(filter(None, (type(error).__name__, detail)))) from None
        hidden = _TEAMS_FAILURE.search(text) if self.type == "teams" else None
        status = int(hidden[1]) if hidden else reply.status
        if not 200 <= status < 300:
            cause = f"it answered {status} {self._masked(text, url)}".strip()
            raise NotDelivered(
                cause, wait=_wait_asked(status, reply.headers, text), final=status in _REFUSALS
            )

    def _url(self, path: str = "") -> URL:
        text = self.value("url")
        with suppress(ValueError):
            url = URL(text.rstrip("/") + path if path else text, encoded=True)
            if url.host and url.port:
                return url
        raise self._bad(self._field("url") or "", f"expected it to hold {_FORMS['url'][1]}")

    def _field(self, name: str) -> str | None:
        return next(
            (each for each in (name, f"{name}-file", f"{name}-env") if each in self.settings.fields), None
        )

    def _masked(self, text: str, url: URL) -> str:
        """An error page may quote the request."""
        for secret in (self.value("token"), url.password, *url.parts, *url.raw_parts, *url.query.values()):
            if secret and len(secret) >= 8:
                text = text.replace(secret, "***")
        return shorten(printable(scrub(" ".join(text.split()))), 200)

    def _bad(self, field: str, cause: str) -> BadReceiver:
        return BadReceiver(str(self.settings.problem(field, cause)))


def _wait_asked(status: int, headers: Mapping[str, str], text: str) -> float:
    after, reset, now = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", ""), time.time()
    limited = status == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in text.lower()
    wait = _RATE_LIMIT_WAIT if limited else 0.0
    with suppress(ValueError, OverflowError):
        if after:
            wait = int(after) if after.isdecimal() else parsedate_to_datetime(after).timestamp() - now
        elif headers.get("X-RateLimit-Remaining") == "0":
            wait = int(reset) - now
    return min(max(wait, 0.0), _LONGEST_WAIT)

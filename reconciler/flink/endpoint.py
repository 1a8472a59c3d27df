"""Which JobManager to talk to, and the files that TLS needs."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from reconciler.flink.errors import FlinkUnreachable

REST_PORT = 8081


@dataclass(frozen=True)
class Endpoint:
    """The REST service of one Flink cluster."""

    namespace: str
    name: str
    tls: bool = False
    port: int = REST_PORT

    @classmethod
    def of(cls, namespace: str, name: str, config: Mapping[str, str]) -> "Endpoint":
        """The endpoint of a cluster that was deployed with this flat configuration."""
        tls = config.get("security.ssl.rest.enabled", config.get("security.ssl.enabled", ""))
        port = config.get("rest.port", "").strip()
        return cls(
            namespace, name, tls.strip().lower() == "true", int(port) if port.isdecimal() else REST_PORT
        )

    @property
    def service(self) -> str:
        return f"{self.name}-rest"

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"


@dataclass(frozen=True)
class TlsFiles:
    """PEM files: whom to trust (else the system's roots), and who we are, for mutual TLS."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def context(self) -> ssl.SSLContext:
        try:
            stamps = tuple(file.stat().st_mtime_ns for file in (self.ca, self.cert, self.key) if file)
            return _load(self, stamps)
        except OSError as error:
            raise FlinkUnreachable(f"cannot load the TLS files for Flink's REST API: {error}") from error


@lru_cache(maxsize=4)
def _load(files: TlsFiles, _stamps: tuple[int, ...]) -> ssl.SSLContext:
    # The stamps are part of the cache key, so that a rotated certificate is picked up.
    context = ssl.create_default_context(cafile=files.ca)
    if files.cert:
        context.load_cert_chain(files.cert, files.key)
    return context

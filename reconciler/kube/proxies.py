"""Which HTTP proxy leads to the API server, by kubectl's rules. aiohttp ignores CIDRs in NO_PROXY."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_for(server: str, environment: Mapping[str, str]) -> str | None:
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    proxy = _variable(environment, f"{url.scheme}_proxy")
    exceptions = _variable(environment, "no_proxy").lower().replace(",", " ").split()
    if not proxy or is_loopback(server) or any(_covers(entry, host, port) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(server: str) -> bool:
    host = urlsplit(server).hostname or ""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _variable(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name.upper()) or environment.get(name, "")


def _address(host: str) -> _Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    name = entry.removesuffix(f":{port}") if entry.count(":") == 1 or "]:" in entry else entry
    if address := _address(host):
        try:
            return address in ipaddress.ip_network(name.strip("[]"), strict=False)
        except ValueError:
            return False
    name = name.removeprefix("*")
    return host.endswith(name) if name.startswith(".") else host == name or host.endswith(f".{name}")

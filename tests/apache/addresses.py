"""Where a scripted Flink must listen for Apache's operator, which calls NAME-rest.NAMESPACE:8081."""

import secrets

REST_PORT = 8081


def own_loopback() -> str:
    """Linux answers on all of 127.0.0.0/8, so each server can have the port to itself."""
    return f"127.{'.'.join(str(1 + secrets.randbelow(254)) for _ in range(3))}"


def rest_host(name: str, ns: str) -> str:
    return f"{name}-rest.{ns}"

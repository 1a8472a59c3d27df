"""Fixtures that run Apache's real operator. They skip where it cannot be had."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.apache.addresses import REST_PORT, own_loopback, rest_host
from tests.apache.process import ApacheOperator
from tests.apache.release import JARS, Unavailable, find_release
from tests.harness.client import Cluster
from tests.scripted.control import Scripted

# Apache's defaults would have the tests spend most of their time waiting.
_BRISK = {
    "kubernetes.operator.reconcile.interval": "3 s",
    "kubernetes.operator.observer.progress-check.interval": "1 s",
    "kubernetes.operator.observer.rest-ready.delay": "1 s",
}


class Incumbent(NamedTuple):
    cluster: Cluster
    ns: str
    flink: Scripted
    start: Callable[..., ApacheOperator]  # takes the names of the Flink clusters that it is to reach


@pytest.fixture(scope="session")
def release():
    try:
        return find_release()
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture
def apache(release):
    """Starts Apache's operator; the arguments are those of `ApacheOperator`."""
    if not release.logs:
        pytest.skip(f"These tests read the operator's log: add its log4j-slf4j-impl jar to {JARS}")
    started = []

    def start(cluster, ns, **options):
        started.append(ApacheOperator(release, cluster, ns, config=_BRISK, **options))
        return started[-1]

    yield start
    for each in started:
        each.kill()
        lines = [line[:400] for line in each.log.splitlines() if re.search(">>>|WARN|ERROR|Exception", line)]
        print("--- Apache's operator", *lines[-120:], sep="\n")  # pytest shows it if the test failed


@pytest.fixture
def incumbent(release, private_cluster, apache):
    """Apache's CRDs on a private control plane, and a scripted Flink that its operator can reach."""
    private_cluster.install_crds(release.crds())
    ns, address = "default", own_loopback()
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "flink", "namespace": ns}}
    private_cluster.create(account)

    def start(*names):
        return apache(private_cluster, ns, hosts=[rest_host(name, ns) for name in names], address=address)

    with Scripted(private_cluster.kubeconfig, ns, host=address, port=REST_PORT) as flink:
        yield Incumbent(private_cluster, ns, flink, start)
    assert not flink.overlaps

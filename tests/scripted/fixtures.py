"""The `scripted` fixture."""

from collections.abc import Iterator

import pytest

from tests.scripted.control import Scripted


@pytest.fixture
def scripted(cluster, ns) -> Iterator[Scripted]:
    """Plays the Flink pods of `ns`. Give `scripted.env` to the daemon. Two copies of a job fail the test."""
    with Scripted(cluster.kubeconfig, ns) as flink:
        yield flink
    assert not flink.overlaps

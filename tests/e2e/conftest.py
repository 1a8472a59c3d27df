"""End-to-end tests: files, the daemon as a process, a real cluster and real Flink pods."""

import pytest

from tests.harness.jobs import Job


@pytest.fixture
def deploy(node, node_ns, daemon, tmp_path):
    """Builds a manifest in the test's namespace and starts a daemon on its directory. Returns both."""

    def start(build, **spec):
        job = Job(node, tmp_path / "jobs", build(ns=node_ns, **spec))
        return job, daemon(job.directory)

    return start

"""Tests of session jobs and snapshots share one daemon, one namespace and one jar server."""

import pytest

from tests.harness.namespaces import namespace
from tests.harness.product import Daemon, environment
from tests.kinds.stage import Stage, allow_local_jars, jar_server
from tests.scripted.control import Scripted


@pytest.fixture(scope="package")
def jars():
    with jar_server() as server:
        yield server


@pytest.fixture(scope="package")
def stage_daemon(cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stage")
    with namespace(cluster) as ns, Scripted(cluster.kubeconfig, ns) as scripted:
        flags = ("--watch-namespace", ns, "--defaults", allow_local_jars(directory))
        # Failed upgrades keep their slots, and one test's must not hold up the next.
        flags += ("--max-concurrent-upgrades", 1000)
        daemon = Daemon(flags, environment(cluster.kubeconfig_for(ns), scripted.env), directory / "log")
        try:
            daemon.wait_ready()
            yield daemon, scripted
        finally:
            daemon.kill()


@pytest.fixture
def stage(cluster, stage_daemon, jars):
    daemon, scripted = stage_daemon
    made, logged = Stage(cluster, scripted, f"{jars.url}/job.jar"), len(daemon.log)
    yield made
    log, overlaps = daemon.log[logged:], list(scripted.overlaps)
    scripted.overlaps.clear()
    print(log[-6000:])
    made.clear()
    assert not overlaps
    assert "Traceback" not in log

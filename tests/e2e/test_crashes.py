"""`kill -9` of the daemon in the middle of an upgrade loses no state and leaves one job."""

import time

import pytest

from tests.harness.jobs import PATIENCE
from tests.harness.manifests import application
from tests.harness.node.counts import breaks

pytestmark = [pytest.mark.pods, pytest.mark.soak]

# The request to the API server after which the daemon dies. Calls to Flink pass through it too.
CRASH_POINTS = {
    "savepoint": [
        ("update", "flinkdeployments/status"),
        ("create", "services/proxy"),
        ("delete", "deployments"),
        ("create", "configmaps"),
        ("create", "deployments"),
    ],
    "last-state": [
        ("update", "flinkdeployments/status"),
        ("delete", "deployments"),
        ("create", "configmaps"),
        ("create", "deployments"),
    ],
}


@pytest.mark.parametrize("mode", CRASH_POINTS)
def test_upgrade_survives_a_killed_daemon(deploy, daemon, mode):
    job, running = deploy(application, ha=True, job={"upgradeMode": mode})
    for nonce, point in enumerate(CRASH_POINTS[mode], 1):
        mark, old = job.wait_checkpointed(), job.pods("jobmanager")
        seen = len(job.node.writes(job.ns))

        # Not through the file: waiting for the edit to arrive would miss the first points.
        job.node.patch(job.kind, job.ns, job.name, {"spec": {"restartNonce": nonce}})
        kill_after(running, point, lambda seen=seen: job.node.writes(job.ns)[seen:])
        running = daemon(job.directory)
        job.wait_counting()

        job.assert_went_on_from(mark)
        (job_manager,) = job.pods("jobmanager")
        assert job_manager not in old
        jobs = job.node.flink(job.ns, job.name, "/jobs/overview")["jobs"]
        assert [each["state"] for each in jobs] == ["RUNNING"]
    if mode == "savepoint":
        assert breaks(job.counts()) == []


def kill_after(daemon, point, writes):
    """Polls far faster than `eventually`, since the next request is milliseconds away."""
    deadline = time.monotonic() + PATIENCE
    while point not in {(write.verb, write.resource) for write in writes()}:
        assert time.monotonic() < deadline, f"the daemon never got to {point}"
        time.sleep(0.002)
    daemon.kill()

"""A crash loop on real pods, as Prometheus and a receiver see it."""

import time

import pytest

from reconciler.state.health import CRASH_LOOP_WINDOW
from tests.harness.jobs import PATIENCE, Job
from tests.harness.manifests import application
from tests.harness.monitoring import metric
from tests.harness.prometheus import prometheus
from tests.harness.receivers import Inbox
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.pods, pytest.mark.soak]

LOOP = "FlinkJobIsCrashLooping"


def test_a_job_that_starts_to_crash_loop_is_named_once_and_so_is_its_recovery(
    node, node_ns, daemon, tmp_path
):
    """The job fails while it cannot write its journal. All times but the recovery's are the defaults."""
    job = Job(node, tmp_path / "jobs", application(ns=node_ns))
    journal = node.storage / "journals" / node_ns
    with Inbox() as inbox:
        running = daemon(
            job.directory, "--defaults", inbox.defaults(tmp_path, {"webhook": {}}, recovery_time="30 s")
        )
        with prometheus(tmp_path, running.port, interval="30s") as server:
            mark = job.wait_checkpointed()
            query = f'flink_reconciler_job_restarts_total{{name="{job.name}"}}'
            eventually(lambda: server.get("/api/v1/query", query=query)["data"]["result"], PATIENCE)
            eventually(lambda: metric(running, "job_last_checkpoint_timestamp_seconds") > mark.time - 120)
            assert (inbox.told(), metric(running, "job_restarts_total")) == ([], 0)

            kept = journal.rename(journal.with_suffix(".kept"))
            try:
                eventually(lambda: _put_a_folder_at(journal))
                began = time.time()
                eventually(lambda: (LOOP, job.name) in server.firing(), 120)
                alerted = time.time() - began
                (message,) = eventually(lambda: inbox.of("webhook"), max(120 - alerted, 1))
                assert "Is a directory" in message.body["data"]["cause"]
                time.sleep(max(began + 120 - time.time(), 0))
                assert (inbox.told(), job.status["lifecycleState"]) == (
                    [("firing", LOOP, job.name)],
                    "STABLE",
                )
                assert (LOOP, job.name) in server.firing()
            finally:
                journal.rmdir()
                kept.replace(journal)
            mended = time.time()
        eventually(lambda: len(inbox.told()) > 1, CRASH_LOOP_WINDOW + PATIENCE)
    assert inbox.told() == [("firing", LOOP, job.name), ("resolved", LOOP, job.name)]
    assert job.wait_counting().birth == mark.birth
    print(
        f"notified after {message.time - began:.0f} s, alert after {alerted:.0f} s, "
        f"resolved {inbox.of('webhook')[1].time - mended:.0f} s after the cause was removed; "
        f"{metric(running, 'job_restarts_total'):.0f} restarts counted"
    )


def _put_a_folder_at(path):
    """The job writes the file anew ten times a second."""
    path.unlink(missing_ok=True)
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True


def test_a_rescale_is_no_restart(deploy):
    config = {"jobmanager.scheduler": "adaptive", "kubernetes.operator.reconcile.interval": "1 s"}
    job, running = deploy(application, flinkConfiguration=config)
    job.wait_checkpointed()
    (vertex,) = [each["id"] for each in job.flink()["vertices"] if "counter" in each["name"]]
    job.edit(flinkConfiguration={"pipeline.jobvertex-parallelism-overrides": f"{vertex}:2"})
    eventually(lambda: job.flink("/metrics?get=numRestarts")[0]["value"] == "1", PATIENCE)
    job.wait_checkpointed()
    passes = metric(running, "reconcile_duration_seconds_count")
    eventually(lambda: metric(running, "reconcile_duration_seconds_count") > passes + 7)
    assert (metric(running, "job_running"), metric(running, "job_restarts_total")) == (1, 0)

"""The counting job keeps its state through each way of restarting or rescaling it."""

import pytest

from tests.harness.jobs import PATIENCE
from tests.harness.manifests import application, version
from tests.harness.node.counts import breaks
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.pods, pytest.mark.soak]


@pytest.mark.parametrize("ha", [True, False], ids=["ha", "no-ha"])
def test_last_state_upgrade_then_suspend_and_resume(deploy, ha):
    job, _ = deploy(application, ha=ha, job={"upgradeMode": "last-state"})

    mark, pods = job.wait_checkpointed(), job.pods("jobmanager")
    job.edit(image="flink:1.20-b")
    job.wait_counting()
    assert job.pods("jobmanager") != pods
    job.assert_went_on_from(mark)
    assert not list(job.node.storage.glob(f"{job.ns}/*/savepoints/*"))

    mark = job.wait_checkpointed()
    suspend_and_resume(job)
    job.assert_went_on_from(mark)


def test_savepoint_suspend_and_resume_then_flink_1_20_to_2_2(deploy):
    job, _ = deploy(application, ha=True)
    job.wait_counting()

    suspend_and_resume(job)
    # A new Flink version takes a savepoint even when the spec asks for last-state.
    job.edit(**version("2.2"), job={"upgradeMode": "last-state"})
    job.wait_counting()

    assert job.status["clusterInfo"]["flink-version"].startswith("2.2.")
    assert breaks(job.counts()) == []


def test_vertex_overrides_rescale_in_place(deploy):
    config = {"jobmanager.scheduler": "adaptive", "jobmanager.adaptive-scheduler.scaling-interval.min": "1 s"}
    job, _ = deploy(application, flinkConfiguration=config)
    mark, pods = job.wait_checkpointed(), job.pods()

    job.edit(flinkConfiguration={"pipeline.jobvertex-parallelism-overrides": f"{counter(job)['id']}:2"})
    wait_for_parallelism(job, 2)

    assert job.pods() == pods
    job.assert_went_on_from(mark)


def test_reactive_mode_follows_the_scale_subresource(deploy):
    config = {"scheduler-mode": "reactive", "jobmanager.adaptive-scheduler.scaling-interval.min": "1 s"}
    job, _ = deploy(application, mode="standalone", flinkConfiguration=config)
    mark, pods = job.wait_checkpointed(), job.pods()

    job.node.patch(job.kind, job.ns, job.name, {"spec": {"replicas": 2}}, "scale")
    wait_for_parallelism(job, 4)

    assert pods.items() < job.pods().items()
    job.assert_went_on_from(mark)


def test_killed_job_manager_recovers_through_ha(deploy):
    job, _ = deploy(application, ha=True)
    mark, (victim,) = job.wait_checkpointed(), job.pods("jobmanager")

    job.node.delete("Pod", job.ns, victim, grace=0)
    eventually(lambda: job.flink("/checkpoints")["latest"]["restored"], PATIENCE)
    job.wait_counting()

    job.assert_went_on_from(mark)


def test_batch_job_finishes_and_is_not_run_again(deploy, daemon):
    job, first = deploy(application, job={"args": ["--limit", "20"], "upgradeMode": "stateless"})
    eventually(lambda: job.status["jobStatus"]["state"] == "FINISHED", PATIENCE)
    job.wait_for("STABLE")
    pods = job.pods("jobmanager")

    first.stop()
    daemon(job.directory)
    job.edit(job={"allowNonRestoredState": True})
    job.wait_for("STABLE")

    assert job.pods("jobmanager") == pods
    assert [line.count for line in job.counts()] == list(range(1, 21))


def suspend_and_resume(job):
    job.edit(job={"state": "suspended"})
    job.wait_for("SUSPENDED")
    eventually(lambda: not job.pods("taskmanager"), PATIENCE)
    job.edit(job={"state": "running"})
    job.wait_counting()


def counter(job):
    return next(vertex for vertex in job.flink()["vertices"] if "counter" in vertex["name"])


def wait_for_parallelism(job, wanted):
    eventually(lambda: counter(job)["tasks"]["RUNNING"] == wanted, PATIENCE, what=f"{wanted} tasks")
    job.wait_counting()

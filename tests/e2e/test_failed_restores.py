"""A job that cannot restore says why in Flink's words, and each way out starts it."""

import json

import pytest

from tests.e2e.steps import QUICK, labelled, wait_version
from tests.harness.jobs import PATIENCE
from tests.harness.manifests import application, edited, write
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.pods, pytest.mark.soak]

CAUSE = "Cannot map checkpoint/savepoint state"


def break_the_restore(job):
    """The JobManager exits a moment after the failure. The cause must outlast it."""
    mark = job.wait_counting()
    job.edit(job=labelled("new", "--uid", "another"))

    def restarts():
        pods = job.node.list("Pod", job.ns, "component=jobmanager")
        return sum(pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods)

    eventually(restarts, PATIENCE)
    # Under HA the next JobManager stays up. Without HA it exits too, maybe before any probe has seen it.
    eventually(lambda: restarts() > 1 or job.node.flink(job.ns, job.name, "/overview"), PATIENCE)
    job.wait_error(CAUSE)
    return mark


def test_allowing_non_restored_state_starts_the_job(deploy):
    job, _ = deploy(application, ha=True, flinkConfiguration=QUICK)
    mark = break_the_restore(job)

    job.edit(job={"allowNonRestoredState": True})

    assert wait_version(job, "new").birth != mark.birth
    assert not job.status.get("error")


def test_giving_the_state_up_starts_the_job(deploy):
    job, _ = deploy(application, flink="2.2", mode="standalone", flinkConfiguration=QUICK)
    mark = break_the_restore(job)

    job.edit(job={"upgradeMode": "stateless"})

    first = wait_version(job, "new")
    assert (first.birth != mark.birth, first.count) == (True, 1)


def test_the_cause_is_told_under_the_adaptive_scheduler_too(deploy):
    """This JobManager outlives the failure, and on Flink 2 names it only in the job's result."""
    job, _ = deploy(application, flink="2.2", flinkConfiguration=QUICK | {"jobmanager.scheduler": "adaptive"})
    mark = job.wait_counting()

    job.edit(job=labelled("new", "--uid", "another"))

    job.wait_error(CAUSE)
    job.revert()
    job.wait_counting()
    job.assert_went_on_from(mark)


def test_plan_warns_of_a_new_image_while_non_restored_state_is_allowed(deploy, cli, tmp_path):
    spec = {"flinkConfiguration": QUICK, "job": {"allowNonRestoredState": True}}
    change = {"image": "flink:1.20-b", "job": labelled("new", "--uid", "another")}
    job, _ = deploy(application, **spec)
    mark = job.wait_counting()

    proposed = write(tmp_path / "proposed" / "counter.yaml", edited(application(ns=job.ns, **spec), **change))
    (planned,) = json.loads(cli("plan", proposed, "-o", "json").stdout)["resources"]
    assert "non-restored-state" in {risk["code"] for risk in planned["risks"]}

    job.edit(**change)
    assert wait_version(job, "new").birth != mark.birth

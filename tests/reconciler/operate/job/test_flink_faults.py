"""A JobManager that fails, hangs or dies in the middle of an upgrade."""

import pytest

from tests.harness.handle import LAST_STATE, NEW_IMAGE, OLD_IMAGE, options


@pytest.mark.parametrize(
    ("fault", "call"),
    [
        ("lose_reply", "stop"),
        pytest.param("refuse", "stop", marks=pytest.mark.soak),
        pytest.param("lose_reply", "poll_savepoint", marks=pytest.mark.soak),
        pytest.param("hang", "stop", marks=pytest.mark.soak),
    ],
)
def test_one_bad_exchange_gives_one_savepoint_and_one_restart(deploy, fault, call):
    job = deploy(flinkConfiguration=options(flink__client__timeout="2 s"))
    getattr(job.flink, fault)(call, times=1)
    job.edit(image=NEW_IMAGE)
    job.settle(2)
    assert [job.last.restored] == job.flink.savepoints


@pytest.mark.soak
def test_a_lost_reply_to_a_cancel_loses_no_state(deploy):
    job = deploy(job=LAST_STATE)
    job.flink.lose_reply("cancel")
    job.edit(image=NEW_IMAGE)
    job.settle(2).flink.assert_state_kept()


def test_a_failed_savepoint_leaves_the_job_running_and_a_revert_clears_the_error(deploy):
    job = deploy()
    pods = job.pods()
    job.flink.fail_savepoints()
    job.edit(image=NEW_IMAGE)
    job.complains("No space left on device")
    assert job.event("SavepointError")["type"] == "Warning"
    job.edit(image=OLD_IMAGE)
    job.settle(1)
    assert (job.pods(), job.error) == (pods, "")


@pytest.mark.soak
def test_a_failed_savepoint_is_tried_again(deploy):
    job = deploy()
    job.flink.fail_savepoints()
    job.edit(image=NEW_IMAGE)
    job.complains("No space left on device")
    job.flink.heal()
    assert job.settle(2).last.source == "savepoint"


def test_a_stop_that_fails_after_its_savepoint_restores_from_that_savepoint(deploy):
    job = deploy(ha=True)
    job.flink.fail_stops()
    job.edit(image=NEW_IMAGE)
    assert [job.settle(2).last.restored] == job.flink.savepoints


def test_a_savepoint_that_takes_too_long_is_named_and_nothing_is_removed(deploy):
    job = deploy(flinkConfiguration={"execution.checkpointing.timeout": "500 ms"})
    pods = job.pods()
    job.flink.hold_savepoints()
    job.edit(image=NEW_IMAGE)
    job.complains("savepoint", "JobManager's log")
    assert ("Stalled" in job.conditions, job.pods()) == (True, pods)
    job.flink.heal()
    job.settle(2).flink.assert_state_kept()


def test_a_jobmanager_killed_in_mid_savepoint_under_ha_loses_nothing(deploy):
    job = deploy(ha=True)
    job.flink.hold_savepoints()
    job.edit(image=NEW_IMAGE)
    job.wait(lambda: job.flink.writes)
    job.flink.kill()
    job.flink.heal()
    job.wait(lambda: job.last.image == NEW_IMAGE)
    job.settle().flink.assert_state_kept()


@pytest.mark.parametrize("ha", [True, False])
def test_a_savepoint_whose_outcome_died_with_the_jobmanager_blocks(deploy, ha):
    job = deploy(ha=ha)
    job.flink.hold_savepoints()
    job.edit(image=NEW_IMAGE)
    job.wait(lambda: job.flink.writes)
    job.flink.refuse(status=503)
    job.flink.site.savepoint_fate = "ok"
    job.wait(lambda: job.flink.savepoints and not any(job.flink.jobs[0].id in c for c in job.children()))
    job.flink.kill()
    job.flink.heal()
    job.complains("initialSavepointPath")
    assert NEW_IMAGE not in [start.image for start in job.flink.starts]
    job.edit(job={"initialSavepointPath": job.flink.savepoints[0].path, "savepointRedeployNonce": 1})
    job.wait(lambda: job.last.image == NEW_IMAGE)
    assert job.settle().last.restored == job.flink.savepoints[0]


@pytest.mark.parametrize("mode", ["native", "standalone"])
def test_a_jobmanager_killed_as_its_job_stops_is_not_started_from_the_deleted_checkpoint(deploy, mode):
    job = deploy(ha=True, mode=mode)
    job.flink.kill_at_job_end()
    job.edit(image=NEW_IMAGE)
    job.wait(lambda: "Stalled" in job.conditions)
    assert ("initialSavepointPath" in job.error, "chk-" in job.error) == (True, False), job.error
    assert len(job.flink.starts) == 1
    job.edit(job={"initialSavepointPath": job.flink.savepoints[0].path, "savepointRedeployNonce": 1})
    job.settle(2).flink.assert_state_kept()


def test_a_hung_jobmanager_without_ha_is_waited_for_and_delays_nobody(deploy):
    job, other = deploy(flinkConfiguration=options(flink__client__timeout="1 s")), deploy()
    job.flink.hang()
    job.wait(lambda: job.status["jobStatus"]["state"] == "RECONCILING")
    job.edit(image=NEW_IMAGE, flinkConfiguration=options(deployment__readiness__timeout="1 s"))
    other.edit(image=NEW_IMAGE)
    other.settle(2)
    job.complains("does not answer")
    assert job.sources == ["empty"]
    job.flink.heal()
    assert job.settle(2).last.source == "savepoint"

"""A blue/green deployment keeps one colour in service, and records only a spec that works."""

import itertools

import pytest

from desired.api.resource import Resource
from tests.harness.handle import MISSING_IMAGE, NEW_IMAGE, OLD_IMAGE, Handle, options
from tests.harness.manifests import blue_green, edited

_numbers = itertools.count(1)


class Pair(Handle):
    def colour(self, colour):
        return self.scripted.of(f"{self.name}-{colour}", self.ns)

    def child(self, colour):
        return self.cluster.get("FlinkDeployment", self.ns, f"{self.name}-{colour}")

    def edit_job(self, **spec):
        self.edit(template={"spec": spec})

    def serves(self, colour, condition="Ready"):
        self.wait(
            lambda: (
                self.status["blueGreenState"] == f"ACTIVE_{colour.upper()}" and condition in self.conditions
            )
        )
        return self

    def says(self, *words):
        """Wait until the Ready condition's message has these words."""

        def message():
            return next(each["message"] for each in self.status["conditions"] if each["type"] == "Ready")

        self.wait(lambda: all(word in message() for word in words))

    def poke_child(self, colour):
        """Have the colour's own loop look at its job now."""
        labels = {"poked": str(next(_numbers))}
        self.cluster.patch(
            "FlinkDeployment", self.ns, f"{self.name}-{colour}", {"metadata": {"labels": labels}}
        )

    @property
    def recorded_image(self):
        return Resource(self.get()).reconciled_spec["template"]["spec"]["image"]

    @property
    def backend(self):
        rule = self.cluster.get("Ingress", self.ns, self.name)["spec"]["rules"][0]
        return rule["http"]["paths"][0]["backend"]["service"]["name"]


@pytest.fixture
def pair(cluster, bench):
    made = []

    def make(configuration=None, **template):
        manifest = blue_green(f"pair{next(_numbers)}", bench.ns, **template)
        manifest = edited(manifest, ingress={"template": "{{name}}.example.com"}, configuration=configuration)
        made.append(Pair(cluster, bench.scripted, manifest))
        return made[-1].create().serves("blue")

    yield make
    for handle in made:
        print(handle.describe())
        handle.delete()
    assert "Traceback" not in bench.daemon.log


def test_a_change_moves_state_and_traffic_to_the_other_colour_and_back(pair):
    both = pair(options(bluegreen__deployment_deletion__delay="2 s"))
    blue, green = both.colour("blue"), both.colour("green")
    assert both.backend == f"{both.name}-blue-rest"

    both.edit_job(image=NEW_IMAGE)
    both.wait(lambda: green.running)
    assert blue.running
    both.serves("green")
    assert (green.starts[0].path, green.starts[0].birth) == (blue.savepoints[0].path, blue.starts[0].birth)
    assert (both.backend, both.recorded_image) == (f"{both.name}-green-rest", NEW_IMAGE)
    assert both.child("blue") is None

    both.edit_job(image=OLD_IMAGE)
    both.serves("blue")
    assert (blue.starts[-1].path, blue.starts[-1].birth) == (green.savepoints[0].path, blue.starts[0].birth)

    both.delete()
    both.wait(lambda: both.child("blue") is None and both.cluster.get("Ingress", both.ns, both.name) is None)


def in_the_delay(pair, delay="6 s"):
    """Green is stable, and its own loop will not look at it again for a minute."""
    both = pair(options(bluegreen__deployment_deletion__delay=delay))
    both.edit_job(image=NEW_IMAGE)
    both.wait(lambda: both.child("green")["status"]["reconciler"].get("checkpointed"))
    both.says("the delay")
    return both


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("keep_restarting", "RESTARTING"), ("fail_job", "FAILED"), ("refuse", "does not say")],
)
def test_the_old_colour_stays_unless_the_new_jobmanager_says_that_its_job_runs(pair, fault, cause):
    both = in_the_delay(pair)
    getattr(both.colour("green"), fault)()
    both.says("to become stable", cause)
    assert both.colour("blue").running
    assert (both.backend, both.recorded_image) == (f"{both.name}-blue-rest", OLD_IMAGE)
    assert "Ready" not in both.conditions

    both.colour("green").heal()
    both.edit_job(image=OLD_IMAGE)
    both.serves("blue")
    assert (both.child("green"), len(both.colour("blue").starts)) == (None, 1)


def test_the_delay_begins_again_if_the_new_job_restarted_in_it(pair):
    both = in_the_delay(pair)
    began = both.status["deploymentReadyTimestamp"]
    both.colour("green").count_restarts(1)
    both.wait(lambda: both.status.get("deploymentReadyTimestamp", began) > began)
    assert both.colour("blue").running
    both.serves("green")


def test_a_colour_that_is_given_up_stays_while_it_is_the_only_one_that_runs(pair):
    both = in_the_delay(pair, "10 min")
    both.colour("blue").fail_job()
    both.edit_job(image=OLD_IMAGE)
    both.says("green runs on")
    both.poke_child("blue")
    both.complains("The job failed")
    both.says("The job failed", "green runs on")
    assert both.colour("green").running

    both.edit_job(restartNonce=1)
    both.serves("blue")
    assert both.child("green") is None


def test_a_redeploy_records_the_state_that_it_leaves_and_can_go_back_to_it(pair):
    both = pair()
    birth = both.colour("blue").starts[0].birth
    path = both.scripted.plant_savepoint(f"file:///saved/{both.name}").path
    both.edit_job(job={"initialSavepointPath": path, "savepointRedeployNonce": 1})
    left = both.serves("green").status["reconciler"]["left"]["point"]["path"]
    assert both.colour("green").starts[0].birth != birth
    assert left in both.event("StateLeft")["message"]

    both.edit_job(job={"initialSavepointPath": left, "savepointRedeployNonce": 2})
    assert both.serves("blue").colour("blue").starts[-1].birth == birth


@pytest.mark.parametrize("nonce", [None, 1])
def test_a_revert_takes_back_a_redeploy_in_place_that_never_ran(pair, nonce):
    both = pair(job={"savepointRedeployNonce": nonce})
    both.edit_job(job={"state": "suspended"})
    both.serves("blue").edit_job(
        job={"state": "running", "initialSavepointPath": "file:///tpyo", "savepointRedeployNonce": 2}
    )
    both.complains("tpyo")
    both.edit_job(job={"initialSavepointPath": None, "savepointRedeployNonce": nonce})
    blue = both.serves("blue").colour("blue")
    assert blue.starts[-1].path == blue.savepoints[0].path


@pytest.mark.parametrize("fault", ["fail_savepoints", "refuse"])
def test_a_stateless_start_is_not_held_up_by_a_savepoint_that_cannot_be_had(pair, fault):
    both = pair()
    getattr(both.colour("blue"), fault)()
    both.edit_job(image=NEW_IMAGE, job={"upgradeMode": "stateless"})
    assert both.event("StateLeft")["type"] == "Warning"
    assert both.serves("green").colour("green").starts[0].source == "empty"


def test_each_colour_runs_one_job_from_the_other_ones_savepoint_under_zookeeper(pair):
    both = pair(ha="zookeeper")
    blue, green = both.colour("blue"), both.colour("green")
    both.edit_job(image=NEW_IMAGE)
    both.serves("green").edit_job(image=OLD_IMAGE)
    both.serves("blue")
    assert [start.path for start in blue.starts] == [None, green.savepoints[0].path]
    assert (len(blue.jobs), both.scripted.overlaps) == (1, [])


def test_a_revert_recovers_from_a_version_that_runs_but_cannot_snapshot(pair):
    both = pair()
    blue, green = both.colour("blue"), both.colour("green")
    green.fail_checkpoints()
    green.fail_savepoints()
    both.edit_job(image=NEW_IMAGE)
    both.serves("green").edit_job(image=OLD_IMAGE)
    both.wait(lambda: green.starts[-1].image == OLD_IMAGE)
    green.heal()
    both.serves("green")
    assert green.starts[-1].path == blue.savepoints[0].path


def test_a_broken_colour_is_given_up_and_its_spec_is_not_recorded(pair):
    both = pair(
        options(bluegreen__abort__grace_period="6 s"),
        flinkConfiguration=options(job__savepoint_on_deletion=True),
    )
    both.edit_job(image=MISSING_IMAGE)
    both.complains("did not become stable", "ImagePullBackOff")
    both.serves("blue", "Stalled").wait(lambda: both.child("green") is None)
    assert (both.recorded_image, both.backend) == (OLD_IMAGE, f"{both.name}-blue-rest")

    both.edit_job(image=OLD_IMAGE)
    both.serves("blue")
    assert len(both.colour("blue").starts) == 1


def test_a_failed_savepoint_does_not_record_the_spec(pair):
    both = pair()
    both.colour("blue").fail_savepoints()
    both.edit_job(image=NEW_IMAGE)
    both.complains("The savepoint failed")
    assert (both.recorded_image, both.child("green")) == (OLD_IMAGE, None)

    both.colour("blue").heal()
    both.edit_job(job={"parallelism": 2})
    assert both.serves("green").recorded_image == NEW_IMAGE


def test_ignored_changes_and_suspension_stay_on_the_active_colour(pair):
    both = pair()
    blue = both.colour("blue")
    both.edit_job(job={"allowNonRestoredState": True})
    both.serves("blue")
    assert both.child("blue")["spec"]["job"]["allowNonRestoredState"]
    assert len(blue.starts) == 1

    both.edit_job(job={"state": "suspended"})
    both.serves("blue")
    assert both.child("blue")["status"]["lifecycleState"] == "SUSPENDED"
    both.edit_job(job={"state": "running"})
    both.serves("blue")
    assert [start.source for start in blue.starts] == ["empty", "savepoint"]
    assert not both.colour("green").starts


@pytest.mark.soak
def test_a_revert_in_mid_transition_keeps_the_old_colour(pair):
    both = pair()
    both.edit_job(image=MISSING_IMAGE)
    both.wait(lambda: both.child("green"))
    both.edit_job(image=OLD_IMAGE)
    both.serves("blue")
    assert both.child("green") is None
    assert len(both.colour("blue").starts) == 1


@pytest.mark.soak
def test_a_fix_for_a_failed_job_restores_its_checkpoint_in_place(pair):
    both = pair()
    blue = both.colour("blue")
    blue.checkpoint()
    blue.fail_job()
    both.poke_child("blue")
    both.complains("The job failed")
    both.edit_job(image=NEW_IMAGE)
    both.serves("blue")
    assert blue.starts[-1].image == NEW_IMAGE
    blue.assert_state_kept()


def test_a_deleted_stateful_colour_is_not_started_empty(pair):
    both = pair()
    both.cluster.delete("FlinkDeployment", both.ns, f"{both.name}-blue")
    both.complains("was deleted", "savepointRedeployNonce")
    assert both.child("blue") is None

    path = f"file:///saved/{both.name}"
    state = both.scripted.plant_savepoint(path)
    both.edit_job(job={"initialSavepointPath": path, "savepointRedeployNonce": 1})
    both.serves("blue")
    assert both.colour("blue").starts[-1].birth == state.birth


def test_a_deleted_colour_is_replaced_once_its_state_is_given_up(pair):
    both = pair()
    both.cluster.delete("FlinkDeployment", both.ns, f"{both.name}-blue")
    both.complains("was deleted", "upgradeMode: stateless")
    both.edit_job(job={"upgradeMode": "stateless"})
    assert [start.source for start in both.serves("blue").colour("blue").starts] == ["empty", "empty"]


@pytest.mark.soak
def test_a_path_given_before_the_first_run_is_used_and_a_nonce_that_returns_rewinds_nothing(pair):
    both = pair(job={"state": "suspended", "savepointRedeployNonce": 1})
    path = f"file:///saved/{both.name}"
    state = both.scripted.plant_savepoint(path)
    both.edit_job(job={"state": "running", "initialSavepointPath": path})
    both.serves("blue")

    for nonce in (None, 1):
        both.edit_job(job={"savepointRedeployNonce": nonce})
        both.serves("blue")
    assert [start.birth for start in both.colour("blue").starts] == [state.birth]
    assert not both.colour("green").starts

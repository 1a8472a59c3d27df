"""Random edits, reverts, crashes, lost replies and job failures never cost a stateful job its state."""

import json

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from desired.status import reconciled_spec, record_of
from tests.harness.manifests import application, merged
from tests.model.passes import Passes
from tests.model.simulation import Simulation

OPTION = "kubernetes.operator."
HA = {"high-availability.type": "kubernetes", "high-availability.storageDir": "file:///ha"}
EDITS = [
    *({"image": f"flink:{tag}"} for tag in ("a", "b", "c", "missing", "throwing", "flapping")),
    *({"job": {"upgradeMode": mode}} for mode in ("savepoint", "last-state", "stateless", None)),
    *({"flinkVersion": version} for version in ("v1_20", "v2_2")),
    {"job": {"parallelism": 0}},
    {"job": {"parallelism": 2}},
    {"flinkConfiguration": HA},
    {"flinkConfiguration": dict.fromkeys(HA)},
    {"flinkConfiguration": {"execution.checkpointing.dir": "file:///elsewhere"}},
    {"flinkConfiguration": {OPTION + "job.restart.failed": "true"}},
    {"flinkConfiguration": {OPTION + "job.upgrade.last-state.job-cancel.enabled": "true"}},
    {
        "flinkConfiguration": HA
        | {OPTION + "deployment.rollback.enabled": "true", OPTION + "deployment.readiness.timeout": "10 s"}
    },
]


class Lifecycle(RuleBasedStateMachine):
    """`known` is the newest saved state that Flink had when it last answered a pass."""

    @initialize(ha=st.booleans(), mode=st.sampled_from(["savepoint", "last-state"]), warm=st.integers(0, 6))
    def create(self, ha, mode, warm):
        self.resource = application("a", "ns", ha=ha, job={"upgradeMode": mode})
        self.resource["metadata"] |= {"uid": "uid", "generation": 1}
        self.history = [self.resource["spec"]]
        self.world = Simulation(self.check_start)
        self.passes = Passes(self.world, self.resource)
        self.known = None
        self.declared = "stateless"
        self.booted = set()
        self.state_was_at_risk = False
        self.run_for(warm)

    def is_stateless(self, job):
        """Leaving the mode out gives up no state: the one last declared still counts."""
        return job.get("upgradeMode", self.declared) == "stateless"

    def check_start(self, run):
        deployment, first_boot = run.deployment, run.deployment.launch not in self.booted
        self.booted.add(deployment.launch)
        if self.is_stateless(deployment.side.job):
            self.known = self.known if deployment.ha and not first_boot else None
        elif not (first_boot or deployment.ha):
            # Flink's own doing, and the documented limit; but not once a stop is recorded.
            record = record_of(self.resource)
            if "stop" not in record and record["standing"] != "Final":
                self.known = None
        elif self.known:
            assert run.value.birth == self.known.birth, "started empty"
            assert run.value.count >= self.known.count, "started from older state"

    def one_pass(self, actions_done=None):
        seen, run = self.passes.observe(), self.world.run
        actions = self.passes.write(seen)
        record = record_of(self.resource)
        if accepted := reconciled_spec(self.resource):
            self.declared = accepted["job"].get("upgradeMode", self.declared)
        if seen.flink.job and run.latest and record["phase"] == "Deployed" and "stop" not in record:
            self.known = self.world.storage[run.latest.path][1]
        if self.is_stateless(self.resource["spec"]["job"]) and record["phase"] != "Deployed":
            self.known = None
            # Its pods go with no savepoint, so a revert that comes now has nothing to start from.
            self.state_was_at_risk |= record.get("standing") == "Advanced"
        for action in actions[:actions_done]:
            if not self.passes.act(action):
                break

    def commit(self, spec):
        if spec != self.resource["spec"]:
            self.resource["spec"] = spec
            self.resource["metadata"]["generation"] += 1
            self.history.append(spec)

    @rule(edit=st.sampled_from(EDITS), then=st.integers(0, 8))
    def edit(self, edit, then):
        self.commit(merged(self.resource["spec"], edit))
        self.run_for(then)

    @rule(state=st.sampled_from(["suspended", "running"]), then=st.integers(0, 8))
    def suspend_or_resume(self, state, then):
        self.edit({"job": {"state": state}}, then)

    @rule(back=st.integers(1, 3), then=st.integers(0, 8))
    def revert(self, back, then):
        self.commit(self.history[max(len(self.history) - 1 - back, 0)])
        self.run_for(then)

    @rule(rounds=st.integers(1, 8))
    def run_for(self, rounds):
        for _ in range(rounds):
            self.one_pass()
            self.world.tick()

    @rule(actions_done=st.integers(0, 2), down_for=st.integers(0, 4))
    def crash(self, actions_done, down_for):
        """With every action done this is a lost reply: the next pass knows only the status."""
        self.one_pass(actions_done)
        for _ in range(down_for):
            self.world.tick()

    @rule(ending=st.sampled_from(["FAILED", "CANCELED"]))
    def end_job(self, ending):
        if self.world.live and self.world.deployment:
            self.world.end(ending)
            if record_of(self.resource).get("stop") == "last-state":
                self.note_risk()  # Flink drops the HA metadata that the stop relies on

    @rule()
    def kill_jobmanager(self):
        if self.world.deployment:
            self.note_risk()
            self.world.run = None

    @rule()
    def delete_deployment(self):
        self.note_risk()
        self.world.delete_deployment()

    def note_risk(self):
        """Only the JobManager knew the newest state."""
        self.state_was_at_risk |= not self.world.ha_jobs

    @rule(fault=st.sampled_from(["silent", "savepoints_fail", "main_throws", "slow"]), on=st.booleans())
    def switch(self, fault, on):
        setattr(self.world, fault, on)

    def teardown(self):
        if not hasattr(self, "world"):
            return
        self.world.silent = self.world.savepoints_fail = self.world.main_throws = self.world.slow = False
        self.run_for(30)
        self.world.now += 600
        self.run_for(12)
        before = self.resource["status"]
        self.one_pass()
        status, spec = self.resource["status"], self.resource["spec"]
        if "error" in status or "throwing" in spec["image"]:
            self.check_excuse(status, spec)
            return
        assert status == before, "a write at rest"
        assert any(c["type"] == "Ready" and c["status"] == "True" for c in status["conditions"]), status
        if spec["job"].get("state") == "suspended":
            assert self.world.run is None
        else:
            assert self.world.run.state == "RUNNING"
            assert self.world.deployment.side.spec["image"] == spec["image"]

    def check_excuse(self, status, spec):
        reason = json.loads(status.get("error", '{"type": null}'))["type"]
        if reason in {"RestoreFailed", "UpgradeFailed"}:
            assert self.state_was_at_risk, status["error"]
        elif reason in {"ImagePullBackOff", "Timeout"}:
            assert spec["image"] in {"flink:missing", "flink:flapping"}, status["error"]
        elif reason == "JobMissing":
            assert self.world.deployment.ended
        elif reason == "JobException":
            assert status["jobStatus"]["state"] == "FAILED"
        else:
            assert reason in {"ValidationError", "Held", "RolledBack", None}, status["error"]


@pytest.mark.parametrize("runs", [120, pytest.param(1500, marks=pytest.mark.soak)])
def test_state_survives_and_the_job_converges_or_says_why(runs):
    profile = settings(
        max_examples=runs,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        report_multiple_bugs=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Lifecycle, settings=profile)

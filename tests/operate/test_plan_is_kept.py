"""For each row of the rule table, the operate loop does what `plan` said. One commit makes all the edits."""

import json
from dataclasses import dataclass

import pytest

from desired.kinds import BLUE_GREEN, DEPLOYMENT
from diffing.rules import RULES
from tests.harness.manifests import edited, merged, write
from tests.harness.namespaces import namespace
from tests.harness.product import Daemon, environment, run_command
from tests.harness.waiting import eventually
from tests.operate.handle import Handle
from tests.operate.rule_cases import CASES, SAVEPOINT
from tests.scripted.control import Scripted

STUCK = "first-restore-path"
SOURCES = {"savepoint": "savepoint", "checkpoint": "checkpoint", "last-state": "ha", "empty": "empty"}


@dataclass(frozen=True)
class Picture:
    """What one resource is running."""

    jobmanagers: set[str]
    pods: set[str]
    sources: list[str]
    size: tuple

    @classmethod
    def of(cls, job):
        if job.kind == BLUE_GREEN:
            child = merged(job.manifest, {"kind": DEPLOYMENT, "metadata": {"name": f"{job.name}-blue"}})
            job = Handle(job.cluster, job.scripted, child)
        workers = job.cluster.get("Deployment", job.ns, f"{job.name}-taskmanager")
        size = (workers and workers["spec"]["replicas"], [run.bounds for run in job.flink.running])
        return cls(job.pods("jobmanager"), job.pods(), job.sources, size)


def manifests(ns, stage):
    """Stage 0 is each case's base, 1 has its first edit too, and 2 the edit under test."""
    for name, case in CASES.items():
        manifest = case.build(name, ns, **case.base)
        for edit in (case.first, case.edit)[:stage]:
            manifest = edited(manifest, **edit)
        yield merged(manifest, {"metadata": case.metadata}) if stage == 2 else manifest


@pytest.fixture(scope="module")
def commit(cluster, tmp_path_factory):
    """By row: the plan's entry, the picture before the commit, and the resource."""
    directory = tmp_path_factory.mktemp("rules")
    with namespace(cluster) as ns, Scripted(cluster.kubeconfig, ns) as scripted:
        env = environment(cluster.kubeconfig_for(ns), scripted.env)
        scripted.plant_savepoint(SAVEPOINT)
        daemon = Daemon(("--watch-namespace", ns), env, directory / "log")
        try:
            yield make_commit(cluster, scripted, env, directory / "jobs.yaml")
        finally:
            daemon.kill()
    assert not scripted.overlaps


def make_commit(cluster, scripted, env, file):
    ns = scripted.namespace
    jobs = {
        manifest["metadata"]["name"]: Handle(cluster, scripted, manifest) for manifest in manifests(ns, 0)
    }

    def apply(stage, names, *flags):
        write(file, *(each for each in manifests(ns, stage) if each["metadata"]["name"] in names))
        done = run_command(("apply", file, *flags), env, None, None, 600)
        assert done.returncode == 0, done.stdout + done.stderr

    # A snapshot of a job that is not yet running would be abandoned.
    apply(0, jobs.keys() - {"snapshot", STUCK}, "--wait")
    apply(0, {STUCK})
    eventually(lambda: all(run.completed for job in jobs.values() for run in job.flink.running))
    apply(1, jobs.keys() - {STUCK}, "--wait")
    jobs[STUCK].complains("tpyo")
    eventually(lambda: len(jobs["session-replicas"].pods()) == 2)
    before = {name: Picture.of(job) for name, job in jobs.items()}
    write(file, *manifests(ns, 2))
    plan = json.loads(run_command(("plan", file, "-o", "json"), env, None, None, 600).stdout)
    apply(2, jobs, "--wait")
    return {entry["name"]: (entry, before[entry["name"]], jobs[entry["name"]]) for entry in plan["resources"]}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_the_loop_does_what_the_plan_said(commit, rule):
    entry, before, job = commit[rule.id]
    after = Picture.of(job)
    assert rule.reason in {change["reason"] for change in entry["changes"]}
    assert entry["impact"] == str(rule.impact)
    started = after.sources[len(before.sources) :]
    if entry["impact"] == "ignore":
        assert after == before
    elif entry["impact"] == "scale":
        assert (after.jobmanagers, started) == (before.jobmanagers, [])
        eventually(lambda: Picture.of(job).size != before.size)
    elif rule.id == "suspend":
        assert (after.pods, started) == (set(), [])
    else:
        assert not after.pods & before.pods
        assert started == [SOURCES[entry["restore"]]]

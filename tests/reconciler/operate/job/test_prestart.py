"""Pods that are made before an upgrade's stop: they never run beside the old job, and never stay behind."""

import pytest

from reconciler.kube import Kube
from reconciler.kube.reflector import Reflector
from tests.harness.client import ApiError
from tests.harness.handle import NEW_IMAGE, OLD_IMAGE, options
from tests.harness.mortal import Mortal
from tests.harness.refusals import as_account, grant, policy

PRESTART = options(job__upgrade__prestart="true", job__upgrade__preflight="off")
IMPATIENT = PRESTART | options(job__upgrade__preflight_timeout="2 s")


def waiting(job):
    return job.cluster.list("Pod", job.ns, f"app={job.name}.prestart")


def at_the_gate(job):
    job.wait(lambda: [bool(pod["status"].get("initContainerStatuses")) for pod in waiting(job)] == [True] * 2)
    return {pod["metadata"]["uid"] for pod in waiting(job)}


def ends_with_one_job(job, starts, image):
    job.settle(starts).flink.assert_state_kept()
    job.wait(lambda: not waiting(job) and len(job.pods()) == 2)
    job.wait(lambda: "prestart" not in job.status["reconciler"])
    assert (len(job.flink.running), job.last.image) == (1, image)
    assert not job.cluster.get("Deployment", job.ns, job.name)["spec"].get("paused")


def held_in_its_savepoint(deploy, **spec):
    job = deploy(flinkConfiguration=PRESTART, **spec)
    job.flink.hold_savepoints()
    job.edit(image=NEW_IMAGE)
    job.wait(lambda: job.flink.writes == ["stop"])
    return job


def test_the_job_goes_on_in_the_pods_that_waited_and_nothing_of_the_old_ones_changes_first(deploy):
    job = deploy(flinkConfiguration=PRESTART)
    mounted = lambda: job.cluster.list("ConfigMap", job.ns, f"app={job.name}")  # noqa: E731
    old, config = job.pods(), mounted()
    job.flink.hold_savepoints()
    job.edit(image=NEW_IMAGE)
    new = at_the_gate(job)
    assert (job.pods(), mounted(), job.sources) == (old, config, ["empty"])

    job.flink.heal()

    ends_with_one_job(job, 2, NEW_IMAGE)
    assert job.pods() == new
    (replicas,) = job.cluster.list("ReplicaSet", job.ns, f"app={job.name}")
    (pod,) = job.cluster.list("Pod", job.ns, f"app={job.name},component=jobmanager")
    assert [owner["uid"] for owner in pod["metadata"]["ownerReferences"]] == [replicas["metadata"]["uid"]]
    job.delete()
    job.gone()


@pytest.mark.parametrize("change", [{"image": OLD_IMAGE}, None], ids=["revert", "deletion"])
def test_pods_that_are_being_prepared_go_when_their_upgrade_does(deploy, change):
    job = deploy(flinkConfiguration=PRESTART)
    old, job.flink.site.checks_held = job.pods(), True
    job.edit(image=NEW_IMAGE)
    job.wait(lambda: len(waiting(job)) == 2)

    if change:
        job.edit(**change)
        ends_with_one_job(job, 1, OLD_IMAGE)
        assert (job.pods(), job.flink.writes) == (old, [])
    else:
        job.delete()
        job.gone()
        job.wait(lambda: not waiting(job))


@pytest.mark.parametrize("image", [OLD_IMAGE, "flink:1.20-c"])
def test_a_commit_while_pods_wait_at_the_gate_is_started_in_pods_of_its_own(deploy, image):
    job = held_in_its_savepoint(deploy)
    stale = at_the_gate(job)

    job.edit(image=image)
    job.wait(lambda: not waiting(job))
    job.flink.heal()

    ends_with_one_job(job, 2, image)
    assert not job.pods() & stale


@pytest.mark.parametrize("component", ["jobmanager", "taskmanager"])
def test_a_pod_that_is_lost_at_the_gate_costs_only_time(deploy, component):
    job = held_in_its_savepoint(deploy)
    (name,) = job.cluster.names("Pod", job.ns, f"app={job.name}.prestart,component=prestart-{component}")
    job.cluster.delete("Pod", job.ns, name)
    job.flink.heal()
    ends_with_one_job(job, 2, NEW_IMAGE)


def test_a_jobmanager_whose_gate_has_opened_is_not_force_deleted_on_the_word_of_a_stale_cache(
    own, monkeypatch
):
    patch, delete, take = Kube.patch, Kube.delete, Reflector._take
    opened, late, tried = [], [], []

    async def open_and_fail(kube, kind, namespace, name, body):
        if opened or body.get("metadata", {}).get("labels", {}).get("component") != "jobmanager":
            return await patch(kube, kind, namespace, name, body)
        opened.append(body["metadata"]["uid"])
        await patch(kube, kind, namespace, name, body)
        raise ValueError("the reply is lost")

    def take_late(reflector, type_, obj):
        if opened and not tried and obj["kind"] == "Pod":
            late.append((reflector, type_, obj))
        else:
            take(reflector, type_, obj)

    async def delete_and_catch_up(kube, *key, uid, **more):
        try:
            await delete(kube, *key, uid=uid, **more)
        finally:
            if uid in opened:
                tried.append(uid)
                while late:
                    take(*late.pop(0))

    monkeypatch.setattr(Kube, "patch", open_and_fail)
    monkeypatch.setattr(Kube, "delete", delete_and_catch_up)
    monkeypatch.setattr(Reflector, "_take", take_late)
    job = own(flinkConfiguration=PRESTART)
    loop = Mortal(job.cluster.kubeconfig, job.ns, "", job.scripted.url)
    try:
        job.create().settle(1).edit(image=NEW_IMAGE)
        job.wait(lambda: tried)
        ends_with_one_job(job, 2, NEW_IMAGE)
    finally:
        loop.stop()
    assert job.pods("jobmanager") == set(opened)


def test_a_failed_savepoint_frees_the_room_and_leaves_the_job_running(deploy):
    job = deploy(flinkConfiguration=PRESTART)
    old = job.pods()
    job.flink.fail_savepoints()
    job.edit(image=NEW_IMAGE)
    job.complains("The savepoint failed")
    job.wait(lambda: not waiting(job))
    assert job.pods() == old


def test_with_no_room_on_a_node_the_upgrade_is_an_ordinary_one(deploy):
    job = deploy(flinkConfiguration=IMPATIENT)
    job.flink.site.node_is_full = True
    job.edit(image=NEW_IMAGE)
    ends_with_one_job(job, 2, NEW_IMAGE)
    assert "room on a node" in job.event("PrestartSkipped")["message"]


def test_a_spec_that_cannot_start_early_is_upgraded_and_says_why(deploy):
    job = deploy(flinkConfiguration=PRESTART)
    init = {"name": "copy", "image": OLD_IMAGE, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    job.edit(podTemplate={"spec": {"initContainers": [init]}})
    ends_with_one_job(job, 2, OLD_IMAGE)
    assert "init container copy can write" in job.event("PrestartSkipped")["message"]


def test_a_quota_with_room_for_only_some_pods_still_lets_the_job_upgrade(own, cluster, ns, scripted, daemon):
    daemon(env=scripted.env)
    job = own(flinkConfiguration=PRESTART).create().settle(1)
    quota = {"metadata": {"name": "tight", "namespace": ns}, "spec": {"hard": {"pods": "3"}}}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", **quota})
    job.wait(lambda: cluster.get("ResourceQuota", ns, "tight")["status"]["used"] == {"pods": "2"})
    job.edit(image=NEW_IMAGE)
    ends_with_one_job(job, 2, NEW_IMAGE)
    assert "quota" in job.event("PrestartSkipped")["message"]


@pytest.mark.parametrize("without", [None, ("create", "replicasets"), ("patch", "pods")], ids=str)
def test_the_shipped_role_is_enough_and_an_older_one_upgrades_without(
    own, cluster, ns, scripted, daemon, without
):
    grant(cluster, ns, ns, without)
    daemon(env=as_account(cluster, ns, scripted))
    job = own(flinkConfiguration=PRESTART).create().settle(1)
    job.edit(image=NEW_IMAGE)
    ends_with_one_job(job, 2, NEW_IMAGE)
    assert job.status["reconciler"].get("prestarted", False) == (without is None)
    assert without is None or " ".join(without) in job.event("PrestartSkipped")["message"]


@pytest.mark.parametrize(
    ("resource", "operation", "allowed"),
    [
        ("replicasets", "CREATE", "has(object.metadata.annotations)"),
        ("pods", "UPDATE", "object.metadata.labels == oldObject.metadata.labels"),
    ],
)
def test_a_refusal_after_the_stop_ends_in_an_ordinary_start(
    own, cluster, ns, scripted, daemon, resource, operation, allowed
):
    daemon(env=scripted.env)
    job = own(flinkConfiguration=PRESTART).create().settle(1)
    (replicas,) = cluster.list("ReplicaSet", ns)
    pod = cluster.path("Pod", ns, cluster.list("Pod", ns)[0]["metadata"]["name"])

    def is_refused():
        try:
            if resource == "pods":
                merge = {"Content-Type": "application/merge-patch+json"}
                cluster.request("PATCH", f"{pod}?dryRun=All", {"metadata": {"labels": {"a": "b"}}}, merge)
            else:
                cluster.request(
                    "POST",
                    cluster.path("ReplicaSet", ns) + "?dryRun=All",
                    replicas | {"metadata": {"name": "probe"}},
                )
        except ApiError as error:
            return "frozen" in str(error)

    with policy(cluster, ns, resource, operation, allowed, is_refused):
        job.edit(image=NEW_IMAGE)
        ends_with_one_job(job, 2, NEW_IMAGE)
    assert "frozen" in job.event("PrestartSkipped")["message"]

"""A bad commit is found while the job runs on, and a check that cannot be made holds nothing up."""

import itertools
import json

import pytest

from tests.harness.client import ApiError
from tests.harness.handle import NEW_IMAGE, OLD_IMAGE, UNCHECKED, options
from tests.harness.manifests import JAR, merged, mini_cluster, session_cluster
from tests.harness.mortal import Mortal
from tests.harness.mounts import config_map, secret, using
from tests.harness.refusals import as_account, grant, policy

RESTORE = options(job__upgrade__preflight="restore")
IMPATIENT = options(job__upgrade__preflight_timeout="2 s")


def with_init(*command, **container):
    init = {"name": "prepare", "image": OLD_IMAGE, "command": command, **container}
    return {"podTemplate": {"spec": {"initContainers": [init]}}}


def needing(secret_name):
    main = {"name": "flink-main-container", "envFrom": [{"secretRef": {"name": secret_name}}]}
    return {"taskManager": {"podTemplate": {"spec": {"containers": [main]}}}}


def leftovers(job):
    selector = f"app={job.name}.preflight"
    return job.cluster.names("Pod", job.ns, selector) | job.cluster.names("ConfigMap", job.ns, selector)


def reasons(job):
    return [event["reason"] for event in job.cluster.events(job.ns, job.name)]


def assert_kept_back(job, pods, *words):
    job.complains(*words)
    status = job.status
    assert json.loads(status["error"])["type"] == "PreflightFailed"
    assert (status["lifecycleState"], job.conditions - {"MountsWatched"}) == (
        "STABLE",
        {"Stalled", "Running"},
    )
    assert job.pods() == pods
    assert not {"stop", "cancel"} & set(job.flink.writes)


def test_each_bad_commit_leaves_the_job_alone_and_so_does_its_revert(deploy, bench):
    job = deploy()
    pods, no_init = job.pods(), {"podTemplate": {"spec": {"initContainers": None}}}
    for bad, good, cause in [
        (
            {"job": {"jarURI": "local:///missing.jar"}},
            {"job": {"jarURI": JAR}},
            "/missing.jar does not exist",
        ),
        ({"job": {"entryClass": "Missing"}}, {"job": {"entryClass": "CountingJob"}}, "entry class Missing"),
        (
            with_init("false", "no", "licence"),
            no_init,
            "prepare of the new JobManager exited with code 1: no licence",
        ),
        ({"serviceAccount": "nobody"}, {"serviceAccount": "flink"}, 'serviceaccount "nobody" not found'),
    ]:
        job.edit(**bad)
        assert_kept_back(job, pods, cause)
        series = f'job_preflight_failed{{kind="FlinkDeployment",namespace="{job.ns}",name="{job.name}"}} 1'
        job.wait(lambda series=series: series in bench.daemon.http("/metrics")[1])
        job.edit(**good)
        assert job.settle(1).pods() == pods
        job.wait(lambda: not leftovers(job))
    assert job.event("PreflightFailed")["type"] == "Warning"
    assert 'preflights_total{kind="FlinkDeployment",result="failed"}' in bench.daemon.http("/metrics")[1]
    assert not {"preflight", "rollout", "slot"} & job.status["reconciler"].keys()


def test_the_upgrade_goes_on_by_itself_once_the_image_is_pushed_or_the_secret_made(draft, cluster):
    no_image, no_secret = jobs = draft().create(), draft(mode="standalone").create()
    pods, image = [job.settle(1).pods() for job in jobs], f"missing-{no_image.name}:1.20"
    no_image.edit(image=image)
    no_secret.edit(**needing(no_secret.name))
    assert_kept_back(no_image, pods[0], f"cannot pull image {image}", "not found")
    assert_kept_back(no_secret, pods[1], "TaskManager", f'secret "{no_secret.name}" not found')

    no_image.scripted.world.pushed.add(image)
    cluster.create(secret(no_secret.name, no_secret.ns, password="x"))

    for job in jobs:
        job.settle(2).flink.assert_state_kept()
        job.wait(lambda job=job: not leftovers(job))


def test_a_mini_cluster_and_a_session_cluster_are_checked_too(draft):
    for job in [draft(build).create() for build in (mini_cluster, session_cluster)]:
        job.reach("STABLE", "Ready")
        job.wait(job.pods)
        pods = job.pods()
        job.edit(**with_init("false", "broken"))
        assert_kept_back(job, pods, "broken")


def test_a_job_that_is_lost_meanwhile_comes_back_with_its_old_spec(deploy, cluster):
    job = deploy(ha=True)
    job.edit(job={"entryClass": "Missing"})
    job.complains("entry class Missing")

    cluster.delete("Deployment", job.ns, job.name)

    job.wait(lambda: len(job.sources) == 2)
    assert job.last.program.entry_class == "CountingJob"
    job.complains("entry class Missing")
    job.flink.assert_state_kept()


def test_what_the_check_itself_prevents_is_inconclusive(draft):
    full, writes = jobs = draft(flinkConfiguration=IMPATIENT).create(), draft().create()
    for job in jobs:
        job.settle(1)
    full.flink.site.node_is_full = True
    full.edit(image=NEW_IMAGE)
    mounts = [{"name": "data", "mountPath": "/flink-data"}]
    writes.edit(**with_init("touch", "/flink-data/marker", volumeMounts=mounts))

    for job, cause in ((full, "Insufficient memory"), (writes, "Read-only file system")):
        job.settle(2).flink.assert_state_kept()
        assert cause in job.event("PreflightInconclusive")["message"]
        assert "PreflightFailed" not in reasons(job)
        job.wait(lambda job=job: not leftovers(job))


def test_a_resize_a_suspend_and_a_job_that_is_down_wait_for_no_check(deploy):
    job = deploy()
    site = job.flink.site
    site.checks_held = True
    job.edit(job={"parallelism": 2})
    job.settle(2)
    job.edit(image=NEW_IMAGE, flinkConfiguration=UNCHECKED)
    job.settle(3).checkpointed()
    assert site.checks == []

    job.edit(image=OLD_IMAGE, flinkConfiguration=dict.fromkeys(UNCHECKED))
    job.wait(lambda: site.checks)
    job.flink.fail_job()
    job.settle(4)

    job.edit(image=NEW_IMAGE)
    job.wait(lambda: leftovers(job))
    job.edit(job={"state": "suspended"})
    job.reach("SUSPENDED", "Ready")
    job.wait(lambda: not leftovers(job))
    job.flink.assert_state_kept()


def test_restore_finds_what_does_not_fit_the_state_with_one_savepoint_that_is_never_restored(deploy):
    job = deploy(
        job={"upgradeMode": "last-state"},
        flinkConfiguration=RESTORE | {"execution.checkpointing.interval": "1 h"},
    )
    pods, storage = job.pods(), job.scripted.storage
    for args, cause in ((["--uid", "other"], "Cannot map"), (["--fail-in-main"], "asked to fail in main")):
        job.edit(job={"args": args})
        assert_kept_back(job, pods, cause)
    (saved,) = job.flink.savepoints
    assert saved.path in storage

    job.edit(job={"args": ["--label", "good"]})

    # The savepoint is newer than the job's last checkpoint.
    assert (job.settle(2).last.source, job.flink.savepoints) == ("checkpoint", [saved])
    job.wait(lambda: saved.path not in storage and "preflightSavepoint" not in job.status["reconciler"])
    assert "savepoint" not in job.status["reconciler"]
    assert job.flink.unread_results == set()

    pods = job.pods()
    job.edit(job={"initialSavepointPath": "file:///tpyo", "savepointRedeployNonce": 1})
    job.complains("file:///tpyo", "FileNotFoundException")
    assert (job.pods(), job.flink.savepoints) == (pods, [saved])


@pytest.mark.soak
def test_new_mounted_content_is_checked_like_any_upgrade(draft, cluster):
    job = draft(**using("settings-to-check"))
    cluster.create(config_map("settings-to-check", job.ns, query="1"))
    job.create().settle(1).flink.site.checks_held = True

    cluster.patch("ConfigMap", job.ns, "settings-to-check", {"data": {"query": "2"}})

    job.wait(lambda: len(job.flink.site.checks) == 2)
    job.passes()
    assert job.flink.writes == []
    job.flink.heal()
    job.settle(2).event("PreflightPassed")


@pytest.mark.soak
def test_an_exact_quota_does_not_stop_an_upgrade(own, cluster, ns, scripted, daemon):
    daemon(env=scripted.env)
    job = own(flinkConfiguration=IMPATIENT).create().settle(1)
    metadata = {"name": "exact", "namespace": ns}
    cluster.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": "2"}}}
    )
    job.wait(lambda: cluster.get("ResourceQuota", ns, "exact")["status"]["used"] == {"pods": "2"})

    job.edit(image=NEW_IMAGE)

    job.settle(2).flink.assert_state_kept()
    assert "quota" in job.event("PreflightInconclusive")["message"]


@pytest.mark.soak
def test_a_missing_right_or_a_policy_against_bare_pods_is_inconclusive(own, cluster, ns, scripted, daemon):
    grant(cluster, ns, ns, without=("create", "pods"))
    daemon(env=as_account(cluster, ns, scripted))
    job = own().create().settle(1)

    def is_refused(image):
        spec = {"serviceAccountName": "flink", "containers": [{"name": "a", "image": image}]}
        try:
            cluster.request(
                "POST", f"{cluster.path('Pod', ns)}?dryRun=All", {"metadata": {"name": "a"}, "spec": spec}
            )
        except ApiError:
            return True
        return False

    def inconclusive(cause):
        told = (each for each in cluster.events(ns, job.name) if each["reason"] == "PreflightInconclusive")
        return any(cause in each["message"] for each in told)

    job.edit(image=NEW_IMAGE)
    job.settle(2).wait(lambda: inconclusive('cannot create resource "pods"'))

    grant(cluster, ns, ns)
    with policy(
        cluster, ns, "pods", "CREATE", "has(object.metadata.ownerReferences)", lambda: is_refused("a")
    ):
        job.edit(image=OLD_IMAGE)
        job.settle(3).wait(lambda: inconclusive("frozen for the audit"))

    job.wait(lambda: not is_refused("a"))
    pods, writes = job.pods(), job.flink.writes
    trusted = "!object.spec.containers[0].image.startsWith('stranger/')"
    with policy(cluster, ns, "pods", "CREATE", trusted, lambda: is_refused("stranger/a")):
        job.edit(image="stranger/flink:1.20")
        job.complains("Kubernetes would refuse the new", "frozen for the audit")
    assert (job.pods(), job.flink.writes) == (pods, writes)


@pytest.mark.soak
def test_a_check_gives_up_its_quota_to_a_job_that_needs_it(own, cluster, ns, scripted, daemon):
    daemon(env=scripted.env)
    checked = own("checked").create().settle(1)
    metadata = {"name": "tight", "namespace": ns}
    cluster.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": "4"}}}
    )
    checked.wait(lambda: cluster.get("ResourceQuota", ns, "tight")["status"]["used"] == {"pods": "2"})
    checked.flink.site.checks_held = True
    checked.edit(image=NEW_IMAGE)
    checked.wait(lambda: len(checked.flink.site.checks) == 2)

    own("newcomer", mode="standalone").create().settle(1)

    assert checked.flink.writes == []


@pytest.mark.parametrize(
    ("config", "edit"),
    [
        pytest.param({}, {"job": {"entryClass": "Missing"}}, id="pod"),
        pytest.param(RESTORE, {"job": {"args": ["--fail-in-main"]}}, id="restore", marks=pytest.mark.soak),
    ],
)
def test_a_crash_after_any_write_of_a_check_doubles_no_pod_and_leaves_none(own, config, edit):
    job = own(flinkConfiguration=config)
    job.manifest = merged(job.manifest, {"metadata": {"labels": {"lane": job.name}}})

    def start():
        return Mortal(job.cluster.kubeconfig, job.ns, f"lane={job.name}", job.scripted.url)

    loop, site = start(), job.flink.site
    try:
        pods = job.create().settle(1).checkpointed().pods()
        for point in itertools.count(1):
            site.checks.clear()
            loop.allowance = point
            job.edit(**edit)
            job.wait(lambda loop=loop: loop.crashed or (job.get()["status"]["error"] and not leftovers(job)))
            loop.allowance, crashed = None, loop.crashed
            if crashed:
                loop.stop()
                loop = start()
            assert_kept_back(job, pods)
            job.wait(lambda: not leftovers(job))
            names = [pod["metadata"]["name"] for pod in site.checks]
            stages = {name.rpartition("-")[0] for name in names}
            check = job.status["reconciler"]["preflight"]
            tries = check["failures"] + ("stage" in check)
            assert len(set(names)) == len(names), point
            assert len(stages) <= tries * (2 if config else 1), point
            job.edit(job={"entryClass": "CountingJob", "args": None})
            job.settle(1).wait(lambda: "preflightSavepoint" not in job.status["reconciler"])
            if not crashed:
                break
    finally:
        loop.stop()
    print(f"crashed after each of {point - 1} writes")
    assert point > 8
    assert [path for path in job.scripted.storage if "flink-preflight" in path] == []

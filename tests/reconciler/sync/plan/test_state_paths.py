"""However a state path is spelt, only paths that exist are recorded, and a savepoint in use is kept."""

import pytest

from desired.api.kinds import SNAPSHOT
from desired.api.state_path import StatePath
from tests.harness.handle import MISSING_IMAGE, NEW_IMAGE, Handle, quick
from tests.harness.jobs import PATIENCE, Job
from tests.harness.manifests import application, edited, snapshot
from tests.harness.repo import PRUNE, Repo

DIRECTORY = "execution.checkpointing.dir"


def recorded(job):
    return job.status["jobStatus"]["upgradeSavepointPath"]


@pytest.mark.parametrize(
    "spelling", ["s3://state/savepoint-1/", "s3://state//savepoint-1/_metadata", "s3a://state/savepoint-1"]
)
def test_the_savepoint_that_a_job_restored_is_not_taken_for_a_checkpoint(
    cluster, ns, scripted, daemon, spelling
):
    daemon(env=scripted.env)
    saved = scripted.plant_savepoint("s3://state/savepoint-1")
    start = {"upgradeMode": "last-state", "initialSavepointPath": spelling}
    job = Handle(cluster, scripted, quick(application("a", ns, ha=True, job=start)))
    job.flink.fail_checkpoints()
    job.create().settle(1).passes()
    job.flink.kill(stay_down=True)
    job.wait(lambda: job.status["jobManagerDeploymentStatus"] == "ERROR")

    job.edit(image=MISSING_IMAGE)
    job.complains("mage")
    assert scripted.storage[recorded(job)] == saved


def test_a_checkpoint_is_recorded_without_the_entropy_marker(cluster, ns, scripted, daemon):
    daemon(env=scripted.env)
    config = {DIRECTORY: "s3a://state/_entropy_/checkpoints/", "s3.entropy.key": "_entropy_"}
    manifest = application("a", ns, ha=True, job={"upgradeMode": "last-state"}, flinkConfiguration=config)
    job = Handle(cluster, scripted, quick(manifest)).create().settle(1).checkpointed()

    job.edit(image=MISSING_IMAGE)
    job.complains("mage")
    assert "_entropy_" not in recorded(job)
    assert recorded(job) in scripted.storage
    job.edit(image=NEW_IMAGE)
    job.settle(2).flink.assert_state_kept()


@pytest.mark.soak
@pytest.mark.parametrize("tail", ["/", "/_metadata"])
def test_real_flink_restores_a_respelt_path_and_its_savepoint_outlives_a_prune(
    node, node_ns, daemon, eventually, tmp_path, tail
):
    def exists(path):
        return (node.storage / path.partition("/flink-data/")[2] / "_metadata").exists()

    repo = Repo(tmp_path, node, node_ns)
    daemon(repo.path, *PRUNE, "--prune-delay", "0")
    first = Job(node, repo.path, application("counter", node_ns))
    birth = first.wait_counting().birth
    repo.add(snapshot("kept", node_ns))
    path = eventually(lambda: repo.live("kept", SNAPSHOT)["status"]["path"], PATIENCE)

    start = {"upgradeMode": "last-state", "initialSavepointPath": path + tail, "args": ["--label", "heir"]}
    rare = {"execution.checkpointing.interval": "1000 d"}
    # The missing image below has to stop the job, which a pre-flight check would prevent.
    unchecked = {"kubernetes.operator.job.upgrade.preflight": "off"}
    manifest = application("heir", node_ns, ha=True, job=start, flinkConfiguration=rare | unchecked)
    heir = Job(node, repo.path, edited(manifest, job={"state": "suspended"}))
    heir.wait_for("SUSPENDED")
    repo.remove("kept")
    eventually(lambda: not repo.live("kept", SNAPSHOT), PATIENCE)
    assert exists(path)

    first.edit(job={"state": "suspended"})
    heir.edit(job={"state": "running"})
    heir.wait_for("STABLE")
    assert {line.birth for line in eventually(lambda: node.counts(node_ns, "heir"), PATIENCE)} == {birth}
    eventually(lambda: "checkpointId" in heir.status["reconciler"]["restore"], what="the restore to be noted")
    heir.edit(image=MISSING_IMAGE)
    heir.wait_error("ErrImage", "ImagePull")
    point = StatePath(recorded(heir))
    assert exists(str(point.parent / point.name))

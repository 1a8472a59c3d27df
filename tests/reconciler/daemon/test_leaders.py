"""Two replicas and one Lease: whatever happens to the leader, the job keeps its state."""

import re
import signal

import pytest

from tests.harness.handle import Handle, quick
from tests.harness.manifests import application
from tests.harness.monitoring import KIND, is_stable, metric
from tests.harness.node.counts import breaks
from tests.harness.relay import Relay, kubeconfig

# Short, so that a takeover is quick, yet long enough for a leader on a busy machine to keep it.
ELECT = ("--leader-elect", "--lease-duration", "12s")
UPGRADE = {"spec": {"image": "flink:1.20-b"}}


def holder(cluster, ns):
    return cluster.get("Lease", ns, "flink-reconciler")["spec"].get("holderIdentity")


def test_sigterm_hands_the_lease_over_without_waiting_for_its_end(cluster, ns, daemon, eventually):
    leader = daemon("--leader-elect", "--lease-duration", "1h")
    first = eventually(lambda: holder(cluster, ns))
    standby = daemon(*ELECT)
    eventually(lambda: f"is held by {first}" in standby.log)
    assert (metric(leader, "leader"), metric(standby, "leader")) == (1, 0)

    assert leader.stop() == 0

    eventually(lambda: metric(standby, "leader") == 1)
    assert holder(cluster, ns) not in ("", first)


def test_holds_and_failed_checks_are_reported_by_the_leader_alone_and_outlast_it(
    cluster, ns, scripted, daemon
):
    leader = daemon("--leader-elect", "--lease-duration", "1h", env=scripted.env)
    held, checked = (
        Handle(cluster, scripted, quick(application(name, ns))).create().settle(1)
        for name in ("held", "checked")
    )
    held.edit(job={"upgradeMode": None}, **UPGRADE["spec"])
    checked.edit(job={"entryClass": "Missing"})
    checked.complains("entry class Missing")

    def reported(replica):
        series = r'^flink_reconciler_(holds|job_preflight_failed)\{.*(?:"operate"|name="checked")\} 1'
        return re.findall(series, replica.http("/metrics")[1], re.M)

    held.wait(lambda: reported(leader) == ["holds", "job_preflight_failed"])
    standby = daemon(*ELECT, env=scripted.env)
    assert reported(standby) == []

    assert leader.stop() == 0

    held.wait(lambda: metric(standby, "leader") == 1)
    assert reported(standby) == ["holds", "job_preflight_failed"]


@pytest.mark.soak
def test_a_leader_that_cannot_renew_is_gone_before_another_leads(cluster, ns, daemon, eventually, tmp_path):
    with Relay(cluster) as relay:
        leader = daemon(
            *ELECT, "--kubeconfig", kubeconfig(tmp_path / "k", cluster, namespace=ns, server=relay.url)
        )
        first = eventually(lambda: holder(cluster, ns))
        daemon(*ELECT)
        relay.down = True

        eventually(lambda: holder(cluster, ns) != first)

        assert leader.process.poll() == 2
        assert "was not renewed in time" in leader.log


def test_a_leader_whose_lease_is_taken_exits(cluster, ns, daemon, eventually):
    leader = daemon("--leader-elect")
    eventually(lambda: holder(cluster, ns))

    cluster.patch("Lease", ns, "flink-reconciler", {"spec": {"holderIdentity": "another"}})

    assert leader.process.wait(60) == 2
    assert holder(cluster, ns) == "another"


@pytest.mark.parametrize("blow", [signal.SIGSTOP, pytest.param(signal.SIGKILL, marks=pytest.mark.soak)])
def test_a_leader_lost_in_mid_upgrade_loses_no_state_and_does_no_harm_if_it_wakes(
    cluster, ns, daemon, scripted, eventually, blow
):
    job = scripted.of("a")
    leader = daemon(*ELECT, env=scripted.env)
    eventually(lambda: holder(cluster, ns))
    standby = daemon(*ELECT, env=scripted.env)
    cluster.create(application("a", ns))
    eventually(lambda: is_stable(cluster, ns, "a"))

    job.hold_savepoints()
    cluster.patch(KIND, ns, "a", UPGRADE)
    eventually(lambda: "stop" in job.writes)
    leader.process.send_signal(blow)
    job.heal()

    eventually(lambda: len(job.starts) == 2 and is_stable(cluster, ns, "a"), 120)
    assert standby.stop() == 0
    cluster.patch(KIND, ns, "a", {"spec": {"image": "work for a leader that would still act"}})
    before = len(cluster.writes(ns)), job.writes
    leader.process.send_signal(signal.SIGCONT)
    assert leader.process.wait(60) == (2 if blow == signal.SIGSTOP else -signal.SIGKILL)

    assert not [write for write in cluster.writes(ns)[before[0] :] if write.agent == "flink-reconciler"]
    assert job.writes == before[1]
    assert [start.path for start in job.starts[1:]] == [savepoint.path for savepoint in job.savepoints]
    job.assert_state_kept()


@pytest.mark.pods
@pytest.mark.soak
def test_real_pods_keep_their_count_when_the_leader_is_killed_in_mid_upgrade(
    node, node_ns, daemon, eventually
):
    leader = daemon("--leader-elect")
    eventually(lambda: holder(node, node_ns))
    daemon("--leader-elect")
    node.create(application("a", node_ns))
    eventually(lambda: is_stable(node, node_ns, "a") and node.counts(node_ns), 300)

    node.patch(KIND, node_ns, "a", {"spec": {"job": {"args": ["--label", "new"]}}})
    eventually(lambda: "| Suspended" in leader.log)
    leader.kill()
    assert not is_stable(node, node_ns, "a")

    eventually(lambda: is_stable(node, node_ns, "a"), 300)
    eventually(lambda: node.counts(node_ns, "new"), 120)
    counts = node.counts(node_ns)
    assert len({count.birth for count in counts}) == 1
    assert breaks(counts) == []

"""Which ConfigMaps are a cluster's HA data, what they say, and how they are adopted."""

import pytest

from owners.ha import adoption_patch, ha_maps, ha_metadata, is_ha_map, latest_checkpoint
from owners.references import owned_by
from tests.harness.client import ApiError
from tests.harness.manifests import application

JOB = "ab" * 16
JOB_MAP = f"orders-{JOB}-config-map"


def config_map(name, *keys, app="orders", **metadata):
    labels = {"app": app, "type": "flink-native-kubernetes"}
    metadata = {"name": name, "labels": labels, **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict.fromkeys(keys, "")}


@pytest.mark.parametrize(
    ("name", "app", "is_ha", "restorable"),
    [
        (JOB_MAP, "orders", True, True),
        (f"orders-{JOB}-jobmanager-leader", "orders", True, True),
        ("orders-cluster-config-map", "orders", True, False),
        ("orders-dispatcher-leader", "orders", True, False),
        ("flink-config-orders", "orders", False, False),
        ("pod-template-orders", "orders", False, False),
        ("autoscaler-orders", "orders", False, False),
        ("orders-lookup-config-map", "orders", False, False),
        (f"orders-eu-{JOB}-config-map", "orders-eu", False, False),
        (f"orders-eu-{JOB}-config-map", "orders", False, False),
        (JOB_MAP, "other", False, False),
    ],
)
def test_the_labels_alone_do_not_make_ha_metadata(name, app, is_ha, restorable):
    obj = config_map(name, app=app)
    assert is_ha_map(obj, "orders") is is_ha
    assert bool(ha_metadata([obj], "orders")) is restorable


def test_a_map_that_is_being_deleted_restores_nothing():
    assert ha_metadata([config_map(JOB_MAP, deletionTimestamp="2026-01-01T00:00:00Z")], "orders") == []


@pytest.mark.parametrize(("owners", "ours"), [([], True), (["mine"], True), (["theirs"], False)])
def test_a_map_of_another_owner_is_not_ours(owners, ours):
    maps = [config_map(JOB_MAP, "checkpointID-7", ownerReferences=[{"uid": uid} for uid in owners])]
    assert bool(ha_maps(maps, "orders", "mine")) is ours
    assert latest_checkpoint(maps, "orders", "mine") == ((JOB, 7) if ours else None)


def test_checkpoints_compare_as_numbers_and_the_counter_is_none():
    assert latest_checkpoint([config_map(JOB_MAP, "checkpointID-9", "checkpointID-0010")], "orders") == (
        JOB,
        10,
    )
    assert latest_checkpoint([config_map(JOB_MAP, "counter")], "orders") is None


def test_adoption_survives_a_leader_renewal_and_the_map_goes_with_the_resource(cluster, ns, eventually):
    resource = cluster.create(application("orders", ns))
    patch = adoption_patch(cluster.create(config_map(JOB_MAP, namespace=ns)), resource)
    cluster.patch("ConfigMap", ns, JOB_MAP, {"data": {"counter": "2"}})
    adopted = cluster.patch("ConfigMap", ns, JOB_MAP, patch)
    assert owned_by(adopted, resource["metadata"]["uid"])
    assert adoption_patch(adopted, resource) is None
    cluster.delete("FlinkDeployment", ns, "orders")
    eventually(lambda: cluster.get("ConfigMap", ns, JOB_MAP) is None, timeout=120)


def test_a_stale_adoption_takes_no_map_from_another_owner(cluster, ns):
    first, second = (cluster.create(application(name, ns)) for name in ("first", "second"))
    seen = cluster.create(config_map(JOB_MAP, namespace=ns))
    cluster.patch("ConfigMap", ns, JOB_MAP, adoption_patch(seen, first))
    with pytest.raises(ApiError, match="422"):
        cluster.patch("ConfigMap", ns, JOB_MAP, adoption_patch(seen, second))
    assert owned_by(cluster.get("ConfigMap", ns, JOB_MAP), first["metadata"]["uid"])

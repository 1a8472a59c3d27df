"""The watch cache against a real API server, through what goes wrong with watches."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import pytest

from desired.api.crds import crds
from desired.api.kinds import SNAPSHOT
from desired.api.selectors import Selector
from reconciler.kube import Cache, connect
from reconciler.kube.reflector import Timing
from tests.harness.client import ApiError
from tests.harness.manifests import application, edited, snapshot
from tests.harness.namespaces import namespace
from tests.harness.refusals import ACCOUNT, grant
from tests.harness.relay import Relay, kubeconfig
from tests.reconciler.kube.support import config_map, labelled, running, until

KIND = "FlinkDeployment"
QUICK = Timing(watch=1, longest_retry=0.2, absent_retry=0.2, unhealthy_after=2)


@asynccontextmanager
async def watching(cache, *kinds):
    """Gives the changes that a subscriber sees, as (name, whether it was there, whether it is)."""
    changes = []
    cache.subscribe(lambda old, new: changes.append(((old or new)["metadata"]["name"], bool(old), bool(new))))
    for kind in kinds:
        cache.watch(kind)
    async with running(cache.run()):
        await asyncio.wait_for(cache.synced(), 120)
        yield changes


def names(objects):
    return {obj["metadata"]["name"] for obj in objects}


def is_gone(cluster, version):
    """Whether a watch from this version gets 410. An API server that is warming up says 429 instead."""
    with suppress(ApiError):
        event = cluster.request(
            "GET", f"/api/v1/configmaps?watch=1&timeoutSeconds=30&resourceVersion={version}"
        )
        return event["object"]["code"] == 410


async def test_it_holds_flinks_objects_and_no_others(kube, cluster, ns):
    cluster.create(config_map(ns, "listed", password="hunter2"))
    cluster.create(labelled(config_map(ns, "stranger"), {"app": "a"}))
    cache = Cache(kube, [ns])

    async with watching(cache, "ConfigMap", "ConfigMap") as changes:
        assert cache.get("ConfigMap", ns, "listed")["data"] == {"password": ""}
        cluster.create(config_map(ns, "watched"))
        cluster.patch("ConfigMap", ns, "watched", {"metadata": {"labels": {"app": "b"}}})
        cluster.patch("ConfigMap", ns, "listed", {"data": {"password": "a value that is not kept"}})
        cluster.delete("ConfigMap", ns, "listed")
        await until(lambda: names(cache.list("ConfigMap")) == {"watched"})

    assert cache.by_app("ConfigMap", ns, "a") == []
    assert names(cache.by_app("ConfigMap", ns, "b")) == {"watched"}
    assert changes == [
        ("listed", False, True),
        ("watched", False, True),
        ("watched", True, True),
        ("listed", True, False),
    ]


async def test_snapshots_are_found_by_their_job(kube, cluster, ns):
    cluster.create(labelled(snapshot("first", ns, of="a"), {"app": "b"}))
    cluster.create(snapshot("second", ns, of="b"))
    cache = Cache(kube, [ns])

    async with watching(cache, SNAPSHOT):
        assert [names(cache.by_app(SNAPSHOT, ns, job)) for job in "ab"] == [{"first"}, {"second"}]


async def test_namespaces_narrow_everything_and_the_selector_only_flink_resources(kube, cluster, ns):
    with namespace(cluster) as second, namespace(cluster) as unwatched:
        for name, where, shard in (("a", ns, "x"), ("b", second, "x"), ("c", ns, "y"), ("d", unwatched, "x")):
            cluster.create(labelled(application(name, where), {"shard": shard}))
            cluster.create(config_map(where, name))
        cache = Cache(kube, [ns, second], "shard=x")

        async with watching(cache, KIND, "ConfigMap"):
            assert names(cache.list(KIND)) == {"a", "b"}
            assert names(cache.list("ConfigMap")) == {"a", "b", "c"}
            cluster.patch(KIND, ns, "a", {"metadata": {"labels": {"shard": "y"}}})
            await until(lambda: names(cache.list(KIND)) == {"b"})


@pytest.mark.parametrize("text", ["a=x", "a==y", "a!=x", "a", "!a", "a in (x, y),b", "a notin (x),!b", "a="])
def test_selectors_match_as_the_api_server_does(cluster, ns, text):
    labels = {"none": {}, "x": {"a": "x"}, "y": {"a": "y", "b": "z"}, "empty": {"a": ""}}
    for name in labels:
        cluster.create(labelled(application(name, ns), labels[name]))

    assert {name for name in labels if Selector(text).matches(labels[name])} == cluster.names(KIND, ns, text)


async def test_our_own_write_is_seen_at_once_and_never_outlives_the_object(kube, cluster, ns):
    cache = Cache(kube, [ns], "!elsewhere")
    async with watching(cache, KIND) as changes:
        # The harness blocks the event loop, so the watch has seen none of this yet.
        created = cluster.create(application("a", ns))
        written = cluster.replace(edited(created, image="new"))
        cache.remember(written)
        cache.remember(created)
        cache.remember(cluster.create(labelled(application("b", ns), {"elsewhere": "yes"})))
        assert [obj["spec"]["image"] for obj in cache.list(KIND)] == ["new"]

        cluster.delete(KIND, ns, "a")
        await until(lambda: not cache.list(KIND))
        cache.remember(written)

    assert not cache.list(KIND)
    assert changes == [("a", False, True), ("a", True, False)]


async def test_a_very_long_event_and_a_failing_subscriber_do_not_end_the_watch(kube, cluster, ns):
    cache = Cache(kube, [ns])
    cache.subscribe(lambda old, new: 1 / 0)
    async with watching(cache, "ConfigMap"):
        # Each of these characters takes six bytes in JSON, which makes a line of nearly 3 MB.
        cluster.create(config_map(ns, "large", text="<" * 490_000))
        cluster.create(config_map(ns, "next"))
        await until(lambda: names(cache.list("ConfigMap")) == {"large", "next"})


async def test_it_survives_a_dead_connection_and_reports_a_dead_watch(cluster, ns, tmp_path):
    with Relay(cluster) as relay:
        async with await connect(kubeconfig(tmp_path / "config", cluster, server=relay.url)) as kube:
            cache = Cache(kube, [ns], timing=QUICK)
            async with watching(cache, "ConfigMap"):
                cluster.create(config_map(ns, "before"))
                await until(lambda: cache.get("ConfigMap", ns, "before"))
                relay.drop_silently()
                cluster.create(config_map(ns, "unheard"))
                await until(lambda: cache.get("ConfigMap", ns, "unheard"), 120)

                relay.down = True
                await until(lambda: cache.dead_watches() == [f"configmaps in {ns}"])
                relay.down = False
                await until(lambda: cache.healthy)


async def test_it_survives_a_late_crd_and_a_restart_that_ends_in_410_gone(private_cluster, tmp_path):
    cluster, ns = private_cluster, "default"
    for name in ("kept", "changed", "deleted", "replaced"):
        cluster.create(config_map(ns, name))
    async with AsyncExitStack() as stack:
        relay = stack.enter_context(Relay(cluster))
        kube = await stack.enter_async_context(
            await connect(kubeconfig(tmp_path / "k", cluster, server=relay.url))
        )
        cache = Cache(kube, timing=QUICK)
        changes = await stack.enter_async_context(watching(cache, "ConfigMap", KIND))
        assert (cache.serves(KIND), cache.list(KIND)) == (False, [])
        last_seen = (await anext(kube.pages("ConfigMap", ns)))["metadata"]["resourceVersion"]

        relay.down = True
        await until(lambda: "configmaps in all namespaces" in cache.dead_watches())
        changes.clear()
        cluster.patch("ConfigMap", ns, "changed", {"data": {"new": "key"}})
        for name in ("deleted", "replaced"):
            cluster.delete("ConfigMap", ns, name)
        cluster.create(config_map(ns, "replaced"))
        await asyncio.to_thread(cluster.restart_api_server)
        await until(lambda: is_gone(cluster, last_seen))
        relay.down = False

        await until(lambda: not cache.get("ConfigMap", ns, "deleted"), 120)
        assert changes == [
            ("changed", True, True),
            ("replaced", True, False),
            ("replaced", False, True),
            ("deleted", True, False),
        ]
        cluster.install_crds([crd for crd in crds() if crd["spec"]["names"]["kind"] == KIND])
        cluster.create(application("late", ns))
        await until(lambda: cache.get(KIND, ns, "late") and cache.serves(KIND) and cache.healthy)


async def test_a_forbidden_namespace_is_no_dead_watch_while_another_is_served(cluster, ns):
    with namespace(cluster) as other:
        grant(cluster, ns, ns)
        grant(cluster, other, ns)
        async with await connect(cluster.kubeconfig_for(ns, ACCOUNT)) as kube:
            cache = Cache(kube, [ns, other], timing=QUICK)
            async with watching(cache, "ConfigMap"):
                grant(cluster, other, ns, without=("watch", "configmaps"))
                await until(lambda: cache.denial(other))
                cluster.create(config_map(ns, "heard"))
                await until(lambda: cache.get("ConfigMap", ns, "heard"))
                assert (cache.denial(ns), cache.ready, cache.healthy) == (None, True, True)

                grant(cluster, ns, ns, without=("watch", "configmaps"))
                await until(lambda: not cache.healthy)
                grant(cluster, ns, ns)
                await until(lambda: cache.healthy and not cache.denial(ns))
                assert "cannot watch" in cache.denial(other)

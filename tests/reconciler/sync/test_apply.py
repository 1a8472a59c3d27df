"""`plan`, `apply` and `status` on a real API server."""

import json

import pytest

from desired.api.kinds import KINDS, SESSION_JOB
from desired.api.metadata import ACCEPT_ANNOTATION, ADOPT_ANNOTATION, REVISION_ANNOTATION
from tests.harness.manifests import (
    annotated,
    application,
    blue_green,
    edited,
    mini_cluster,
    session_cluster,
    session_job,
    snapshot,
)
from tests.harness.product import ROOT
from tests.harness.repo import PRUNE, Repo, invoke, risk, token_in

OVERRIDES = "pipeline.jobvertex-parallelism-overrides"


def test_every_kind_is_created_parents_first_and_a_second_pass_writes_nothing(repo):
    repo.add(snapshot("a", of="d"), session_job("b", cluster="e"), blue_green("c"), application("d"))
    repo.add(session_cluster("e"), mini_cluster("f"))
    repo.apply("--source-id", "team")
    created = [write.resource for write in repo.writes() if write.resource != "configmaps"]
    assert list(dict.fromkeys(created)) == [kind.plural for kind in KINDS.values()]

    before = repo.writes()
    assert "Nothing was written" in repo.apply("--source-id", "team")
    repo.plan("--source-id", "team", expect=0)
    assert repo.writes() == before


def test_plan_makes_no_mutating_request_and_needs_only_read_access(repo, cluster, ns, operator, eventually):
    repo.add(application("changed", ha=True), application("gone", job={"entryClass": "Other"}))
    repo.apply(*PRUNE)
    operator.running("changed")
    repo.remove("gone")
    repo.add(application("changed", ha=True, image="flink:1.20-b"), application("new"))
    rules = [{"apiGroups": ["", "flink.apache.org"], "resources": ["*"], "verbs": ["get", "list"]}]
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader", "namespace": ns}}
    cluster.create({**rbac, "kind": "Role", "rules": rules})
    subjects = [{"kind": "ServiceAccount", "name": "flink", "namespace": ns}]
    cluster.create(
        {**rbac, "kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "reader"}, "subjects": subjects}
    )
    repo.env = {"KUBECONFIG": str(cluster.kubeconfig_for(ns, "flink"))}
    before = repo.writes()

    eventually(lambda: repo.run("plan", *PRUNE).exit_code == 1, what="the role to take effect")
    planned = repo.plan(*PRUNE, expect=1)["resources"]

    assert {name: entry["action"] for name, entry in planned.items()} == {
        "changed": "update",
        "gone": "delete",
        "new": "create",
    }
    assert (planned["changed"]["impact"], planned["changed"]["restore"]) == ("upgrade", "savepoint")
    assert planned["changed"]["patch"] == [{"op": "replace", "path": "/spec/image", "value": "flink:1.20-b"}]
    assert repo.writes() == before
    assert "forbidden" in repo.apply(*PRUNE, expect=2)


def test_only_the_changed_resource_is_written_and_status_shows_the_revision_for_all(repo):
    repo.add(application("a"), application("b"))
    repo.apply("--source-id", "team")
    untouched = repo.live("b")
    repo.add(application("a", job={"parallelism": 2}))
    revision = repo.plan("--source-id", "team", expect=1)["revision"]
    repo.apply("--source-id", "team")

    assert repo.live("b") == untouched
    assert repo.live("a")["metadata"]["annotations"][REVISION_ANNOTATION] == revision
    assert {(row["revision"], row["sync"]) for row in repo.status().values()} == {(revision, "synced")}
    table = invoke("status", env=repo.env).stdout.splitlines()
    assert table[0].split()[:4] == ["RESOURCE", "REVISION", "SYNC", "LIFECYCLE"]
    assert table[2].split()[:4] == ["FlinkDeployment", f"{repo.ns}/b", revision[:12], "synced"]


def test_another_spelling_causes_no_write_at_all(repo):
    repo.add(application("a", flinkConfiguration={OVERRIDES: "x:1,y:2"}))
    repo.apply("--source-id", "team")
    before = repo.writes()
    memory = {"resource": {"memory": "1g"}}
    repo.add(application("a", flinkConfiguration={OVERRIDES: "y:2,x:1"}, taskManager=memory))
    repo.apply("--source-id", "team")
    assert repo.writes() == before


def test_a_default_that_the_server_adds_or_drops_leaves_the_plan_empty(repo):
    repo.add(application("a", mode="native"))
    repo.apply()
    repo.edit_live("a", {"spec": {"mode": None, "job": {"state": "running", "args": []}}})
    before = repo.writes()
    repo.plan(expect=0)
    repo.apply()
    assert repo.writes() == before


def test_a_changed_password_is_reported_without_its_value(repo):
    def job(password):
        config = {"s3.secret-key": password}
        return application("a", flinkConfiguration=config, job={"args": ["--db-password", password]})

    repo.add(job("first-hunter2"))
    shown = repo.apply()
    repo.add(job("second-hunter2"))
    shown += "".join(repo.run("plan", "-o", form, expect=1).output for form in ("text", "json", "markdown"))
    shown += repo.apply()
    assert "s3.secret-key" in shown
    assert "hunter2" not in shown
    assert "hunter2" not in json.dumps(repo.live("a")["metadata"])
    assert repo.live("a")["spec"]["job"]["args"] == ["--db-password", "second-hunter2"]


def test_dropping_the_upgrade_mode_is_held_while_the_rest_applies(repo, operator):
    repo.add(application("a"), application("b"))
    repo.apply("--source-id", "team")
    operator.running("a")
    repo.add(application("a", job={"upgradeMode": None}), application("b", restartNonce=1))
    assert "state-loss" in repo.apply("--source-id", "team", expect=3)
    assert repo.live("a")["spec"]["job"]["upgradeMode"] == "savepoint"
    assert repo.live("b")["spec"]["restartNonce"] == 1
    assert repo.status()["a"]["sync"] == "held"

    repo.add(application("a", job={"upgradeMode": "stateless"}))
    repo.apply("--source-id", "team")
    assert repo.live("a")["spec"]["job"]["upgradeMode"] == "stateless"


def test_a_reverted_redeploy_is_held_until_its_token_is_given(repo, operator):
    job = application("a", job={"savepointRedeployNonce": 2, "initialSavepointPath": "file:///old"})
    repo.add(job)
    repo.apply()
    operator.running("a")
    reverted = edited(job, job={"savepointRedeployNonce": 1})
    repo.add(reverted)
    token = token_in(risk(repo.plan(expect=3)["resources"]["a"], "redeploy"), "redeploy")
    repo.add(annotated(reverted, {ACCEPT_ANNOTATION: token}))
    repo.apply()
    assert repo.live("a")["spec"]["job"]["savepointRedeployNonce"] == 1


def test_a_change_is_validated_against_the_deployed_spec(repo, operator):
    repo.add(application("a"))
    repo.apply()
    operator.running("a")
    repo.edit_live("a", {"spec": {"mode": "standalone"}})
    repo.add(application("a", mode="standalone", restartNonce=1))
    (problem,) = repo.plan(expect=2)["problems"]
    assert problem["file"] == "a.yaml"
    assert "mode" in (repo.path / "a.yaml").read_text().splitlines()[problem["line"] - 1]


def test_plan_forecasts_a_handover(repo, operator):
    repo.add(application("a"))
    repo.apply()
    operator.running("a")
    assert "Another operator runs 1 resource" in repo.run("plan", expect=0).output
    assert "Another operator" not in repo.run("plan", "--operator", "apache").output
    repo.add(annotated(application("a"), {ADOPT_ANNOTATION: "true"}))
    assert "handover" in repo.run("plan", expect=1).output
    assert repo.plan()["resources"]["a"]["impact"] == "ignore"


def test_what_kubectl_applied_is_unchanged_to_a_plan_and_adopted_by_a_source(repo, cluster):
    repo.add(application("a", restartNonce=1))
    cluster.kubectl("apply", "-n", repo.ns, "-f", repo.path)
    repo.plan(expect=0)
    repo.add(application("a"))
    repo.apply("--source-id", "team")
    assert ("restartNonce" in repo.live("a")["spec"], repo.status()["a"]["source"]) == (False, "team")


def test_a_source_is_told_apart_from_others(repo):
    repo.add(application("a"))
    repo.apply()
    repo.apply("--source-id", "team")
    assert repo.status()["a"]["source"] == "team"
    repo.add(application("a", restartNonce=1))
    assert "belongs to source team" in repo.apply("--source-id", "other", expect=2)
    assert "belongs to source team" in repo.apply(expect=2)
    assert [change["path"] for change in repo.plan(expect=1)["resources"]["a"]["changes"]] == [
        ["spec", "restartNonce"]
    ]


def test_a_refused_write_is_named_and_stops_no_other(repo):
    repo.add(application("a", "no-such-namespace"), application("b"))
    output = repo.apply(expect=2)
    assert "a.yaml:1: FlinkDeployment no-such-namespace/a" in output
    assert repo.names() == {"b"}


def test_standard_input_is_applied(repo):
    result = invoke("apply", "-", env=repo.env, input=json.dumps(application("a")))
    assert (result.exit_code, repo.names()) == (0, {"a"})


def test_wait_ends_at_its_deadline_and_says_what_it_waited_for(repo, operator):
    repo.add(application("a"), session_job("b"))
    output = repo.apply("--wait", "--timeout", "0s", expect=2)
    assert "not ready after 0s: no operator has seen it" in output
    operator.running("a")
    operator.running("b", SESSION_JOB)
    assert "All settled" in repo.apply("--wait")
    operator.write("a", "FlinkDeployment", lifecycleState="FAILED", error='{"message": "no such class"}')
    assert "FAILED: no such class" in repo.apply("--wait", expect=2)


def test_plan_says_how_many_upgrades_wait_in_front_of_apaches_operator(repo, operator):
    repo.add(*map(application, "abc"))
    repo.apply()
    for name in "abc":
        operator.running(name)
    repo.add(*(application(name, image="flink:1.20-b") for name in "abc"))
    plan = ("plan", "--operator", "apache", "--max-concurrent-upgrades")
    assert "1 of 3 upgrades wait" in repo.run(*plan, "2", expect=1).output
    assert "upgrades wait" not in repo.run(*plan, "3", expect=1).output


def test_what_the_operator_holds_ends_both_waits_with_status_3(repo, operator):
    repo.add(application("a"))
    repo.apply()
    operator.running("a")
    stalled = {"type": "Stalled", "status": "True", "reason": "Held", "message": "It would start empty"}
    error = json.dumps({"type": "Held", "message": stalled["message"]})
    operator.write(
        "a", "FlinkDeployment", error=error, conditions=[{"type": "Ready", "status": "False"}, stalled]
    )

    output = repo.apply("--wait", expect=3)

    assert "Held: a.yaml:1: " in output and "It would start empty" in output and "1 resource held" in output
    assert invoke("wait", "a", env=repo.env).exit_code == 3


@pytest.mark.parametrize("command", ["plan", "apply"])
def test_the_examples_are_accepted(repo, command):
    examples = Repo(ROOT / "examples", repo.cluster, repo.ns)
    examples.run(command, expect=int(command == "plan"))
    examples.run("plan", expect=int(command == "plan"))

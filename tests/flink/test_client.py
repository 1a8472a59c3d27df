"""How a call reaches a JobManager, and what is made of answers that are not Flink's usual ones."""

import asyncio
import json
import ssl

import pytest
from aiohttp import web

from reconciler.flink import Endpoint, Flink, FlinkRefused, FlinkUnreachable, Progress, Submission, TlsFiles
from reconciler.sandbox.credentials import write_certificate

JOB = "a" * 32
ORDERS = Endpoint("shop", "orders")


async def no_jobs(_request):
    return web.json_response({"jobs": []})


@pytest.fixture
async def flink_at():
    clients = []

    def make(server, **more):
        clients.append(Flink(url=f"{server.scheme}://127.0.0.1:{server.port}/{{namespace}}/{{name}}", **more))
        return clients[-1]

    yield make
    for client in clients:
        await client.close()


def answering(status, content, seen=None):
    async def proxy(*args, **_):
        (seen if seen is not None else []).append(args)
        return status, content

    return Flink(proxy=proxy)


async def test_the_proxy_is_told_the_scheme_and_port_of_the_deployed_configuration():
    seen = []
    endpoint = Endpoint.of("shop", "orders", {"security.ssl.rest.enabled": "True", "rest.port": "9000"})
    assert await answering(200, b'{"jobs": []}', seen).at(endpoint).jobs() == []
    assert seen == [("shop", "https:orders-rest:9000", "GET", "/jobs/overview")]


@pytest.mark.parametrize(
    ("status", "content"),
    [
        (404, b'{"kind": "Status", "message": "services not found"}'),
        (404, b"<html>"),
        (503, b'{"errors": ["Service temporarily unavailable due to an ongoing leader election."]}'),
        (200, b"<html>"),
        (200, b'{"unexpected": 1}'),
    ],
)
async def test_what_is_not_flinks_verdict_leaves_the_outcome_unknown(status, content):
    with pytest.raises(FlinkUnreachable):
        await answering(status, content).at(ORDERS).poll_savepoint(JOB, JOB)


async def test_a_refusal_is_cut_to_its_root_cause():
    trace = "a.Outer: x\n\tat a.B\nCaused by: java.io.IOException: full\n\tat c.D"
    content = json.dumps({"errors": ["Internal server error.", trace]}).encode()
    with pytest.raises(FlinkRefused, match=r"GET /jobs/overview \(500\): IOException: full$"):
        await answering(500, content).at(ORDERS).jobs()


async def test_the_guard_stops_every_mutating_call_and_no_read(serve, flink_at, tmp_path):
    def deposed():
        raise PermissionError

    server = await serve(no_jobs)
    rest = flink_at(server, guard=deposed).at(ORDERS)
    (jar := tmp_path / "job.jar").touch()
    for call in (
        rest.cancel(JOB),
        rest.stop(JOB, JOB),
        rest.savepoint(JOB, JOB),
        rest.checkpoint(JOB, JOB),
        rest.dispose("file:///x"),
        rest.set_requirements(JOB, {}),
        rest.upload_jar(jar),
        rest.run_jar("x.jar", Submission(JOB)),
        rest.delete_jar("x.jar"),
    ):
        with pytest.raises(PermissionError):
            await call
    assert await rest.jobs() == []
    assert [request.path for request in server.seen] == ["/shop/orders/jobs/overview"]


async def test_hung_jobmanagers_time_out_and_starve_nobody(serve, flink_at):
    async def handler(request):
        if "/hung" in request.path:
            await asyncio.Event().wait()
        return await no_jobs(request)

    server = await serve(handler)
    flink = flink_at(server)
    hung = [asyncio.create_task(flink.at(Endpoint("shop", f"hung{n}"), 600).jobs()) for n in range(120)]
    assert await flink.at(ORDERS, 60).jobs() == []
    with pytest.raises(FlinkUnreachable, match="did not answer GET /jobs/overview"):
        await flink.at(Endpoint("shop", "hung"), 0.1).jobs()
    assert not any(task.done() for task in hung)
    for task in hung:
        task.cancel()


async def test_mutual_tls_needs_the_authority_and_the_client_certificate(serve, flink_at, tmp_path):
    crt, key = tmp_path / "crt", tmp_path / "key"
    write_certificate(crt, key, ["127.0.0.1"])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=crt)
    context.load_cert_chain(crt, key)
    context.verify_mode = ssl.CERT_REQUIRED
    server = await serve(no_jobs, ssl=context)
    assert await flink_at(server, tls=TlsFiles(crt, crt, key)).at(ORDERS).jobs() == []
    for lacking in (TlsFiles(), TlsFiles(crt), TlsFiles(tmp_path / "absent")):
        with pytest.raises(FlinkUnreachable):
            await flink_at(server, tls=lacking).at(ORDERS).jobs()


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        ("v1_16", {"restoreMode"}),
        ("v1_19", {"restoreMode", "flinkConfiguration"}),
        ("v2_2", {"claimMode", "flinkConfiguration"}),
    ],
)
def test_a_submission_has_only_fields_that_the_release_knows(version, fields):
    body = Submission(
        JOB, config={"execution.state-recovery.claim-mode": "claim"}, flink_version=version
    ).body()
    assert body.keys() == {"jobId", "programArgsList", "allowNonRestoredState", *fields}


async def test_a_checkpoint_is_pending_until_flinks_cached_statistics_show_it():
    newest = {"id": 6, "is_savepoint": False, "external_path": "file:///chk-6"}

    async def proxy(_namespace, _service, _method, path, **_):
        replies = {
            "checkpoints/trigger": {"status": {"id": "COMPLETED"}, "operation": {"checkpointId": 7}},
            "checkpoints": {"latest": {"completed": newest}, "counts": {"completed": newest["id"]}},
            f"checkpoints/details/{newest['id']}": newest,
        }
        reply = replies.get(path.removeprefix(f"/jobs/{JOB}/"))
        return (200, json.dumps(reply).encode()) if reply else (404, b'{"errors": ["Not found"]}')

    rest = Flink(proxy=proxy).at(ORDERS)
    assert (await rest.poll_checkpoint(JOB, "trigger")).progress is Progress.PENDING

    newest |= {"id": 7, "external_path": "file:///chk-7"}
    outcome = await rest.poll_checkpoint(JOB, "trigger")
    assert (outcome.progress, outcome.path) == (Progress.DONE, "file:///chk-7")

"""One HTTP server for all JobManagers: at `/NAMESPACE/NAME/...`, or by the Host `NAME-rest.NAMESPACE`."""

import asyncio
import inspect
import re

from aiohttp import web

from tests.scripted.calls import CALLS, Call, Refusal
from tests.scripted.world import Fault, Site, World

_ROUTES = [(name, re.compile(route), handler) for name, (route, handler) in CALLS.items()]
_HOST = re.compile(r"([^.]+)-rest\.([^.:]+)")


async def serve(world: World, host: str, port: int) -> web.ServerRunner:
    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await _handle(world, request)
        except ConnectionError:
            raise
        except Exception as error:
            world.bugs.append(error)
            raise

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, host, port, backlog=2048).start()
    return runner


async def _handle(world: World, request: web.BaseRequest) -> web.StreamResponse:
    if found := _HOST.match(request.host):
        site, path = world.site(found[2], found[1]), request.path
    else:
        _, namespace, name, rest = request.path.split("/", 3)
        site, path = world.site(namespace, name), f"/{rest}"
    line = f"{request.method} {path.removeprefix('/v1')}"
    for name, route, _ in _ROUTES:
        if matched := route.fullmatch(line):
            return await _answer(site, request, name, matched.groups())
    return web.json_response({"errors": [f"Not found: {path}"]}, status=404)


async def _answer(
    site: Site, request: web.BaseRequest, name: str, ids: tuple[str, ...]
) -> web.StreamResponse:
    manager = site.jobmanager
    if manager is None or not site.has_service:
        return _hang_up(request)
    site.polls += name == "jobs"
    fault = site.fault_for(name) or Fault("none", None, None)
    if fault.mode == "hang":
        while fault in site.faults and request.transport and not manager.exited.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.25)
        return _hang_up(request)
    if fault.mode == "error":
        return web.json_response(
            {"errors": ["Internal server error.", "scripted error"]}, status=fault.status
        )
    if request.method != "GET":
        site.writes.append(name)
    body = await request.json() if request.can_read_body and "json" in request.content_type else {}
    try:
        reply = CALLS[name][1](Call(manager, request, ids, body))
        reply = await reply if inspect.isawaitable(reply) else reply
    except Refusal as refusal:
        reply = refusal.status, {"errors": refusal.errors}
    if fault.mode == "lose":
        return _hang_up(request)
    status, content = reply if isinstance(reply, tuple) else (200, reply)
    return web.json_response(content, status=status)


def _hang_up(request: web.BaseRequest) -> web.StreamResponse:
    if request.transport:
        request.transport.abort()
    return web.Response()

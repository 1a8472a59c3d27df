"""Runs an HTTP application for as long as a block lasts."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from reconciler.daemon.config import CannotStart


@asynccontextmanager
async def serving(
    app: web.Application, address: str | None, port: int, flag: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """`flag` is the one that chooses another port."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address, port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            raise CannotStart(
                f"Cannot listen on {address or '*'}:{port}: {cause.lower()}. Choose another port with {flag}."
            ) from error
        yield
    finally:
        await runner.cleanup()

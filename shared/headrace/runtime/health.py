"""Serves /metrics, /healthz and /readyz."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from headrace.errors import Stop
from headrace.redaction import printable, redact
from headrace.runtime import metrics


@asynccontextmanager
async def serving(
    host: str, port: int, prefix: str, problems: Callable[[], dict[str, str]]
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        lines = [f"{name}: {printable(redact(why))}\n" for name, why in problems().items()]
        return web.Response(status=503 if lines else 200, text="".join(lines) or "ready\n")

    loop = asyncio.get_running_loop()
    metrics.TASKS.set_function(lambda: len(asyncio.all_tasks(loop)))
    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler())
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise Stop(
                f"cannot listen on {host}:{port} ({error.strerror}): "
                f"change {prefix}HTTP_HOST or {prefix}HTTP_PORT, or set the port to off"
            ) from None
        yield
    finally:
        await runner.cleanup()

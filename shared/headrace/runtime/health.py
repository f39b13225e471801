"""Serves /metrics, /healthz and /readyz.

aiohttp takes a quarter of a start to import, and the work need not wait for that. So the port is
taken at once, and the server behind it is made for the first connection.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, cast

from headrace.errors import Stop
from headrace.redaction import printable, redact
from headrace.runtime import metrics

if TYPE_CHECKING:
    from aiohttp import web

Problems = Callable[[], dict[str, str]]
SHUTDOWN_TIMEOUT = 1.0


@asynccontextmanager
async def serving(host: str, port: int, prefix: str, problems: Problems) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    metrics.TASKS.set_function(lambda: len(asyncio.all_tasks(loop)))
    async with AsyncExitStack() as cleanup:
        server = cache(lambda: _http_server(problems, cleanup))

        def new_connection() -> asyncio.Protocol:
            return server()()

        try:
            listener = await loop.create_server(new_connection, host, port)
        except OSError as error:
            raise Stop(
                f"cannot listen on {host}:{port} ({error.strerror}): "
                f"change {prefix}HTTP_HOST or {prefix}HTTP_PORT, or set the port to off"
            ) from None
        try:
            yield
        finally:
            listener.close()


def _http_server(problems: Problems, cleanup: AsyncExitStack) -> "web.Server":
    from aiohttp import web
    from prometheus_client.aiohttp import make_aiohttp_handler

    show_metrics = make_aiohttp_handler()

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        match request.path:
            case "/metrics":
                return await show_metrics(cast(web.Request, request))
            case "/healthz":
                return web.Response(text="ok\n")
            case "/readyz":
                lines = [f"{name}: {printable(redact(why))}\n" for name, why in problems().items()]
                return web.Response(status=503 if lines else 200, text="".join(lines) or "ready\n")
        raise web.HTTPNotFound

    server = web.Server(answer, access_log=None)
    cleanup.push_async_callback(server.shutdown, SHUTDOWN_TIMEOUT)
    cleanup.callback(server.pre_shutdown)  # closes the connections that are only kept alive
    return server

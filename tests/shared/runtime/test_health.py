import aiohttp
import pytest

from headrace.errors import Stop
from headrace.runtime.health import serving
from headrace_sandbox.ports import HOST, is_listening, release_port, reserve_port


@pytest.fixture
def port():
    yield (number := reserve_port())
    release_port(number)


@pytest.mark.parametrize(
    ("method", "path", "status", "text"),
    [
        ("GET", "/healthz?from=probe", 200, "ok\n"),
        ("HEAD", "/healthz", 200, ""),
        ("GET", "/readyz", 503, "broker: away\n"),
        ("GET", "/", 404, "404: Not Found"),
        ("POST", "/healthz", 405, "405: Method Not Allowed"),
    ],
)
async def test_the_first_request_is_answered(port, method, path, status, text):
    async with (
        serving(HOST, port, "WRITER_", lambda: {"broker": "away"}),
        aiohttp.request(method, f"http://{HOST}:{port}{path}") as response,
    ):
        assert (response.status, await response.text()) == (status, text)


async def test_the_port_is_held_before_any_request_and_freed_at_the_end(port):
    async with serving(HOST, port, "WRITER_", dict):
        with pytest.raises(Stop, match=rf"^cannot listen on {HOST}:{port} \(.*already in use\)"):
            async with serving(HOST, port, "WRITER_", dict):
                pass
    assert not is_listening(port)

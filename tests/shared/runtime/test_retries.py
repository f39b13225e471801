import asyncio

import pytest
from structlog.testing import capture_logs

from headrace.errors import Abandoned, Stop
from headrace.runtime import retries
from headrace.runtime.lifecycle import Run
from tests.support import eventually


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_DELAY", 0.01)


def failing(times):
    errors = [OSError("refused")] * times

    async def operation():
        if errors:
            raise errors.pop()
        return "done"

    operation.errors = errors
    return operation


def test_back_off_grows_to_a_ceiling(monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_DELAY", 5)
    assert 0.05 <= retries.back_off(1) <= 0.1
    assert 0.4 <= retries.back_off(4) <= 0.8
    assert 2.5 <= retries.back_off(10**6) <= 5


async def test_an_outage_logs_its_start_and_its_end():
    backend = Run(once=False, retry_budget=0).backend("store")
    with capture_logs() as lines:
        assert await backend.call(failing(20)) == "done"
    events = [line["event"] for line in lines if line["log_level"] != "debug"]
    assert events == ["back end is away; retrying", "back end is back"]


async def test_a_back_end_is_away_while_any_call_fails():
    run = Run(once=False, retry_budget=0)
    backend, write = run.backend("store"), failing(10**6)
    writing = asyncio.create_task(backend.call(write))
    await eventually(run.problems, {"store": "refused"})
    await backend.call(failing(0))
    assert run.problems() == {"store": "refused"}
    write.errors.clear()
    await writing
    assert run.problems() == {}


async def test_a_call_that_hangs_is_tried_again():
    waits = [0, 3600]
    backend = Run(once=False, retry_budget=0).backend("store")
    assert await backend.call(lambda: asyncio.sleep(waits.pop(), "done"), deadline=0.2) == "done"


async def test_a_single_run_gives_up_after_its_budget():
    with pytest.raises(Stop, match=r"gave up on store after 0\.05 s: refused"):
        await Run(once=True, retry_budget=0.05).backend("store").call(failing(10**6))


async def test_the_drain_does_not_wait_for_a_back_end_that_is_away():
    run = Run(once=False, retry_budget=0)
    run.stopping.set()
    assert await run.backend("store").call(failing(0)) == "done"
    with pytest.raises(Abandoned):
        await run.backend("store").call(failing(1))

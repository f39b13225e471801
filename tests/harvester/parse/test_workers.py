import asyncio
import os
import time
from contextlib import aclosing

import psutil

from headrace_harvester.parse.workers import Workers
from tests.support import eventually


async def test_a_call_that_is_given_up_costs_no_worker():
    async with aclosing(Workers(1)) as workers:
        pid = await workers.call(os.getpid)
        call = asyncio.create_task(workers.call(time.sleep, 0.1))
        await asyncio.sleep(0.01)
        call.cancel()
        assert await workers.call(os.getpid) == pid


async def test_an_idle_worker_ends_and_the_next_call_starts_another(monkeypatch):
    monkeypatch.setattr("headrace_harvester.parse.workers.LONGEST_IDLE", 0.02)
    async with aclosing(Workers(1)) as workers:
        await workers.call(time.sleep, 0.1)  # one that is at work is left alone
        pid = await workers.call(os.getpid)
        await eventually(lambda: not psutil.pid_exists(pid))
        assert await workers.call(os.getpid) != pid

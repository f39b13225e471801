import asyncio
import os
import time
from contextlib import aclosing

from headrace_harvester.parse.workers import Workers


async def test_a_call_that_is_given_up_costs_no_worker():
    async with aclosing(Workers(1)) as workers:
        pid = await workers.call(os.getpid)
        call = asyncio.create_task(workers.call(time.sleep, 0.1))
        await asyncio.sleep(0.01)
        call.cancel()
        assert await workers.call(os.getpid) == pid

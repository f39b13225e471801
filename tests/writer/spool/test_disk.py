"""Where a write runs: in the event loop only while the disk is quick and has nothing else to do."""

import asyncio
import math
import threading

import pytest

from headrace_writer.spool import disk
from headrace_writer.spool.disk import Disk


async def runs_in_place(of):
    threads = []
    await of.call_promptly(lambda: threads.append(threading.current_thread()))
    return threads == [threading.current_thread()]


@pytest.mark.parametrize("may_block", [True, False])
async def test_a_write_runs_in_place_only_after_a_quick_one(monkeypatch, may_block):
    ours, places = Disk(may_block=may_block), []
    for quick in (math.inf, math.inf, 0, math.inf, math.inf):
        monkeypatch.setattr(disk, "QUICK", quick)
        places.append(await runs_in_place(ours))
    assert places == [False, may_block, may_block, False, may_block]
    await ours.close(lambda: None)


@pytest.mark.parametrize("cancelled", [0, 1, 2])
async def test_a_write_waits_for_the_call_before_it(monkeypatch, cancelled):
    monkeypatch.setattr(disk, "QUICK", math.inf)
    ours, started, release = Disk(may_block=True), threading.Event(), threading.Event()
    await runs_in_place(ours)
    calls = [asyncio.create_task(ours.call(lambda: started.set() or release.wait()))]
    calls.append(asyncio.create_task(ours.call(lambda: None)))
    await asyncio.to_thread(started.wait)
    for each in calls[2 - cancelled :]:
        each.cancel()
        await asyncio.wait([each])
    asyncio.get_running_loop().call_soon(release.set)
    assert not await runs_in_place(ours)
    await ours.close(lambda: None)

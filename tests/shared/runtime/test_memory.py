import asyncio
import gc
import weakref

from headrace.runtime import memory


async def test_cycles_are_collected_though_no_threshold_is_reached(monkeypatch):
    monkeypatch.setattr(memory, "INTERVAL", 0.01)
    threshold, freed = gc.get_threshold(), []
    memory.collect_by_the_clock()
    try:
        for turn in range(2):
            cycle = asyncio.Event()
            cycle.itself = cycle
            weakref.finalize(cycle, freed.append, turn)
            del cycle
            await asyncio.sleep(0.05)  # timers fire in order, so the collection comes first
    finally:
        gc.set_threshold(*threshold)
        gc.unfreeze()
    assert freed == [0, 1]

import asyncio

from headrace.runtime.flow import ByteBudget, Turns


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_a_taker_over_the_limit_goes_alone_and_is_not_overtaken():
    budget, order = ByteBudget("test", 10), []

    async def hold(size):
        await budget.take(size)
        order.append((size, budget.used))
        await settle()
        budget.give_back(size)

    await budget.take(1)
    takers = asyncio.gather(hold(50), hold(2))
    await settle()
    budget.give_back(1)
    await takers
    assert order == [(50, 50), (2, 2)]


async def test_turns_are_given_in_order_and_a_stuck_one_stops_counting():
    turns, order, never = Turns(1, patience=0.05), [], asyncio.Event()

    async def use(name):
        async with turns.turn():
            order.append(name)
            await (never.wait() if name == "stuck" else asyncio.sleep(0))
            order.append(name)

    stuck, *others = (asyncio.create_task(use(name)) for name in ("stuck", "a", "b"))
    await asyncio.gather(*others)
    never.set()
    await stuck
    await asyncio.gather(use("c"), use("d"))
    assert order == ["stuck", "a", "a", "b", "b", "stuck", "c", "c", "d", "d"]

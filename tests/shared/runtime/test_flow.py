import asyncio

from headrace.runtime.flow import ByteBudget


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

"""The faults that any server or network link can suffer."""

import asyncio
import shlex
import subprocess
import time
from contextlib import nullcontext
from functools import partial

from tests.chaos.schedule import Fault

SLOW_SERVER = 4  # rounds between two restarts of a server on the JVM
SLOW_BANDWIDTH = 50_000  # bytes a second
SLOW_ROUND_TRIP = 0.3


async def happens(probe, within):
    deadline = time.monotonic() + within
    while not await probe():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True


def of_server(name, current, *, every=1, around=nullcontext, may_kill=True):
    """`current()` gives the server that has this role now."""

    async def restart(is_killed, seconds):
        async with around():
            server = current()
            await asyncio.to_thread(server.kill if is_killed else server.stop)
            await asyncio.sleep(seconds / 4)
            await asyncio.to_thread(server.start)
        return True

    restarted = Fault("server restarted", name, partial(restart, False), every=every)
    killed = Fault("server killed", name, partial(restart, True), every=every)
    return [restarted, killed] if may_kill else [restarted]


def of_command(name, command):
    """For a server that the campaign did not start."""

    async def restart(signal_name, _):
        await asyncio.to_thread(subprocess.run, [*shlex.split(command), signal_name], check=True)
        return True

    return [
        Fault("server restarted", name, partial(restart, "TERM"), every=SLOW_SERVER),
        Fault("server killed", name, partial(restart, "KILL"), every=SLOW_SERVER),
    ]


def of_link(name, current):
    """`current()` gives the proxy."""

    async def on_open_link(harm, seconds):
        async def is_open():
            return current().open_connections > 0

        was_open = await happens(is_open, within=3)
        await harm(current(), seconds)
        return was_open

    harms = {"link reset": _reset, "link stalled": _stall, "link slowed": _slow}
    return [Fault(kind, name, partial(on_open_link, harm)) for kind, harm in harms.items()]


def of_commit(name, current, marker):
    """`marker` occurs in a kind of request that changes the server."""

    async def cut(_):
        async def was_cut():
            return proxy.cuts > before

        proxy = current()
        before = proxy.cuts
        proxy.cut_after(marker)
        hit = await happens(was_cut, within=6)
        proxy.cut_after(marker, times=0)
        return hit

    return Fault("link cut after a commit", name, cut)


async def _reset(proxy, seconds):
    proxy.refuse()
    await asyncio.sleep(seconds / 4)
    proxy.allow()


async def _stall(proxy, seconds):
    proxy.stall()
    await asyncio.sleep(seconds)
    proxy.resume()


async def _slow(proxy, seconds):
    usual = proxy.bandwidth, proxy.latency
    proxy.bandwidth, proxy.latency = SLOW_BANDWIDTH, SLOW_ROUND_TRIP
    await asyncio.sleep(1 + seconds)
    proxy.bandwidth, proxy.latency = usual

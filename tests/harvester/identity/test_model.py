"""Whatever happens to the files, each written line loads once, under its own log."""

import random
from collections import Counter
from itertools import chain

import pytest

from tests.harvester.identity.model import World, differences
from tests.harvester.identity.simulation import QUIET_PERIOD, Crash, Simulation
from tests.harvester.support import once


def by_label(world, harvester):
    loaded = Counter()
    for (path, line), count in harvester.loaded.items():
        loaded[world.label(path), line] += count
    return loaded


def simulate(seed):
    world = World(seed)
    harvester = Simulation(world.files, world.glob)
    for _ in range(12):
        harvester.poll()
        world.polled()
        assert differences(world, by_label(world, harvester)) == ([], []), (seed, world.steps)
        if world.chance.random() < 0.3:
            harvester.restart()
        for _ in range(world.chance.choice([1, 1, 2, 4, 9])):
            world.step()


def race(seed, pace):
    """Each request of a poll may come between any two calls of a rotation, or be its last."""
    world = World(seed, logs="ab"[: 1 + seed % 2])
    chance, harvester = random.Random(seed), Simulation(world.files, world.glob)
    haste, frailty = chance.choice([0, 0.05, 0.2, 0.5]), chance.choice([0, 0, 0.02])
    # After a crash, nothing proves a copy that ends before what was read of its truncated log.
    world.pace, world.is_busy = pace, not frailty and chance.random() < 0.4
    world.is_loaded = lambda line: any(line == each for _, each in harvester.loaded)
    calls = (_ for _ in range(10) for _ in chain(world.calls(only_rotation=True), [None]))

    def go_on():
        world.now += chance.random() < 0.2
        return next(calls, "done") != "done"

    def meanwhile():
        while chance.random() < haste:
            go_on()
        if chance.random() < frailty:
            world.steps.append("crash")
            raise Crash

    harvester.clock, harvester.is_batch_full = lambda: world.now, lambda: chance.random() < 0.3
    harvester.poll()
    harvester.meanwhile = meanwhile
    while go_on():
        if chance.random() < 0.3:
            world.steps.append("poll")
            harvester.poll()
    harvester.meanwhile = lambda: None
    for _ in range(3):
        world.steps.append("poll")
        harvester.poll()
        world.now += QUIET_PERIOD
    found = differences(world, by_label(world, harvester), excused=world.bare + world.at_risk)
    assert found == ([], []), (seed, world.steps)


def test_random_histories(size):
    for seed in range(size(30, 3000)):
        simulate(seed)


def test_polls_and_crashes_between_the_calls_of_a_rotation(size):
    for seed in range(size(150, 3000)):
        race(seed, pace=1 + seed % 3)


def test_rotations_within_one_second():
    """Only a sample: about one such history in 500 has generations that no listing tells apart."""
    for seed in range(80):
        race(seed, pace=0)


@pytest.mark.parametrize("seed", range(2))
async def test_random_histories_through_the_daemon(harvester, db, sshd, seed, size):
    world = World(seed + 10 * db.is_crate)
    follower = harvester(db, sources=sshd.source(world.glob))
    for _ in range(size(5, 40)):
        world.write_to(sshd.root)
        await once(follower)
        world.polled()
        loaded = Counter((world.label(r["source_path"]), r["message"]) for r in await db.rows())
        assert differences(world, loaded) == ([], []), world.steps
        for _ in range(world.chance.choice([3, 9])):
            world.step()

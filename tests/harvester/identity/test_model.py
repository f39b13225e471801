"""Whatever happens to the files, each written line loads once, under its own log."""

from collections import Counter

import pytest

from tests.harvester.identity.model import World, differences
from tests.harvester.identity.simulation import Simulation
from tests.harvester.support import once


def simulate(seed):
    world = World(seed)
    harvester = Simulation(world.files, world.glob)
    for _ in range(12):
        harvester.poll()
        world.polled()
        loaded = Counter()
        for (path, line), count in harvester.loaded.items():
            loaded[world.label(path), line] += count
        assert differences(world, loaded) == ([], []), (seed, world.steps)
        if world.chance.random() < 0.3:
            harvester.restart()
        for _ in range(world.chance.choice([1, 1, 2, 4, 9])):
            world.step()


def test_random_histories_against_the_pure_part(size):
    for seed in range(size(150, 5000)):
        simulate(seed)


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

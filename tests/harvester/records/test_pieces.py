"""However a file's bytes arrive, and wherever reading stops, its records are the same."""

import random

import pytest

from headrace_harvester.records.pieces import Cutter, Position
from headrace_harvester.settings import ParseSettings

PARTS = ["\n", "\n", "\r\n", "S ", "S", "a,b", ',"', '"', "é", "ਕĀ", "x" * 30, "y" * 150]
LAYOUTS = [{}, {"record_start": "S "}, {"format": "csv"}]


def records(splitter, data, stops, step):
    found, position = {}, Position()
    for stop in [*stops, len(data)]:
        cutter, cuts = Cutter(splitter, position), []
        for start in range(cutter.start, stop, step):
            cuts += cutter.feed(data[start : min(start + step, stop)])[1]
        for piece, position, *_ in cuts + cutter.finish(with_tail=True):  # noqa: B007
            end = piece.start + len(piece.data)
            found = {at: text for at, text in found.items() if not piece.start <= at < end}
            if piece.oversize:
                found[piece.start] = "too_large"
                continue
            split = splitter.split(piece.data)
            for at, text in enumerate(split.texts):
                fault = split.faults.get(at)
                found[piece.start + split.bounds[at]] = fault.reason if fault else text
    return found


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_chunks_and_restarts_change_no_record(layout, encoding):
    splitter = ParseSettings(**layout, encoding=encoding, max_record="200").splitter(b"")
    for seed in range(300):
        chance = random.Random(seed)
        data = "".join(chance.choices(PARTS, k=40)).encode(encoding)
        stops = sorted(chance.sample(range(len(data)), 4))
        whole = records(splitter, data, [], len(data))
        assert records(splitter, data, stops, chance.randint(1, 99)) == whole, seed

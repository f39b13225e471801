"""Wherever reading stops in a container's log, its records are the same."""

import random
from datetime import UTC, datetime
from itertools import accumulate

import pytest

from headrace_harvester.identity.position import Position
from headrace_harvester.parse.parsing import Origin, parse_piece
from headrace_harvester.records.joining import NO_TAIL, Joiner
from headrace_harvester.records.pieces import Cutter
from headrace_harvester.settings import ParseSettings
from tests.harvester.containers import RECORD_START, entry, written

WRAPPERS = ["docker", "cri"]


class Table:
    """What the commits leave: a final record is stored once, and a provisional one gives way."""

    def __init__(self, settings):
        self.records, self._provisional = {}, set()
        self._form, self.splitter = settings.record_format, settings.splitter(b"")

    def commit(self, joined):
        for piece in (each.piece for each in joined):
            for offset in set(filter(piece.brings, self._provisional)):
                self._provisional.remove(offset)
                del self.records[offset]
            parts, origin = [], Origin("", "", "", UTC, datetime.now(UTC), self.splitter)
            outcome = parse_piece(self._form, origin, piece, parts.append)
            new = {int(row[-1]): row[:-4] for part in parts for row in zip(*part, strict=True)}
            new |= {piece.offset(outcome.bounds, at): f.reason for at, f in outcome.faults.items()}
            assert not new.keys() & self.records.keys(), "doubled"
            self.records |= new
            self._provisional |= new.keys() if piece.is_provisional else set()


def load(settings, data, chance=None):
    """Each stop is a poll, a batch's end or a crash, after which only the position is known."""
    table, position = Table(settings), Position()
    stops = sorted(chance.sample(range(len(data)), 8)) if chance else []
    for stop in [*stops, len(data)]:
        cutter = Cutter(table.splitter.of_file, position)
        joiner = Joiner(table.splitter, 1, position.streams)

        def recall(streams, joiner=joiner):
            for stream in streams:
                for span in stream.spans:
                    joiner.recall(stream.name, span, data[span.start : span.end])

        step, cuts, tail = chance.randint(1, 900) if chance else stop, [], NO_TAIL
        for start in range(cutter.start, stop, step):
            cuts += cutter.feed(data[start : min(start + step, stop)])[1]
        with_tail = stop == len(data) or chance.random() < 0.6
        for cut in cuts + cutter.finish(with_tail):
            position = cut.position
            if cut.piece.is_provisional:
                tail = cut.piece
            else:
                recall(joiner.lacks(cut.piece.data))
                table.commit(joiner.feed(cut.piece)[1])
        if with_tail:
            names = [each.name for each in joiner.streams if each.waits]
            recall(joiner.lacks(tail.data, names))
            table.commit(joiner.finish(names, tail)[1])
        position = position._replace(streams=joiner.streams)
    return table.records


@pytest.mark.parametrize("has_traces", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_record_arrives_whole_and_once_or_is_too_large(wrapper, has_traces):
    layout = {"record_start": RECORD_START} if has_traces else {}
    settings = ParseSettings(unwrap=wrapper, max_record="64", **layout)
    for seed in range(120):
        chance = random.Random(seed)
        log = written(wrapper, chance, 12, has_traces=has_traces, longest=chance.choice([20, 90]))
        offsets = list(accumulate(map(len, log.entries), initial=0))
        wanted = {
            offsets[at]: (text, stream) if len(text.encode()) <= 64 else "too_large"
            for at, stream, _, text in log.records
        }
        found = load(settings, b"".join(log.entries), chance)
        assert {at: e if e == "too_large" else e[:2] for at, e in found.items()} == wanted, seed


LINES = [
    *["id,title,n", "Orders, by day", '1,"two', 'lines",5', "2,plain,6", "3,x,7", "", "S a"],
    *["#Fields: date time sc-status", "2024-03-01 10:00:00 200", "x" * 90],
]


@pytest.mark.parametrize(
    "layout",
    [{"format": "csv", "columns": '{"n": "int"}'}, {"format": "w3c"}, {"record_start": "S "}, {}],
    ids=str,
)
def test_stops_change_nothing_among_headers_strays_and_lines_without_an_end(layout):
    for seed in range(80):
        chance, wrapper = random.Random(seed), WRAPPERS[seed % 2]
        settings = ParseSettings(unwrap=wrapper, max_record="200", **layout)
        entries = [
            entry(wrapper, line, chance.choice(["stdout", "stderr"]), is_part=chance.random() < 0.2)
            for line in chance.choices(LINES, k=40)
        ]
        for stray in (b"stray\n", b"\n", b"\xff{\n"):
            entries.insert(chance.randrange(40), stray)
        data = b"".join(entries)[: chance.choice([None, -1, -9])]
        assert load(settings, data, chance) == load(settings, data), seed

"""However a file's bytes arrive, and wherever reading stops, its records are the same."""

import random
from datetime import UTC, datetime

import pytest

from headrace_harvester.identity.position import Position
from headrace_harvester.parse.parsing import Origin, parse_piece
from headrace_harvester.records.pieces import Cutter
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
            split = splitter.split(piece.data, piece.header)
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


CSV_LINES = [
    *["id,title,n", "n;id;title", "id,title,n,more", "Orders, by day", "Made by,ann,", "sep=,"],
    *['1,"Best of,5', '3,pipe 3",7', '4;"one', 'two";5', '5,"a, b', 'c",6', ",,", "", "6;x;7"],
    *["2,plain,6", "ann,title,n", "7,x,8,9"] * 3,
]


def outcomes(settings, data, stops):
    """What becomes of each record, where each stop is a poll that loads the tail too."""
    splitter, position, found = settings.splitter(b""), Position(), {}
    origin = Origin("", "", "", UTC, datetime.now(UTC), splitter)
    for stop in [*stops, len(data)]:
        cutter = Cutter(splitter, position)
        found = {at: each for at, each in found.items() if at < position.offset}
        cuts = cutter.feed(data[cutter.start : stop])[1] + cutter.finish(with_tail=True)
        for piece, position, *_ in cuts:  # noqa: B007
            parts = []
            outcome = parse_piece(settings.record_format, origin, piece, parts.append)
            found |= {int(row[-1]): row for part in parts for row in zip(*part, strict=True)}
            found |= {piece.start + outcome.bounds[at]: str(f) for at, f in outcome.faults.items()}
    return found


@pytest.mark.parametrize(
    "given", [{}, {"columns": '{"n": "int"}'}, {"csv_header": "id,title,n"}], ids=str
)
def test_polls_change_no_header_and_no_row_of_csv(given):
    settings = ParseSettings(format="csv", **given)
    for seed in range(200):
        chance = random.Random(seed)
        data = chance.choice(["\n", "\r\n"]).join(chance.choices(CSV_LINES, k=30)).encode()
        stops = sorted(chance.sample(range(len(data)), 6))
        assert outcomes(settings, data, stops) == outcomes(settings, data, []), seed


def test_polls_make_no_row_of_a_json_array():
    data = b'\n[\n{"a": 1},\n{"a": 2}\n]\n'
    found = outcomes(ParseSettings(format="json"), data, range(len(data)))
    assert found == outcomes(ParseSettings(format="json"), data, [])
    assert set(map(type, found.values())) == {str}

"""A sample's records and rows, by the same code that loads a file."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from itertools import chain
from typing import Any

from headrace.errors import SetAside
from headrace.rows import Cells, Clock
from headrace.rows.timestamps import Twice
from headrace_harvester.identity.position import Position
from headrace_harvester.parse.formats import Context, Csv
from headrace_harvester.parse.parsing import Origin, parse_piece, runs, split_piece
from headrace_harvester.records.joining import unwrapped
from headrace_harvester.records.pieces import Cutter, Piece
from headrace_harvester.records.splitting import Splitter
from headrace_harvester.settings import ParseSettings
from headrace_harvester.suggest.samples import Sample


@dataclass
class Result:
    """What became of one sample."""

    cells: list[Cells] = field(default_factory=list)
    rows: int = 0
    skipped: int = 0
    faults: list[SetAside] = field(default_factory=list)


def texts_in(sample: Sample, splitter: Splitter) -> Iterator[tuple[str, list[str]]]:
    """Its records, unwrapped and masked, in runs that share a header."""
    for piece in _pieces(splitter, b"".join(_parts(sample, splitter))):
        texts, outcome = split_piece(splitter.format, splitter, piece)
        for header, run in runs(texts, piece.header, outcome):
            yield header, [texts[at] for at in run]


def records_in(sample: Sample, settings: ParseSettings) -> Iterator[dict[str, Any]]:
    """The fields of each record that is in the format, before any column reads them."""
    clock = Clock(settings.timezone, datetime.fromtimestamp(sample.modified, UTC))
    for header, texts in texts_in(sample, settings.splitter(sample.head)):
        fields = settings.record_format.parse(texts, Context(header, clock, is_exact=True))
        yield from filter(None, fields.records.rest([]))


def load(sample: Sample, settings: ParseSettings, zone: tzinfo) -> Result:
    form, splitter, result = settings.record_format, settings.splitter(sample.head), Result()
    modified = datetime.fromtimestamp(sample.modified, UTC)
    labels = tuple(settings.labels.of(sample.host, sample.path).items())
    origin = Origin(sample.host, sample.path, "", zone, modified, splitter, labels=labels)
    head, tail = _parts(sample, splitter)
    offsets, faults = list[int](), dict[int, SetAside]()
    for piece in _pieces(splitter, head + tail):
        outcome = parse_piece(form, origin, piece, result.cells.append, _earlier)
        offsets += (piece.offset(outcome.bounds, at) for at in range(len(outcome.bounds) - 1))
        faults |= {piece.offset(outcome.bounds, at): each for at, each in outcome.faults.items()}
        result.rows += len(outcome.kept)
        result.skipped += outcome.skipped.total()
    # Where the head meets the tail, the sampling itself may have cut a record in two.
    offsets.sort()
    seam = bisect_left(offsets, len(head))
    cut = () if sample.is_whole else offsets[max(seam - 1, 0) : seam + 1]
    result.faults = [fault for offset, fault in sorted(faults.items()) if offset not in cut]
    return result


def _earlier(offset: int, column: str, time: Twice) -> datetime:
    """The hour that repeats is decided by the order of the whole log, which a sample lacks."""
    return time.readings[0]


def _parts(sample: Sample, splitter: Splitter) -> tuple[bytes, bytes]:
    """The head and the tail, cut so that the tail can be read as if it came next."""
    head, tail = sample.head, sample.tail
    if sample.is_whole or splitter.unwrap:
        return head, tail
    if splitter.record_start:
        lines = splitter.lines(tail)
        first = next(iter(splitter.starts(lines)), len(lines))
        return head[: splitter.end_of_closed(head, "") or None], splitter.newline.join(
            lines[first:]
        )
    if not splitter.format.has_header or splitter.newline != b"\n":
        return head, tail
    if not isinstance(splitter.format, Csv):  # the fields may have changed in between
        return head, tail[at:] if (at := tail.find(b"#Fields")) >= 0 else b""
    backwards = _paired(tail.splitlines(keepends=True)[::-1])
    return b"".join(_paired(head.splitlines(keepends=True))), b"".join(reversed(backwards))


def _paired(lines: list[bytes]) -> list[bytes]:
    """Without the last lines, if those leave a quoted field open."""
    quotes = sum(line.count(b'"') for line in lines)
    while quotes % 2:
        quotes -= lines.pop().count(b'"')
    return lines


def _pieces(splitter: Splitter, data: bytes) -> Iterator[Piece]:
    cutter = Cutter(splitter.of_file, Position())
    whole = [cut for portion in cutter.portions(data) for cut in cutter.feed(portion)[1]]
    cuts = chain(whole, cutter.finish(with_tail=True))
    return (cut.piece for cut in (unwrapped(splitter, cuts) if splitter.unwrap else cuts))

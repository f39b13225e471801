"""`parse`: the rows of a local file, by the same code that loads them."""

import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import BufferedReader
from itertools import chain, count, takewhile
from pathlib import Path
from typing import IO

import click
from rich.cells import cell_len

from headrace.cli.output import Style, print_records
from headrace.errors import Stop, quote
from headrace.redaction import printable
from headrace.rows import Cells, typed_records
from headrace.rows.selection import FILTER_REASONS
from headrace.rows.timestamps import Twice
from headrace_harvester.identity.position import Position
from headrace_harvester.parse.formats import Csv, Format
from headrace_harvester.parse.formats.colours import without_colours
from headrace_harvester.parse.formats.csv import LACKING
from headrace_harvester.parse.formats.patterns.progress import Mismatch
from headrace_harvester.parse.hours import Trail
from headrace_harvester.parse.order import File, Order
from headrace_harvester.parse.parsing import Origin, parse_piece, split_piece
from headrace_harvester.records.compression import Inflater, Undecodable, codec_of, without_its_end
from headrace_harvester.records.joining import unwrapped
from headrace_harvester.records.pieces import Cut, Cutter, first_header, lacking, reject_payloads
from headrace_harvester.settings import ParseSettings

CHUNK = 2**20
BEFORE, AFTER = 60, 30  # characters that are shown around a marked place


def parse_file(settings: ParseSettings, file: BufferedReader, style: Style | None) -> None:
    modified = datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
    with _seekable(file) as copy:
        _print_rows(settings, file.name, modified, copy, style)


@contextmanager
def _seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The hour that repeats takes a second reading, which a pipe does not allow."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        yield copy


def _print_rows(
    settings: ParseSettings, name: str, modified: datetime, file: IO[bytes], style: Style | None
) -> None:
    splitter, form = settings.splitter(next(_content(name, file), b"")), settings.record_format
    path = str(Path(name).absolute())
    labels = tuple(settings.labels.of_sample(path).items())
    origin = Origin("", path, "", settings.timezone, modified, splitter, labels=labels)

    def cuts() -> Iterator[Cut]:
        found = _cuts(Cutter(splitter.of_file, Position()), _content(name, file))
        return unwrapped(splitter, found) if splitter.unwrap else found

    if isinstance(form, Csv) and form.needs_columns:
        headers = map(functools.partial(first_header, form), cuts())
        if header := next(filter(None, headers), ""):
            form = form.with_columns(form.columns_in(header))

    @functools.cache
    def order() -> Order:
        trails = (parse_piece(form, origin, cut.piece, lambda _: None).trail for cut in cuts())
        return Order([File(name, "", name, 0, functools.reduce(Trail.joined, trails))])

    def choose(offset: int, column: str, time: Twice) -> datetime | None:
        return order().choose(name, offset, column, time)

    rows = rejects = skipped = nulled = 0

    def records(form: Format) -> Iterator[tuple[object, ...]]:
        nonlocal rows, rejects, skipped, nulled
        for cut in cuts():
            for fields in lacking(splitter.format, cut):
                click.echo(printable(f"warning: {LACKING}: {fields}"), err=True)
            piece = cut.piece
            parts: list[Cells] = []
            outcome = parse_piece(form, origin, piece, parts.append, choose)
            rows, rejects = rows + len(outcome.kept), rejects + len(outcome.faults)
            skipped += sum(outcome.skipped[reason] for reason in FILTER_REASONS)
            nulled += outcome.nulled.total()
            for cells in parts:
                yield from typed_records(form.columns, cells[: len(form.columns)])
            texts = split_piece(form, splitter, piece)[0] if outcome.faults else ()
            failed = sorted(outcome.faults)
            faults = [outcome.faults[at] for at in failed]
            payloads, _ = reject_payloads(splitter, piece, outcome.bounds, failed, faults)
            for at, fault, payload in zip(failed, faults, payloads, strict=True):
                text = payload.decode(splitter.codec, "replace")
                offset = piece.offset(outcome.bounds, at)
                line = f"reject at byte {offset} ({fault.reason}): {fault}: {quote(text)}"
                click.echo(printable(line), err=True)
                if isinstance(fault, Mismatch):
                    click.echo(_marked(without_colours(texts[at]), fault.place), err=True)

    print_records([column.name for column in form.columns], records(form), style)
    more = f", {skipped:,} skipped" if form.mapping.filters else ""
    more += f", {nulled:,} values made NULL" if nulled else ""
    click.echo(f"{rows:,} rows, {rejects:,} rejects{more}", err=True)
    if rejects and not rows:
        raise Stop("no record gave a row")


def _marked(text: str, place: int) -> str:
    """The text around that place on one line, and a caret under the place."""
    start, end = max(place - BEFORE, 0), place + AFTER
    before, after = (
        "".join(each if each.isprintable() else repr(each)[1:-1] for each in part)
        for part in (text[start:place], text[place:end])
    )
    before = "…" * bool(start) + before
    return f"  {before}{after}{'…' * (end < len(text))}\n  {' ' * cell_len(before)}^"


def _content(name: str, file: IO[bytes]) -> Iterator[bytes]:
    """Several may be under way at once, so each keeps its own place."""

    def read(offset: int) -> bytes:
        file.seek(offset)
        return file.read(CHUNK)

    first, raw = read(0), takewhile(bool, map(read, count(0, CHUNK)))
    try:
        if not (codec := codec_of(name, first)):
            yield from raw
            return
        inflater = Inflater(codec)
        for packed in raw:
            yield from inflater.feed(packed, CHUNK)
    except Undecodable as error:
        raise Stop(f"{name} {error}") from None
    if not inflater.is_finished:
        raise Stop(f"{name} {without_its_end(codec)}")


def _cuts(cutter: Cutter, chunks: Iterator[bytes]) -> Iterator[Cut]:
    for portion in chain.from_iterable(map(cutter.portions, chunks)):
        yield from cutter.feed(portion)[1]
    yield from cutter.finish(with_tail=True)

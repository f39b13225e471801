"""`parse`: the rows of a local file, by the same code that loads them."""

import functools
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from io import BufferedReader
from itertools import chain

import click

from headrace.cli.output import Style, print_records
from headrace.errors import Stop, quote
from headrace.redaction import printable
from headrace.rows import Cells, typed_records
from headrace_harvester.parse.formats import Csv, Format
from headrace_harvester.parse.parsing import Origin, parse_piece
from headrace_harvester.records.compression import Inflater, Undecodable, is_gzip
from headrace_harvester.records.pieces import Cut, Cutter, Position
from headrace_harvester.settings import ParseSettings

CHUNK = 2**20


def parse_file(settings: ParseSettings, file: BufferedReader, style: Style | None) -> None:
    chunks = _content(file)
    first = next(chunks, b"")
    splitter, form = settings.splitter(first), settings.record_format
    modified = datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
    origin = Origin("", file.name, "", settings.timezone, modified, splitter)
    cuts = _cuts(Cutter(splitter, Position()), chain([first], chunks))
    if isinstance(form, Csv) and form.needs_columns and (cut := next(cuts, None)):
        cuts = chain([cut], cuts)
        if header := form.first_header(splitter.split(cut.piece.data).texts):
            form = form.with_columns(form.columns_in(header))
    rows = rejects = 0

    def records(form: Format) -> Iterator[tuple[object, ...]]:
        nonlocal rows, rejects
        for piece, _, _ in cuts:
            parts: list[Cells] = []
            outcome = parse_piece(form, origin, piece, parts.append)
            rows, rejects = rows + len(outcome.kept), rejects + len(outcome.faults)
            for cells in parts:
                yield from typed_records(form.columns, cells[: len(form.columns)])
            for at, fault in sorted(outcome.faults.items()):
                start, end = outcome.bounds[at : at + 2]
                text = splitter.payload(piece.data[start:end]).decode(splitter.codec, "replace")
                line = (
                    f"reject at byte {piece.start + start} ({fault.reason}): {fault}: {quote(text)}"
                )
                click.echo(printable(line), err=True)

    print_records([column.name for column in form.columns], records(form), style)
    click.echo(f"{rows:,} rows, {rejects:,} rejects", err=True)


def _content(file: BufferedReader) -> Iterator[bytes]:
    first = file.read(CHUNK)
    raw = chain([first], iter(functools.partial(file.read, CHUNK), b""))
    try:
        if not is_gzip(first):
            yield from raw
            return
        inflater = Inflater()
        for packed in raw:
            yield from inflater.feed(packed, CHUNK)
    except Undecodable as error:
        raise Stop(f"{file.name} {error}") from None
    if not inflater.is_finished:
        raise Stop(f"{file.name} is a gzip file without its end")


def _cuts(cutter: Cutter, chunks: Iterator[bytes]) -> Iterator[Cut]:
    for portion in chain.from_iterable(map(cutter.portions, chunks)):
        yield from cutter.feed(portion)[1]
    yield from cutter.finish(with_tail=True)

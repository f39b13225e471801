"""`FORMAT=csv`: a payload is read as the harvester reads a file, and each record is a part."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from typing import Any, NamedTuple

from headrace.csv.reader import HEADER_ADVICE, Cells
from headrace.errors import SetAside, quote
from headrace.rows import numerals, parse_json
from headrace_writer.decode.format import (
    MOST_PARTS,
    MOST_READINGS,
    Format,
    Parts,
    check_count,
    check_repeated,
)
from headrace_writer.decode.formats.text import bytes_of, is_text, not_text, text_of
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings

NOT_CSV = "not_csv"
TOP = 200  # lines
_MAY_BE_THOUSANDS = re.compile(r"\.[0-9]{3}")
_NUMBERS = ("int", "float", "decimal")


class Record(NamedTuple):
    header: str  # the line that is in force, or nothing
    text: str


class Csv(Format):
    has_types = False

    def __init__(self, settings: MappingSettings) -> None:
        mapping = settings.mapping
        self._reader = settings.csv_reader
        self._decimal, self._takes_readings = settings.decimal, settings.takes_readings
        self._has_header = bool(settings.csv_header)
        self._knows_names = bool(
            settings.csv_header or (mapping.fields and not self._takes_readings)
        )
        self._stores_names = self._takes_readings or mapping.loses_nothing
        numbers = (each for each in mapping.sources if each.kind in _NUMBERS)
        self._numbers = {name for each in numbers for names in each.names for name in names}

    def read(self, message: Message) -> Parts:
        documents: list[Any] = []
        for header, records in groupby(self._records(message.payload), lambda each: each.header):
            documents += self._documents([each.text for each in records], header)
        if documents and all(isinstance(each, SetAside) for each in documents):
            raise documents[0]  # one reject, and not one a line
        good = [each for each in documents if type(each) is dict]
        if self._takes_readings:
            check_count(sum(map(len, good)), "values", MOST_READINGS)
        names = sum(map(len, chain.from_iterable(good))) if self._stores_names else 0
        return Parts(documents, shared=names and names // len(documents))

    def alone(self, message: Message, parts: Sequence[int]) -> list[bytes]:
        records = self._records(message.payload)
        check_repeated(sum(len(records[part].header) for part in parts))
        return [bytes_of("\n".join(filter(None, records[part]))) for part in parts]

    def _records(self, payload: bytes) -> list[Record]:
        check_count(payload.count(b"\n"), "lines", 2 * MOST_PARTS)
        lines = _text(payload).split("\n")
        # Looking for a header is slow, so it must come early.
        if len(lines) > TOP and not (self._has_header or self._divided(lines[:TOP])[0]):
            raise SetAside("no_header", f"has no header in its first {TOP} lines: {HEADER_ADVICE}")
        _, records = self._divided(lines)
        # With no column to know it by, a header looks like any record of words.
        if not (self._knows_names or (records and records[0].header)):
            raise SetAside(
                "no_header", f"does not start with a header and a record: {HEADER_ADVICE}"
            )
        check_count(len(records), "records", MOST_PARTS)
        return records

    def _divided(self, lines: Sequence[str]) -> tuple[str, list[Record]]:
        """The last header, and the records."""
        # A payload is whole, so a quote that is open at its end stays so, and no line is too long.
        starts, _ = self._reader.group([e.rstrip("\r") for e in lines], [0] * len(lines), 0, "")
        spans = zip(starts, [*starts[1:], len(lines)], strict=True)
        joined = ("\n".join(lines[start:end]).rstrip("\r") for start, end in spans)
        texts = [text for text in joined if text.strip()]
        headers, header, records = self._reader.headers.find(texts, ""), "", []
        for at, text in enumerate(texts):
            if at in headers:
                header = headers[at]
            else:
                records.append(Record(header, text))
        return header, records

    def _documents(self, texts: Sequence[str], header: str) -> list[Any]:
        cells = self._reader.read(texts, header)
        fields = _by_name(cells)
        documents: dict[int, Any] = dict(cells.faults)
        rows = zip(*fields.values(), strict=True)
        for at, row in zip(cells.records.positions, rows, strict=True):
            documents[at] = {n: cell for n, cell in zip(fields, row, strict=True) if cell}
        if cells.suspects_comma and not self._decimal:
            documents.update(self._in_doubt(fields, cells.records.positions))
        if not is_text(header):
            return [not_text()] * len(texts)
        documents |= {at: not_text() for at, text in enumerate(texts) if not is_text(text)}
        return [documents[at] for at in range(len(texts))]

    def _in_doubt(
        self, fields: dict[str, Sequence[str | None]], positions: Sequence[int]
    ) -> Iterator[tuple[int, SetAside]]:
        """Semicolons are the sign of a decimal comma, beside which 2.500 may be 2500."""
        for name in fields if self._takes_readings else self._numbers & fields.keys():
            for at, cell in zip(positions, fields[name], strict=True):
                if cell and _MAY_BE_THOUSANDS.search(cell):
                    try:
                        numerals.plain(cell, None, trusts_point=False)
                    except SetAside as fault:
                        yield at, SetAside(fault.reason, f"field {quote(name)}: {fault.detail}")


def _text(payload: bytes) -> str:
    if payload.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SetAside("not_text", "the payload is UTF-16, and must be UTF-8")
    if payload.lstrip().startswith((b"{", b"[")) and _is_json(payload):  # it has commas too
        raise SetAside(NOT_CSV, "not CSV: the payload is JSON")
    return text_of(payload)


def _is_json(payload: bytes) -> bool:
    with suppress(SetAside):
        return parse_json(payload) is not None
    return False


def _by_name(cells: Cells) -> dict[str, Sequence[str | None]]:
    """A field has the name by which a column reads it, or else its own, if no other has that."""
    table = cells.records
    meanings, counts = table.meanings or {}, Counter(table.spellings.values())
    fields = {name: table.fields[field] for name, field in meanings.items()}
    read = set(meanings.values())
    for field, spelling in table.spellings.items():
        if field not in read:
            is_clear = spelling and counts[spelling] == 1 and spelling not in fields
            fields[spelling if is_clear else field] = table.fields[field]
    return fields

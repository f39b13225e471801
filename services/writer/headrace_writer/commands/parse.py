"""`parse`: the rows that sample payloads would give, with no server."""

import codecs
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import BinaryIO

import click

from headrace.cli.output import Style, of_route, print_records
from headrace.errors import SetAside, Stop
from headrace.redaction import printable
from headrace.rows import parse_json, typed_records
from headrace_writer.decode.format import Format
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message, arrival_id, now
from headrace_writer.settings import MappingSettings

AT_A_TIME = 250


def show(
    settings: MappingSettings, files: Sequence[tuple[BinaryIO, str]], style: Style | None
) -> None:
    """Each file comes with its topic."""
    mapping, tally = Mapping(settings), Counter[str]()

    def records() -> Iterator[tuple[object, ...]]:
        messages = _messages(files, mapping.format, settings)
        if settings.format == "sparkplug":
            from headrace_writer.sparkplug.samples import with_standings

            messages = with_standings(messages, settings)
        groups = iter(lambda: list(islice(messages, AT_A_TIME)), [])
        for rows in (part for some in groups for part in mapping.decode_in_parts(some, AT_A_TIME)):
            tally.update(rows=len(rows.ids), bad=len(rows.refusals), skipped=rows.skipped.total())
            tally.update(nulled=rows.nulled.total())
            for _, message, fault in sorted(
                rows.refusals, key=lambda each: arrival_id(each.message)
            ):
                element = "" if message.element is None else f" [{message.element}]"
                line = f"{message.token}{element}: rejected ({fault.reason}): {fault.detail}"
                click.echo(printable(of_route(line)), err=True)
            yield from typed_records(settings.columns, rows.cells)

    print_records([each.name for each in settings.columns], records(), style)
    summary = f"{tally['rows']:,} rows, {tally['bad']:,} rejected, {tally['skipped']:,} skipped"
    if tally["nulled"]:
        summary += f", {tally['nulled']:,} values made NULL"
    click.echo(of_route(summary), err=True)
    if tally["bad"] and not tally["rows"]:
        raise Stop("no record gave a row")


def _messages(
    files: Sequence[tuple[BinaryIO, str]], format_: Format, settings: MappingSettings
) -> Iterator[Message]:
    """A message's token says where it is from."""
    arrivals = count(now())
    for file, topic in files:
        payloads: Iterable[tuple[int, bytes]]
        if settings.compression != "none":
            payloads = [(1, file.read())]
        elif settings.format in ("json", "senml"):
            payloads = json_payloads(file, settings.max_payload)
        else:
            payloads = format_.payloads(file.read())
        for line, payload in payloads:
            yield Message(
                topic, payload, len(payload), False, next(arrivals), f"{file.name}:{line}"
            )


def json_payloads(file: BinaryIO, largest: int) -> Iterator[tuple[int, bytes]]:
    """A file is one JSON document, or else has a payload on each line."""
    content = file.read(largest) + file.readline()  # a document is no longer
    content = content.removeprefix(codecs.BOM_UTF8)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise click.FileError(file.name, "it is UTF-16; save it as UTF-8")
    try:
        parse_json(content)
        lines = [content.strip()]
    except SetAside:
        lines = content.splitlines()
        if any(line.strip() in (b"{", b"[") for line in lines):  # an indented document, but broken
            lines = [content + file.read()]
    rest = (line.rstrip(b"\r\n") for line in file)
    return ((at, line) for at, line in enumerate(chain(lines, rest), 1) if line.strip())

"""`replay`: rejects through today's settings, with the ledger kept in step."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from headrace.errors import SetAside
from headrace.rows import Cell, Clock
from headrace.runtime.lifecycle import Run
from headrace.sql import commands
from headrace.sql.database import Database
from headrace.sql.rejects import Reject
from headrace.sql.session import Session
from headrace_harvester.parse.formats import SOURCE_COLUMNS, Context, Format
from headrace_harvester.parse.parsing import parse_records, runs, split_piece
from headrace_harvester.records.pieces import Piece
from headrace_harvester.settings import ReplaySettings
from headrace_harvester.sink.ledger import ROW
from headrace_harvester.sink.tables import Tables


async def replay_rejects(settings: ReplaySettings, run: Run) -> None:
    tables = Tables(settings.table, settings.record_format)

    async def load(session: Session, rejects: Sequence[Reject]) -> dict[int, SetAside]:
        await tables.open(session)
        cells, rows, faults = _parse_again(settings, tables.format, rejects)
        stored = await tables.rows.store(session, tables.rows.encode(session, cells))
        faults |= {rows[position]: fault for position, fault in stored.refused.items()}
        await _recount(tables, session, [rejects[at] for at in rows if at not in faults])
        return faults

    async with Database(settings.db, run) as database:
        await commands.replay(run, database, tables.rejects, load)


def _parse_again(
    settings: ReplaySettings, form: Format, rejects: Sequence[Reject]
) -> tuple[list[list[Cell]], list[int], dict[int, SetAside]]:
    """The rows' cells, the position of each row's reject, and why the others give none."""
    alike: dict[Context, dict[int, str]] = {}
    faults: dict[int, SetAside] = {}
    for at, reject in enumerate(rejects):
        if isinstance(text := _text_of(settings, form, reject), SetAside):
            faults[at] = text
        else:
            alike.setdefault(_context_of(settings, reject), {})[at] = text
    cells: list[list[Cell]] = [[] for _ in form.columns]
    kept: list[int] = []
    for context, texts in alike.items():
        rows, positions = parse_records(form, list(texts.values()), context), list(texts)
        faults |= {positions[at]: fault for at, fault in rows.refused.items()}
        kept += [positions[at] for at in rows.kept]
        for column, more in zip(cells, rows.cells, strict=True):
            column.extend(more)
    cells += [[str(rejects[at].context[each.name]) for at in kept] for each in SOURCE_COLUMNS]
    return cells, kept, faults


def _text_of(settings: ReplaySettings, form: Format, reject: Reject) -> str | SetAside:
    splitter = settings.splitter(reject.payload)
    if encoding := reject.context["file_encoding"]:
        splitter = replace(splitter, encoding=encoding)
    piece = Piece(reject.context["source_offset"], reject.payload, reject.context["header"] or "")
    texts, outcome = split_piece(form, splitter, piece)
    if len(texts) > 1:
        return SetAside(reject.reason, "is several records now: replay it with its RECORD_START")
    if any(run for _, run in runs(texts, piece.header, outcome)):
        return texts[0]
    return outcome.faults.get(0) or SetAside(reject.reason, reject.detail)


def _context_of(settings: ReplaySettings, reject: Reject) -> Context:
    known = reject.context
    zone = ZoneInfo(known["file_timezone"]) if known["file_timezone"] else settings.timezone
    return Context(known["header"] or "", Clock(zone, known["file_modified"]))


async def _recount(tables: Tables, session: Session, mended: Sequence[Reject]) -> None:
    """A running harvester then reads the ledger again, and knows a provisional reject as a row."""
    offsets: dict[str, set[int]] = {}
    for reject in mended:
        offsets.setdefault(reject.context["source_file"], set()).add(
            reject.context["source_offset"]
        )
    entries = [
        replace(
            entry,
            rows=entry.rows + len(ours := offsets[entry.content.id]),
            rejects=max(entry.rejects - len(ours), 0),
            provisional={at: ROW if at in ours else what for at, what in entry.provisional.items()},
        )
        for entry in (await tables.ledger.of_files(session, list(offsets)) if offsets else ())
    ]
    await tables.ledger.write(session, entries)

"""From pieces of files to typed rows and rejects. This is the work of the worker processes.

It blocks while it computes. No record makes it raise: each ends as a row, a fault or a skip.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import partial

from headrace.documents.records import Table, at_positions
from headrace.documents.syntax import HOST, LABELS, PATH
from headrace.errors import SetAside, describe, quote
from headrace.rows import (
    CONVERSION_REASONS,
    Cells,
    Choose,
    Clock,
    Rows,
)
from headrace.rows.cells import spell
from headrace.rows.selection import FILTER_REASONS, select
from headrace.rows.timestamps import Twice
from headrace.sql.batches import Batch, Form, join
from headrace_harvester.parse.formats import SOURCE_COLUMNS, Context, Format
from headrace_harvester.parse.hours import Trail, is_held, minutes_of
from headrace_harvester.records.pieces import Piece, is_unfinished
from headrace_harvester.records.splitting import Records, Splitter, too_large
from headrace_harvester.records.streams import NOT_WRAPPED, UNFINISHED

REASONS = (
    *("no_match", "no_header", "bad_encoding", "too_large", "too_slow", "parser_failed"),
    *(NOT_WRAPPED, UNFINISHED),
    *CONVERSION_REASONS,
)
SKIP_REASONS = ("blank", "header", *FILTER_REASONS)
RECORDS_AT_ONCE = 1000  # whose values then stay in the processor's cache from step to step


@dataclass(frozen=True)
class Origin:
    """The file that a piece comes from."""

    host: str
    path: str
    file: str
    zone: tzinfo
    modified: datetime
    splitter: Splitter
    has_own_zone: bool = False
    has_own_encoding: bool = False  # from a byte-order mark
    not_before: datetime | None = None  # its modification time before it had these bytes
    labels: tuple[tuple[str, str], ...] = ()


@dataclass
class Outcome:
    """What became of a piece's records, which are known by their positions in it."""

    bounds: Sequence[int]
    kept: Sequence[int] = ()
    faults: dict[int, SetAside] = field(default_factory=dict)
    headers: dict[int, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    nulled: Counter[str] = field(default_factory=Counter)  # by column
    trail: Trail = field(default_factory=Trail)


@dataclass
class Parsed:
    outcomes: list[Outcome]
    final: Batch
    provisional: Batch


def parse_pieces(form: Format, pieces: Sequence[tuple[Origin, Piece]], batch_form: Form) -> Parsed:
    columns = (*form.columns, *SOURCE_COLUMNS)
    final: list[Batch] = []
    provisional: list[Batch] = []

    def parse(origin: Origin, piece: Piece) -> Outcome:
        parts = provisional if piece.is_provisional else final
        return parse_piece(form, origin, piece, lambda c: parts.append(batch_form.of(columns, c)))

    outcomes = [parse(*each) for each in pieces]
    return Parsed(outcomes, *(join(batch_form, columns, each) for each in (final, provisional)))


def parse_piece(
    form: Format,
    origin: Origin,
    piece: Piece,
    take: Callable[[Cells], None],
    choose: Choose | None = None,
) -> Outcome:
    """Hand the piece's rows to `take`, with the format's columns and then the source's.

    `choose` is given a record's offset in the file.
    """
    texts, outcome = split_piece(form, origin.splitter, piece)
    clock = Clock(origin.zone, origin.modified, origin.not_before)
    wrapping, bounds, kept = piece.wrapping, outcome.bounds, array("q")
    around = wrapping.by_name() if wrapping else {}
    # Half a line may hold half a time, which would look like a step back.
    has_whole_times = not piece.is_provisional or origin.splitter.newline in piece.data

    def parse(context: Context, run: Sequence[int]) -> None:
        def by_position(at: int, column: str, time: Twice) -> datetime | None:
            return choose(piece.offset(bounds, run[at]), column, time) if choose else None

        own = {name: at_positions(values, run) for name, values in around.items()}
        rows, skipped = parse_records(form, at_positions(texts, run), context, by_position, own)
        if good := at_positions(run, rows.kept):
            source = ([each] * len(good) for each in (origin.host, origin.path, origin.file))
            take([*rows.cells, *source, spell(piece.offsets(bounds, good))])
            kept.fromlist(list(good))
        outcome.faults |= {run[at]: fault for at, fault in rows.refused.items()}
        if skipped or rows.nulled:
            outcome.skipped.update(skipped.values())
            outcome.nulled += rows.nulled
        if rows.repeats:
            minutes = minutes_of(rows.repeats, piece.offsets(bounds, run))
            held = sum(is_held(fault.detail) for fault in rows.refused.values())
            more = Trail(minutes if has_whole_times else (), held, has_news=True)
            outcome.trail = outcome.trail.joined(more)

    for header, whole_run in runs(texts, piece.header, outcome):
        for first in range(0, len(whole_run), RECORDS_AT_ONCE):
            run = whole_run[first : first + RECORDS_AT_ONCE]
            context = Context(header, clock, origin.host, origin.path, origin.labels)
            failures = by_halves(partial(parse, context), run)
            outcome.faults |= failures
    outcome.kept = kept
    return outcome


def by_halves(parse: Callable[[Sequence[int]], None], run: Sequence[int]) -> dict[int, SetAside]:
    """Parse these records, and give those on which it raises.

    Such an error is a flaw of ours, but it would come again at each try and hold up the file.
    """
    try:
        parse(run)
    except Exception as error:
        why = f"the parser failed on it, with {type(error).__name__}: {quote(describe(error))}"
    else:
        return {}
    if len(run) == 1:
        return {run[0]: SetAside("parser_failed", why)}
    return by_halves(parse, run[: len(run) // 2]) | by_halves(parse, run[len(run) // 2 :])


def split_piece(form: Format, splitter: Splitter, piece: Piece) -> tuple[list[str], Outcome]:
    wrapping = piece.wrapping
    if piece.oversize:
        fault = too_large(piece.oversize, splitter.limit)
        records = Records([""], [0, len(piece.data)], {0: fault})
    else:
        records = splitter.split(piece.data, piece.header, wrapping.starts if wrapping else None)
    texts, faults = records.texts, records.faults
    if texts and splitter.mask and is_unfinished(splitter, piece, records.bounds[-1]):
        texts[-1] = splitter.mask.unfinished(texts[-1])
    if wrapping:
        faults |= wrapping.faults
    elif texts and not piece.start and (cause := splitter.first_fault(piece.data, faults.get(0))):
        faults[0] = cause
    return texts, Outcome(array("q", records.bounds), (), faults, form.headers(texts, piece.header))


def runs(texts: list[str], header: str, outcome: Outcome) -> Iterator[tuple[str, Sequence[int]]]:
    """The records that are left to parse, in runs that share a header."""
    if not (outcome.headers or outcome.faults) and all(texts) and not any(map(str.isspace, texts)):
        yield header, range(len(texts))
        return
    run: list[int] = []
    for at, text in enumerate(texts):
        if outcome.headers.get(at, header) != header:
            yield header, run
            header, run = outcome.headers[at], []
        if at in outcome.faults:
            continue
        if not text or text.isspace():
            outcome.skipped["blank"] += 1
        elif at in outcome.headers:
            outcome.skipped["header"] += 1
        else:
            run.append(at)
    yield header, run


def parse_records(
    form: Format,
    texts: Sequence[str],
    context: Context,
    choose: Choose,
    own: Mapping[str, Sequence[str]],
) -> tuple[Rows, dict[int, str]]:
    """Also gives the records that are skipped, each with the reason.

    `own` has the reserved names that differ from record to record.
    """
    mapping, reserved = form.mapping, {HOST: context.host, PATH: context.path}
    reserved |= {f"{LABELS}.{name}": text for name, text in context.labels}
    for is_exact in (False, True):  # few batches need the slower reading that keeps each digit
        fields = form.parse(texts, context._replace(is_exact=is_exact))
        records = replace(
            fields.records, reserved=lambda key, _: own.get(key) or [reserved.get(key)] * len(texts)
        )
        chosen = mapping.select(records)
        reading = mapping.read(chosen.records)
        if is_exact or not (fields.json and mapping.needs_digits(reading, fields.json)):
            break
    notation = replace(mapping.notation, suspects_comma=True) if fields.suspects_comma else None
    rows = mapping.convert(reading, context.clock, choose, notation)
    faults, skipped = fields.faults, chosen.skipped
    if own and faults:  # a stream that is not wanted need not be in the format
        early = [f for f in mapping.filters if all(p.reserved for p in f.condition.paths)]
        unread = Table({}, positions=sorted(faults), reserved=records.reserved)
        skipped = skipped | select(unread, early, mapping.notation).skipped
        faults = {at: fault for at, fault in faults.items() if at not in skipped}
    rows.refused |= faults | chosen.faults
    return rows, skipped

"""Rejects through the parser once more. It blocks while it computes, and raises nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from functools import cache, partial
from itertools import pairwise
from zoneinfo import ZoneInfo

from headrace.documents.syntax import STREAM, STREAM_TIME
from headrace.errors import SetAside
from headrace.rows import Clock
from headrace.rows.timestamps import Repeats, Twice
from headrace.sql.batches import Batch, Form, join
from headrace.sql.rejects import Reject
from headrace_harvester.parse.formats import SOURCE_COLUMNS, Context
from headrace_harvester.parse.hours import Trail, minutes_of
from headrace_harvester.parse.labels import Labels, labels_read_by
from headrace_harvester.parse.order import Order
from headrace_harvester.parse.parsing import by_halves, parse_records, runs, split_piece
from headrace_harvester.records.joining import Joiner
from headrace_harvester.records.pieces import Piece, Wrapping, extent_of
from headrace_harvester.records.splitting import Splitter
from headrace_harvester.records.streams import UNFINISHED

_LINE_ENDS = 8  # bytes between two records, which are too few for another with a time
_QUOTED = re.compile(r"""(?<!\w)(['"]).*(?:\1|…)""", re.DOTALL)
_NO_SOURCE = "needs the labels of its host, which is not in SOURCES: add it there for the replay"


@dataclass
class Again:
    """Rejects are known by their positions."""

    batch: Batch
    kept: list[int] = field(default_factory=list)  # the reject behind each row
    faults: dict[int, SetAside] = field(default_factory=dict)
    trails: dict[str, Trail] = field(default_factory=dict)  # by file


def parse_again(
    splitter: Splitter,
    zone: tzinfo,
    labels: Labels,
    rejects: Sequence[Reject],
    order: Order,
    batch_form: Form,
    *,
    takes_unfinished: bool = False,
) -> Again:
    """`splitter` and `zone` hold for the rejects whose file or host did not have its own.

    A piece of a line would pass for a whole one, so it is parsed only with `takes_unfinished`.
    """
    form, rejects = splitter.format, [masked(splitter, each) for each in rejects]
    columns = (*form.columns, *SOURCE_COLUMNS)
    result = Again(join(batch_form, columns, []))
    parts: list[Batch] = []
    texts: dict[int, str] = {}
    alike: dict[tuple[str, Context], list[int]] = {}
    labels_of, needs_source = cache(labels.of), bool(labels_read_by(form.mapping))
    hosts = {each.host for each in labels.sources}
    pieces = [_piece_of(splitter, each) for each in rejects]
    for at, reject in enumerate(rejects):
        host, path = reject.context["source_host"], reject.context["source_path"]
        if needs_source and host not in hosts:
            result.faults[at] = SetAside(reject.reason, _NO_SOURCE)
        elif reject.reason == UNFINISHED and not takes_unfinished:
            result.faults[at] = SetAside(reject.reason, reject.detail)
        elif isinstance(text := _text_of(splitter, reject, pieces[at]), SetAside):
            result.faults[at] = text
        else:
            texts[at] = text
            kind = reject.context["source_file"], _context_of(zone, labels_of(host, path), reject)
            alike.setdefault(kind, []).append(at)

    def parse(file: str, context: Context, run: Sequence[int]) -> None:
        offsets = [rejects[at].context["source_offset"] for at in run]

        def choose(at: int, column: str, time: Twice) -> datetime | None:
            return order.choose(file, offsets[at], column, time)

        around = [wrapping for at in run if (wrapping := pieces[at].wrapping)]
        own = {STREAM: [e.streams for e in around], STREAM_TIME: [e.times for e in around]}
        rows, skipped = parse_records(form, [texts[at] for at in run], context, choose, own)
        if kept := [run[at] for at in rows.kept]:
            source = ([str(rejects[at].context[c.name]) for at in kept] for c in SOURCE_COLUMNS)
            parts.append(batch_form.of(columns, [*rows.cells, *source]))
            result.kept += kept
        result.faults |= {run[at]: fault for at, fault in rows.refused.items()}
        for at in map(run.__getitem__, skipped):  # a skip is no row, so the reject stays as it is
            result.faults[at] = SetAside(rejects[at].reason, rejects[at].detail)
        if rows.repeats and _are_neighbours(rows.repeats, [rejects[at] for at in run]):
            trail = Trail(minutes_of(rows.repeats, offsets), has_news=True)
            result.trails[file] = result.trails.get(file, Trail()).joined(trail)

    for (file, context), run in alike.items():
        failures = by_halves(partial(parse, file, context), run)
        result.faults |= failures
    return replace(result, batch=join(batch_form, columns, parts))


def masked(splitter: Splitter, reject: Reject) -> Reject:
    """It may have been stored before MASK was set."""
    if not (mask := splitter.mask):
        return reject
    codec = reject.context["file_encoding"] or splitter.codec
    extent = extent_of(reject.detail, "whole") if reject.is_whole else "start"
    payload = mask.payload(reject.payload, codec, extent)
    size = len(payload) if reject.is_whole and payload else max(reject.size, len(payload) + 1)
    context = {**reject.context, "header": splitter.masked(reject.context["header"] or "") or None}
    if (payload, context) == (reject.payload, reject.context):
        return reject
    # What a detail quotes may be cut, or lack the surroundings by which a pattern knows it.
    detail = mask.text(_QUOTED.sub("(masked)", reject.detail))
    return replace(reject, payload=payload, size=size, detail=detail, context=context)


def _are_neighbours(repeats: Mapping[str, Repeats], rejects: Sequence[Reject]) -> bool:
    """Records that were loaded in between could show that a step back is not the clock's."""
    for _, repeated in repeats.values():
        for (at, time), (next_at, next_time) in pairwise(repeated.items()):
            between = rejects[at : next_at + 1] if time.turn == next_time.turn else ()
            for one, other in pairwise(between):
                distance = other.context["source_offset"] - one.context["source_offset"]
                if distance > one.size + _LINE_ENDS:
                    return False
    return True


def _piece_of(splitter: Splitter, reject: Reject) -> Piece:
    known, payload = reject.context, reject.payload
    piece = Piece(known["source_offset"], payload, known["header"] or "")
    if not splitter.unwrap or not payload:
        return piece
    if known["stream"]:
        wrapping = Wrapping([piece.start], known["stream_time"] or "", known["stream"], [0], {})
        return replace(piece, wrapping=wrapping)
    # It was not unwrapped: UNWRAP was unset, or named the other wrapper.
    first, *others = Joiner(splitter).finish((), piece)[1]
    return replace(first.piece, header=piece.header, data=first.piece.data * (not others))


def _text_of(splitter: Splitter, reject: Reject, piece: Piece) -> str | SetAside:
    if encoding := reject.context["file_encoding"]:
        splitter = replace(splitter, encoding=encoding)
    texts, outcome = split_piece(splitter.format, splitter, piece)
    if len(texts) > 1:
        return SetAside(reject.reason, "is several records now: replay it with its RECORD_START")
    if any(run for _, run in runs(texts, piece.header, outcome)):
        return texts[0]
    return outcome.faults.get(0) or SetAside(reject.reason, reject.detail)


def _context_of(zone: tzinfo, labels: Mapping[str, str], reject: Reject) -> Context:
    known = reject.context
    zone = ZoneInfo(known["file_timezone"]) if known["file_timezone"] else zone
    clock = Clock(zone, known["file_modified"])
    place = known["source_host"], known["source_path"]
    return Context(known["header"] or "", clock, *place, tuple(labels.items()))

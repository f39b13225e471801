"""The faults of a piece as rejects. A whole log may be faults, so this works by columns."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from headrace.sql.rejects import ManyRejects
from headrace_harvester.parse.parsing import Origin, Outcome
from headrace_harvester.records.pieces import Piece, reject_payloads
from headrace_harvester.sink.provisional import reject_ids


def rejects_in(origin: Origin, piece: Piece, outcome: Outcome) -> ManyRejects:
    records = sorted(outcome.faults)
    faults = list(map(outcome.faults.__getitem__, records))
    offsets = piece.offsets(outcome.bounds, records)
    common = {
        "source_host": origin.host,
        "source_path": origin.path,
        "source_file": origin.file,
        "file_encoding": origin.splitter.codec if origin.has_own_encoding else None,
        "file_timezone": str(origin.zone) if origin.has_own_zone else None,
        "file_modified": origin.modified,
    }
    context: dict[str, list[Any]] = {name: [each] * len(records) for name, each in common.items()}
    context |= {"source_offset": offsets, "header": _headers(piece, outcome, records)}
    for name, values in piece.wrapping.by_name().items() if piece.wrapping else ():
        context[name.lstrip("@")] = [values[at] or None for at in records]
    place = f"{origin.host}{origin.path}@"
    return ManyRejects(
        reject_ids(origin.file, offsets),
        [f"{place}{offset}" for offset in offsets],
        [fault.reason for fault in faults],
        [fault.detail for fault in faults],
        *reject_payloads(origin.splitter, piece, outcome.bounds, records, faults),
        context,
    )


def _headers(piece: Piece, outcome: Outcome, records: Sequence[int]) -> list[str | None]:
    """The one that is in force at each record."""
    changes = sorted(outcome.headers)
    texts = piece.header, *map(outcome.headers.__getitem__, changes)
    headers = [text.replace("\0", "") or None for text in texts]
    return (
        [headers[bisect_left(changes, at)] for at in records] if changes else headers * len(records)
    )

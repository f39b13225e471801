"""Which records of a batch are wanted. No record makes it raise."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from operator import not_
from typing import Any, NamedTuple

from headrace.documents.conditions import Condition
from headrace.documents.records import Records
from headrace.errors import SetAside
from headrace.rows.cells import convert
from headrace.rows.columns import Column
from headrace.rows.notation import Notation
from headrace.rows.timestamps import Clock

NOT_SELECTED, MATCHED_SKIP = FILTER_REASONS = ("not_selected", "matched_skip")
_NUMBER = Column("number", "float")


class Filter(NamedTuple):
    reason: str  # under which it counts its skips
    condition: Condition
    keeps: bool  # the records that meet the condition, or else those that do not


@dataclass
class Selection:
    """The records that are wanted, and what became of the others, by position in the batch."""

    records: Records
    skipped: dict[int, str] = field(default_factory=dict)
    faults: dict[int, SetAside] = field(default_factory=dict)

    @property
    def counts(self) -> Counter[str]:
        return Counter(self.skipped.values())


def select(records: Records, filters: Sequence[Filter], notation: Notation) -> Selection:
    """A record in doubt is refused, unless another filter is sure to skip it."""
    chosen = Selection(records)
    if not filters:
        return chosen
    for reason, condition, keeps in filters:
        met, doubts = condition.verdicts(records, partial(_read_numbers, notation))
        if not doubts and (all(met) if keeps else not any(met)):
            continue
        unwanted = list(map(not_, met)) if keeps else list(met)
        for at, why in doubts.items():
            unwanted[at] = False
            chosen.faults.setdefault(records.positions[at], why)
        if True in unwanted:
            chosen.skipped |= dict.fromkeys(compress(records.positions, unwanted), reason)
            records = records.only(list(compress(range(len(records)), map(not_, unwanted))))
    if faults := {at: why for at, why in chosen.faults.items() if at not in chosen.skipped}:
        sound = [at for at, place in enumerate(records.positions) if place not in faults]
        records = records.only(sound)
    return Selection(records, chosen.skipped, faults)


def _read_numbers(
    notation: Notation, texts: Sequence[Any]
) -> tuple[list[Any], dict[int, SetAside]]:
    """A condition reads a number in text as a column would."""
    rows = convert([_NUMBER], [texts], Clock(), notation=notation)
    numbers: list[Any] = [None] * len(texts)
    for at, cell in zip(rows.kept, rows.cells[0], strict=True):
        if isinstance(cell, str):  # a float would round a long id
            numbers[at] = int(texts[at]) if str(texts[at]).isdecimal() else float(cell)
    start = f"column {_NUMBER.name}: "
    refused = rows.refused.items()
    return numbers, {at: SetAside(e.reason, e.detail.removeprefix(start)) for at, e in refused}

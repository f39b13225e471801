"""Readings, which are single values with a name and a time. They are kept by column, for speed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from headrace.errors import SetAside
from headrace.rows.cells import spell
from headrace.rows.epochs import moment_of
from headrace.rows.jsontext import Numeral
from headrace.rows.values import EXACT_IN_A_FLOAT

Value = int | float | bool | str | None


@dataclass(slots=True)
class Readings:
    """A format extends all six lists alike. They may hold the readings of earlier messages.

    A part is a line, a record or a metric: what can be a reject alone. No two readings of one part
    may have the same time, source and metric, since those are the key within it.
    """

    parts: list[int] = field(default_factory=list)  # the number of each one's part in its message
    timestamps: list[int | None] = field(default_factory=list)  # microseconds; None is the arrival
    sources: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    tags: list[str | None] = field(default_factory=list)  # an object, as JSON
    # These three are about the present message alone.
    faults: dict[int | None, SetAside] = field(default_factory=dict)
    skips: list[str] = field(default_factory=list)
    by_arrival: set[int] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def columns(self) -> tuple[list[Any], ...]:
        return self.parts, self.timestamps, self.sources, self.metrics, self.values, self.tags

    def add(
        self,
        part: int,
        timestamp: int | None,
        source: str,
        metric: str,
        value: Value,
        tags: str | None = None,
    ) -> None:
        self.parts.append(part)
        self.timestamps.append(timestamp)
        self.sources.append(source)
        self.metrics.append(metric)
        self.values.append(value)
        self.tags.append(tags)

    def refuse(self, part: int | None, fault: SetAside) -> None:
        """That part, which has added no reading, is a reject. With None the whole message is."""
        self.faults[part] = SetAside(fault.reason, fault.detail)  # without the frames that it holds

    def skip(self, reason: str) -> None:
        self.skips.append(reason)

    def undated(self, part: int) -> None:
        """Its times count from the arrival, so an equal message is another event."""
        self.by_arrival.add(part)

    def documents(self, arrival: int) -> list[dict[str, Any]]:
        """Each as its row would be, for paths to read."""
        times = {each: _spelt(arrival if each is None else each) for each in set(self.timestamps)}
        tags = {each: each and orjson.loads(each) for each in set(self.tags)}
        return [
            {
                "timestamp": times[time],
                "source": source,
                "metric": metric,
                "value": number,
                "value_text": text,
                "tags": tags[its_tags],
            }
            for time, source, metric, (number, text), its_tags in zip(
                *self.columns[1:4], map(_number_or_text, self.values), self.tags, strict=True
            )
        ]


def _spelt(time: int) -> str | int:
    try:
        return moment_of(time).isoformat()
    except OverflowError:
        return time  # a column that reads it as a time refuses it


def value_cells(values: Sequence[Any]) -> tuple[Sequence[str | None], list[str | None]]:
    """The cells of `value` and of `value_text`."""
    low, high = -EXACT_IN_A_FLOAT, EXACT_IN_A_FLOAT
    numbers = [
        each if type(each) is float or (type(each) is int and low <= each <= high) else None
        for each in values
    ]
    texts: list[str | None] = [None] * len(values)
    for at in [at for at, each in enumerate(numbers) if each is None]:
        if type(value := values[at]) is str:
            texts[at] = value
        else:
            numbers[at], texts[at] = _number_or_text(value)
    return spell(numbers) if numbers else [], texts


def _number_or_text(value: Value) -> tuple[float | None, str | None]:
    if value is None or isinstance(value, str):
        return None, value
    if type(value) is Numeral and math.isinf(value):  # such as 1e999
        return None, str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None, None
    if abs(value) <= EXACT_IN_A_FLOAT:
        return int(value), None
    is_held = value.bit_length() < 1024 and float(value) == value
    return (float(value), None) if is_held else (None, str(value))

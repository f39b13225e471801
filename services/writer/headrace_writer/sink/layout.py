"""Which columns and key the table has, and what that means for a message that comes twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from headrace.rows import Column
from headrace.sql.schema import Shape, TableName, TableSpec, Target
from headrace_writer.sources import MESSAGE_ID, key_time, may_be_arrival, series_time

READINGS_KEY = ("timestamp", "source", "metric", MESSAGE_ID)
_ID_COLUMN = Column(MESSAGE_ID, "text", key=True)


@dataclass(frozen=True)
class Layout:
    spec: TableSpec
    key: tuple[str, ...]  # the unique key that the table has, or will have, among our columns
    may_be_undated: bool = False  # some rows may have their arrival for a key timestamp
    has_readings: bool = False  # so a message may be stored in part, and be a reject too

    @classmethod
    def of(cls, name: TableName, columns: Sequence[Column], shape: Shape | None) -> Self:
        """`shape` is the table if it exists."""
        volatile = frozenset(each.name for each in columns if may_be_arrival(each))
        time = series_time(columns)
        key = _new_key(columns, time) if shape is None else _key_with_id(columns, shape)
        if key:
            partition_by = time.name if time and time.name in key else None
            return cls(TableSpec(name, (*columns, _ID_COLUMN), key, volatile, partition_by), key)
        assert shape is not None
        spec = TableSpec(name, tuple(columns), volatile=volatile)
        return cls(spec, Target(spec, shape).key)

    @property
    def has_id(self) -> bool:
        return MESSAGE_ID in self.key

    @property
    def knows_repeats(self) -> bool:
        """Whether a message that the broker sends again is sure to add no row."""
        is_stable = bool(self.key) and not self.spec.volatile & set(self.key)
        return is_stable and key_time(self.spec.columns) is not None

    @property
    def guarantee(self) -> str:
        key = ", ".join(self.key)
        if not self.key:
            return "at least once: the table has no key, so a crash or a lost reply can repeat rows"
        if self.may_be_undated:
            return (
                "exactly once for a reading with a time of its own; one that is dated by its "
                "arrival can repeat after a crash or a broken link to the broker"
            )
        if self.has_id and self.knows_repeats:
            return "exactly once: a repeated message adds no row, and different readings all stay"
        if self.has_id or self.spec.volatile & set(self.key):
            return (
                "at least once: without a key timestamp from the payload, a crash or a broken "
                "link to the broker can repeat a message"
            )
        return f"exactly once for each ({key}): a different reading under that key is a reject"


def _new_key(columns: Sequence[Column], time: Column | None) -> tuple[str, ...]:
    # The time of receipt differs for a redelivery, so it stays out beside the payload's own time.
    others = [each for each in columns if each.key and each != time and not may_be_arrival(each)]
    return (*([time.name] if time else []), *(each.name for each in others), MESSAGE_ID)


def _key_with_id(columns: Sequence[Column], shape: Shape) -> tuple[str, ...]:
    existing = shape.columns.get(MESSAGE_ID)
    if existing is None or existing.type not in ("text", "character varying"):
        return ()
    ours = {MESSAGE_ID, *(each.name for each in columns)}
    return next((key for key in shape.keys if MESSAGE_ID in key and set(key) <= ours), ())

"""The table that a daemon wants, the table that it finds, and whether they fit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

from headrace.documents.syntax import STREAM_TIME
from headrace.rows import Column, Kind
from headrace.rows.columns import LONGEST_NAME

_PART = r'(?:"[^".\x00]+"|[^".\s]+)'
_SCALE = re.compile(r"numeric\((\d+), ?(-?\d+)\)")
_TEXT = {"text", "character varying", "character", "citext"}
_FLOATS = {"double precision", "real", "numeric"}
_INTEGERS = {"bigint", "integer", "smallint", "byte"}
TIMES = {"timestamp with time zone", "timestamp without time zone"}
_OBJECTS = {"json", "jsonb", "object"}
_COMMON_TYPES = _TEXT | _FLOATS | _INTEGERS | TIMES | _OBJECTS | {"boolean", "date", "bytea"}
_FITTING = {
    "text": _TEXT,
    "int": _INTEGERS | _FLOATS | _TEXT,
    "float": _FLOATS | _TEXT,
    "decimal": {"numeric"} | _TEXT,
    "bool": {"boolean"} | _TEXT,
    "timestamp": TIMES,
    "date": {"date"} | TIMES | _TEXT,
    "json": _OBJECTS | _TEXT,
}


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class TableName:
    schema: str | None
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """As in SQL, a name is in lower case unless it stands in double quotes."""
        match = re.fullmatch(rf"(?:({_PART})\.)?({_PART})", text.strip())
        if match is None:
            raise ValueError("must be table or schema.table")
        schema, name = (p and (p[1:-1] if p[0] == '"' else p.lower()) for p in match.groups())
        if len(f"{name}_rejects".encode()) > LONGEST_NAME:
            raise ValueError(f"is too long: with _rejects it must fit in {LONGEST_NAME} bytes")
        return cls(schema, name)

    def suffixed(self, suffix: str) -> Self:
        return type(self)(self.schema, self.name + suffix)

    @property
    def sql(self) -> str:
        return ".".join(quote_name(part) for part in (self.schema, self.name) if part)

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Location:
    """A table by the server's own word."""

    server: str  # the cluster's id, which its standbys share; empty if this user may not read it
    database: str  # empty on CrateDB
    table: str  # with its schema


@dataclass(frozen=True)
class TableSpec:
    """The columns that a daemon fills, and how to create the table if it is missing."""

    name: TableName
    columns: tuple[Column, ...]
    # The primary key of a new table. Where a table has this key, an equal key is the same row.
    key: tuple[str, ...] = ()
    # Under any other key, it is the same row if all columns but these are equal.
    volatile: frozenset[str] = frozenset()
    # The timestamp column by whose month a new CrateDB table is partitioned.
    partition_by: str | None = None
    # A ledger or rejects: small, read by key, and given new columns without a person's word.
    is_ours: bool = False


@dataclass(frozen=True)
class ExistingColumn:
    type: str  # the base type without its length, and with [] for an array
    declared: str  # as a cast spells it
    required: bool  # NOT NULL, with no default
    generated: bool


@dataclass(frozen=True)
class Shape:
    """A table as the database has it."""

    name: TableName
    columns: dict[str, ExistingColumn]
    keys: list[tuple[str, ...]]  # the unique keys without generated columns, primary key first
    takes_copy: bool = False
    # PostgreSQL's, with no key and no trigger, so that one insert never waits for another.
    is_heap: bool = False
    # The triggers on an insert, each with whether it runs before the row is stored.
    triggers: dict[str, bool] = field(default_factory=dict)
    # CrateDB's, with a column for the texts that are too long for their own column's index.
    has_overflow: bool = False


@dataclass(frozen=True)
class Target:
    """A spec, with the table that it was found to fit."""

    spec: TableSpec
    shape: Shape

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.spec.columns]

    @property
    def key(self) -> tuple[str, ...]:
        """The table's unique key among our columns. Without one, a row can be stored twice."""
        ours = [key for key in self.shape.keys if key and set(key) <= set(self.names)]
        return min(ours, key=lambda key: set(key) != set(self.spec.key), default=())

    @property
    def identity(self) -> list[int]:
        """The places of the columns that are equal when a row comes a second time."""
        by_key_alone = bool(self.key) and set(self.key) == set(self.spec.key)
        return [
            place
            for place, name in enumerate(self.names)
            if name in self.key or not (by_key_alone or name in self.spec.volatile)
        ]

    @property
    def scales(self) -> dict[int, tuple[int, int]]:
        """By place, the precision and the scale of the columns that would round a `decimal`."""
        columns = [(at, c) for at, c in enumerate(self.spec.columns) if c.kind == "decimal"]
        found = {at: _SCALE.fullmatch(self.shape.columns[c.name].declared) for at, c in columns}
        return {at: (int(each[1]), int(each[2])) for at, each in found.items() if each}

    def depends_on_row(self, name: str) -> bool:
        """Whether we fill this column, or the table computes it from the row."""
        existing = self.shape.columns.get(name)
        return name in self.names or (existing is not None and existing.generated)


def time_column(columns: Sequence[Column]) -> Column:
    """The time of a row. Raise `ValueError` if there is none, or no telling which it is."""
    times = [each for each in columns if each.kind in ("timestamp", "date")]
    keys = [each for each in times if each.key]
    named = [each for each in times if each.name.lower() in ("timestamp", "time")]
    own = [each for each in times if each.origin != STREAM_TIME]
    for candidates in (keys, named, own, times):
        if len(candidates) == 1:
            return candidates[0]
    if not times:
        raise ValueError("needs a column of the type timestamp in COLUMNS, and there is none")
    names = ", ".join(each.name for each in times)
    raise ValueError(f"cannot tell which of {names} is a row's time: name that one timestamp")


def missing_columns(spec: TableSpec, shape: Shape) -> list[Column]:
    return [column for column in spec.columns if column.name not in shape.columns]


def mismatches(spec: TableSpec, shape: Shape) -> Iterator[str]:
    """Why this table cannot take these columns."""
    for column in spec.columns:
        existing = shape.columns.get(column.name)
        if existing is None:
            alike = [name for name in shape.columns if name.lower() == column.name.lower()]
            yield f"it has no column {column.name}" + (f" (only {alike[0]})" if alike else "")
        elif existing.generated:
            yield f"its column {column.name} is generated"
        elif not _fits(column.kind, existing.type):
            yield f"its column {column.name} is {existing.type}, which cannot hold {column.kind}"
    filled = {column.name for column in spec.columns}
    for name, existing in shape.columns.items():
        if existing.required and name not in filled:
            yield f"its column {name} needs a value and gets none"


def holds(number: str, precision: int, scale: int) -> bool:
    """Whether `numeric(precision, scale)` keeps each digit of a decimal's cell."""
    whole, _, fraction = number.lstrip("-").partition(".")
    digits = (whole + fraction).rstrip("0")
    if not digits:
        return True
    leading_zeros = len(digits) - len(digits.lstrip("0"))
    return len(digits) - len(whole) <= scale and len(whole) - leading_zeros <= precision - scale


def _fits(kind: Kind, existing: str) -> bool:
    base = existing.removesuffix("[]")
    if base not in _COMMON_TYPES:  # uuid, inet, an enum, geo_point: the server judges each value
        return True
    return kind.endswith("[]") == (base != existing) and base in _FITTING[kind.removesuffix("[]")]

"""`PATTERN` is a list, of which the first that matches counts. Most lists have one pattern."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from headrace.documents.syntax import Vocabulary
from headrace.errors import SetAside, quote
from headrace.rows import Column
from headrace_harvester.parse.formats.base import only
from headrace_harvester.parse.formats.patterns.progress import Course


@dataclass
class Matches:
    """What one pattern makes of some records. Those that are not named here do not match it."""

    positions: Sequence[int]
    fields: dict[str, Sequence[Any]]  # each with a value for each position
    faults: dict[int, SetAside] = field(default_factory=dict)


class Choice(ABC):
    """One pattern."""

    columns: dict[str, Column]  # by the name of the field that each holds
    courses: Sequence[Course]
    spans_lines = False  # so that no line alone can match

    @abstractmethod
    def match(self, texts: Sequence[str]) -> Matches:
        """Blocks, within the deadline for users' patterns."""

    def listed(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        """What `match` gave for one of the fields that have an array's type, as lists."""
        return values


class Choices:
    """The constructor raises `ValueError` if two fields would fill one column."""

    def __init__(self, each: Sequence[Choice]) -> None:
        self.each = each
        self.span_lines = any(choice.spans_lines for choice in each)
        self.columns: dict[str, Column] = {}
        for name, column in (item for choice in each for item in choice.columns.items()):
            self.columns[name] = reconciled(self.columns.get(name, column), column)
        self.fields: dict[str, str] = {}  # by the column's name, which a path may also use
        for name, column in self.columns.items():
            if (other := self.fields.setdefault(column.name, name)) != name:
                both = f"{quote(other)} and {quote(name)}"
                raise ValueError(f"{both} would both fill the column {column.name}: rename one")
        self.courses = [
            course._replace(number=number if len(each) > 1 else 0)
            for number, choice in enumerate(each, 1)
            for course in choice.courses
        ]

    @property
    def vocabulary(self) -> Vocabulary:
        return only(self.columns | self.fields)


def reconciled(one: Column, other: Column) -> Column:
    """The column that can hold the values of both."""
    kinds = {each.kind.removesuffix("[]") for each in (one, other)}
    kind: Any = min(kinds) if len(kinds) == 1 or kinds == {"int", "float"} else "text"
    if any(each.kind.endswith("[]") for each in (one, other)):
        kind = f"{kind}[]" if kind in ("int", "float") else "text[]"
    return replace(one, kind=kind, format=one.format if one.format == other.format else "iso")

"""Where one column's raw values come from: its `from` or its `value`, compiled."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import repeat
from string import Formatter
from typing import Any

from headrace.documents.paths import Blocked, Path, as_typed, escaped
from headrace.documents.records import Read, Records, at_positions
from headrace.documents.syntax import RECEIVED, REST, Template, Vocabulary, known, parse_source
from headrace.errors import SetAside, quote
from headrace.rows.columns import Column
from headrace.rows.digits import has_floats
from headrace.rows.values import to_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Values:
    """What a source finds in a batch. Where it finds a fault, the value is None."""

    values: Sequence[Any]
    faults: dict[int, SetAside | Blocked] = field(default_factory=dict)
    read: list[Read] = field(default_factory=list)
    spelt_floats: bool = False  # a template did, and they may have been sent otherwise


class Source:
    """The constructor raises `ValueError` for a source that cannot fill its column."""

    def __init__(self, column: Column, vocabulary: Vocabulary) -> None:
        self.kind = column.kind
        self.constant = column.constant and json.loads(column.constant)
        self.choices = [parse_source(text, vocabulary) for text in _spelt(column)]
        if column.origins and not self.choices:
            self.choices = [known(Path.of(column.name), vocabulary)]
        self.paths = [path for choice in self.choices for path in _paths_of(choice)]
        self.reserved = {path.reserved for path in self.paths if path.reserved}
        self.is_rest = REST in self.reserved
        self._check()

    def _check(self) -> None:
        if self.is_rest and (self.kind != "json" or self.choices != [Path((), REST)]):
            raise ValueError(f"{REST} stands alone, in a column of type json")
        if RECEIVED in self.reserved and self.kind != "timestamp":
            raise ValueError(f"{RECEIVED} needs the type timestamp")
        if RECEIVED in self.reserved and self.choices[-1] != Path((), RECEIVED):
            raise ValueError(f"{RECEIVED} stands alone, or last in a list of paths")
        wild = next((path for path in self.paths if path.is_wild), None)
        if wild and self.kind != "json" and not self.kind.endswith("[]"):
            array = f"{self.kind}[]" if self.kind in ("int", "float") else "text[]"
            raise ValueError(
                f"{quote(str(wild))} finds a list, so it needs an array type such as {array}; "
                f"a key of that name is written {as_typed(escaped(wild.whole.key))}"
            )

    @property
    def names(self) -> list[list[str]]:
        """For each choice, the fields that it needs, where fields do not nest."""
        return [names_of(_paths_of(choice)) for choice in self.choices]

    @property
    def is_one_path(self) -> bool:
        return len(self.choices) == 1 and isinstance(self.choices[0], Path)

    @property
    def field(self) -> str | None:
        """The name of the field, if the column is just that."""
        return next(iter(self.names[0]), None) if self.is_one_path else None

    @cached_property
    def gives_texts(self) -> bool:
        """Where the records' fields are texts."""
        if not self.choices:
            return isinstance(self.constant, str)
        return self.kind != "json" and not any(path.is_wild for path in self.paths)

    def values(self, records: Records) -> Values:
        if not self.choices:
            return Values([self.constant] * len(records))
        found = self._of(self.choices[0], records)
        for choice in self.choices[1:]:
            if None in found.values:
                self._fall_back(found, choice, records)
        return found

    def _fall_back(self, found: Values, choice: Path | Template, records: Records) -> None:
        values = found.values = list(found.values)
        lacking = [at for at, value in enumerate(values) if value is None]
        more = self._of(choice, records.only(lacking))
        if choice == Path((), RECEIVED):  # the column's format is that of the other paths
            more.values = [_EPOCH + timedelta(microseconds=each) for each in more.values]
        for at, value in zip(lacking, more.values, strict=True):
            values[at] = value
            # The time of arrival would hide that the record has a time, which the path misses.
            if value is not None and choice != Path((), RECEIVED):
                found.faults.pop(at, None)
        found.faults = {lacking[at]: why for at, why in more.faults.items()} | found.faults
        found.read += [(path, _among(lacking, some)) for path, some in more.read]
        found.spelt_floats |= more.spelt_floats

    def _of(self, choice: Path | Template, records: Records) -> Values:
        if isinstance(choice, Template):
            return self._render(choice, records)
        values, blocked = records.find(choice, as_text=self.kind == "text")
        return Values(values, dict(blocked), [] if choice.reserved else [(choice, None)])

    def _render(self, template: Template, records: Records) -> Values:
        found = [records.find(path, as_text=True) for path in template.paths]
        parts = [each.values for each in found]
        fields = [path for path in template.paths if not path.reserved]
        types = {str} if records.are_texts else {t for part in parts for t in set(map(type, part))}
        # Half a time or half a number would be read as another.
        gaps = (None,) if self.kind == "text" else (None, "")
        if types <= {str, int} and all(all(part) or not _has(part, gaps) for part in parts):
            return Values(_filled(template, parts, int in types), {}, [(p, None) for p in fields])
        texts: list[str | None] = []
        faults: dict[int, SetAside | Blocked] = {}
        for at, row in enumerate(zip(*parts, strict=True)):
            try:
                texts.append(_text_of(template, row, gaps))
            except SetAside as fault:
                texts.append(None)
                faults[at] = fault.with_traceback(None)
        faults |= {
            at: why for each in found for at, why in each.blocked.items() if at not in faults
        }
        faults |= {at: e for each in found for at, e in each.blocked.items() if e.is_container}
        whole = [at for at, text in enumerate(texts) if text is not None]
        return Values(
            texts, faults, [(path, whole) for path in fields], any(map(has_floats, parts))
        )


def _filled(template: Template, parts: Sequence[Sequence[Any]], has_ints: bool) -> list[str]:
    if has_ints:
        return list(map(template.form.format, *parts))
    pieces: list[Iterable[str]] = []  # to join them takes half the time of `format`
    remaining = iter(parts)
    for text, place, _, _ in Formatter().parse(template.form):
        pieces += [repeat(text)] * bool(text) + ([] if place is None else [next(remaining)])
    return list(map("".join, zip(*pieces, strict=False)))


def _text_of(template: Template, parts: Sequence[Any], gaps: Sequence[object]) -> str | None:
    """None if the record has none of the template's fields."""
    missing = [path for path, part in zip(template.paths, parts, strict=True) if part in gaps]
    if not missing:
        return template.form.format(*map(to_text, parts))
    fields = [path for path in template.paths if not path.reserved] or template.paths
    if all(path in missing for path in fields):
        return None
    raise SetAside("missing_value", f"{missing[0]} is missing from its template")


def _spelt(column: Column) -> Sequence[str]:
    """A name that stands in for `from` is a key as it is, unless it may be a reserved name."""
    return column.origins if column.source is not None or column.name.startswith("@") else ()


def names_of(paths: Iterable[Path]) -> list[str]:
    return [path.whole.key for path in paths if not (path.reserved or path.is_wild)]


def _paths_of(choice: Path | Template) -> Sequence[Path]:
    return choice.paths if isinstance(choice, Template) else [choice]


def _has(values: Sequence[Any], gaps: Sequence[object]) -> bool:
    return any(gap in values for gap in gaps)


def _among(positions: Sequence[int], some: Sequence[int] | None) -> Sequence[int]:
    return positions if some is None else at_positions(positions, some)

"""The fields of some records, each with the path that finds it and the values that it has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from headrace.documents.paths import Path, escaped
from headrace.documents.syntax import Vocabulary, parse_source

DEEPEST = 4
# An object with more keys than this is taken for a map, whose keys are data and no fields.
MOST_KEYS = 200
RAREST = 0.01  # of the records have a field that gets a column


@dataclass(frozen=True)
class Field:
    keys: tuple[str, ...]
    values: Sequence[Any]  # one for each record, and None where it lacks the field

    @property
    def path(self) -> str:
        return ".".join(map(escaped, self.keys))

    @property
    def present(self) -> list[Any]:
        return [each for each in self.values if each is not None]


def fields_of(objects: Sequence[Any], keys: tuple[str, ...] = ()) -> Iterator[Field]:
    """In the order in which they first appear. Rare ones, and those with no value, are left out."""
    seen = Counter(key for each in objects if type(each) is dict for key in each)
    common = {key for key, times in seen.most_common(MOST_KEYS) if times >= len(objects) * RAREST}
    for key in filter(common.__contains__, seen):
        values = [each.get(key) if type(each) is dict else None for each in objects]
        field = Field((*keys, key), values)
        if not (present := field.present) or not _can_be_spelt(field):
            continue
        if len(field.keys) < DEEPEST and _are_records(present):
            yield from fields_of(values, field.keys)
        else:
            yield field


def _are_records(values: Sequence[Any]) -> bool:
    """Objects whose keys come again. One that is keyed by ids stays whole."""
    if any(type(each) is not dict for each in values):
        return False
    keys = {key for each in values for key in each}
    return 0 < len(keys) <= min(MOST_KEYS, 5 + 3 * max(map(len, values)))


def _can_be_spelt(field: Field) -> bool:
    """No path finds an empty key, for one. Such a field stays in `@rest`."""
    with suppress(ValueError, TypeError):
        "".join(field.keys).encode()
        path = parse_source(field.path, Vocabulary())
        return isinstance(path, Path) and tuple(step.key for step in path.steps) == field.keys
    return False

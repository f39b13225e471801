"""Conditions, with the operators of CouchDB's Mango. Each is tried on a whole batch at once.

`parse_condition` raises `ValueError`. Trying a condition raises nothing, but `$regex` needs the
main thread, and may hold it for as long as the deadline for patterns allows.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

from headrace.documents.comparing import are_among, are_ordered, identity, is_number
from headrace.documents.paths import ABSENT, Path, as_typed, regrouped
from headrace.documents.records import Records
from headrace.documents.syntax import RECEIVED, REST, Vocabulary, parse_path
from headrace.errors import SetAside, quote
from headrace.runtime.deadline import match_each

# Where a format has no types: the number in each text or None, and why some hold none.
ReadNumbers = Callable[[Sequence[Any]], tuple[Sequence[float | None], dict[int, SetAside]]]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_ON_A_VALUE = ("$eq", "$ne", "$in", "$nin", "$exists", "$regex", *_ORDERS)
_OPERATORS = (*_ON_A_VALUE, "$or", "$and", "$not")
DEEPEST = 32


class Verdicts(NamedTuple):
    """Whether each record meets a condition, and for some why that answer cannot be trusted."""

    met: Sequence[bool]
    doubts: dict[int, SetAside]


@dataclass(frozen=True)
class Test:
    """One operator on one path."""

    path: Path
    name: str
    operand: Any

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    def verdicts(self, records: Records, read_numbers: ReadNumbers) -> Verdicts:
        values, blocked = records.find(self.path, ABSENT)
        doubts = {
            at: each.fault for at, each in blocked.items() if each.depth and each.is_container
        }
        if self.name == "$exists":
            compare = operator.is_not if self.operand else operator.is_
            return Verdicts(list(map(compare, values, repeat(ABSENT))), doubts)
        reader = None if records.is_typed(self.path) else read_numbers
        if self.path.is_wild or (self.name in ("$in", "$nin") and list in map(type, values)):
            met, more = self._for_any(values, reader)
        else:
            met, more = self._for_each(values, reader)
        if self.name in ("$ne", "$nin"):  # these too need the field to exist
            met = [not hit and each is not ABSENT for hit, each in zip(met, values, strict=True)]
        return Verdicts(met, doubts | more)

    def _for_any(self, values: Sequence[Any], reader: ReadNumbers | None) -> Verdicts:
        groups = [each if type(each) is list else [each] for each in values]
        hits, doubts = self._for_each(list(chain.from_iterable(groups)), reader)
        met = list(map(any, regrouped(hits, groups)))
        owners = [at for at, each in enumerate(groups) for _ in each] if doubts else []
        return Verdicts(met, {owners[at]: why for at, why in doubts.items() if not met[owners[at]]})

    def _for_each(self, values: Sequence[Any], reader: ReadNumbers | None) -> Verdicts:
        if self.name == "$regex":
            return self._search(values)
        if self.name in _ORDERS:
            doubts: dict[int, SetAside] = {}
            if reader and is_number(self.operand):
                values, doubts = reader([None if each is ABSENT else each for each in values])
            named = {at: SetAside(e.reason, f"{self.path}: {e}") for at, e in doubts.items()}
            return Verdicts(are_ordered(values, _ORDERS[self.name], self.operand), named)
        met = are_among(values, self._identities)
        if reader and any(map(is_number, self._wanted)):
            numbers, _ = reader([None if each is ABSENT else each for each in values])
            met = list(map(operator.or_, met, are_among(numbers, self._identities - {None})))
        if reader and (words := {str(e).lower() for e in self._wanted if type(e) is bool}):
            met = [hit or str(e).lower() in words for hit, e in zip(met, values, strict=True)]
        return Verdicts(met, {})

    def _search(self, values: Sequence[Any]) -> Verdicts:
        texts = list({each for each in values if type(each) is str})
        found, runaways = match_each(self.operand.search, texts)
        hits = {text for text, match in zip(texts, found, strict=True) if match}
        doubts = {}
        if slow := {texts[at] for at in runaways}:
            why = f"$regex backtracks too long on {self.path}: simplify its repeats"
            late = (at for at, each in enumerate(values) if type(each) is str and each in slow)
            doubts = dict.fromkeys(late, SetAside("too_slow", why))
        return Verdicts([type(each) is str and each in hits for each in values], doubts)

    @property
    def _wanted(self) -> list[Any]:
        return list(self.operand) if self.name in ("$in", "$nin") else [self.operand]

    @cached_property
    def _identities(self) -> frozenset[Any]:
        return frozenset(map(identity, self._wanted))


@dataclass(frozen=True)
class Combination:
    """`$and` or `$or` of its parts, or `$not` of its only one."""

    name: str
    parts: tuple["Condition", ...]

    @property
    def paths(self) -> list[Path]:
        return [path for part in self.parts for path in part.paths]

    def verdicts(self, records: Records, read_numbers: ReadNumbers) -> Verdicts:
        each = [part.verdicts(records, read_numbers) for part in self.parts]
        if self.name == "$not":
            return Verdicts(list(map(operator.not_, each[0].met)), each[0].doubts)
        decisive = self.name == "$or"  # the answer with which one part decides for all
        met = each[0].met if each else [not decisive] * len(records)
        for part in each[1:]:
            met = list(map(operator.or_ if decisive else operator.and_, met, part.met))
        doubts = {
            at: why
            for part in each
            for at, why in part.doubts.items()
            if not any(other.met[at] == decisive and at not in other.doubts for other in each)
        }
        return Verdicts(met, doubts)


Condition = Test | Combination


def parse_condition(definition: object, vocabulary: Vocabulary) -> Condition:
    return _condition(definition, "", vocabulary, 0)


def _condition(definition: object, path: str, vocabulary: Vocabulary, depth: int) -> Condition:
    """`path` is the field that the enclosing objects have named so far."""
    if depth > DEEPEST:
        raise ValueError(f"is nested over {DEEPEST} levels deep")
    if not isinstance(definition, dict):
        raise ValueError(f'{quote(definition)} is not an object such as {{"type": "order"}}')
    parts = tuple(_parts(definition, path, vocabulary, depth + 1))
    return parts[0] if len(parts) == 1 else Combination("$and", parts)


def _parts(
    definition: dict[str, Any], path: str, vocabulary: Vocabulary, depth: int
) -> Iterator[Condition]:
    for name, operand in definition.items():
        if name in ("$or", "$and"):
            if not isinstance(operand, list) or not operand:
                raise ValueError(f"{name} takes a list of conditions")
            yield Combination(name, tuple(_condition(e, path, vocabulary, depth) for e in operand))
        elif name == "$not":
            yield Combination(name, (_condition(operand, path, vocabulary, depth),))
        elif name in _ON_A_VALUE:
            if not path:
                raise ValueError(f'{name} needs a path before it: {{"total": {{"{name}": …}}}}')
            yield Test(_path(path, vocabulary), name, _operand(name, operand))
        elif re.match(r"\$\w", name):
            as_field = "a field of that name is written " + as_typed(f"\\{name}")
            raise ValueError(f"{quote(name)} is not one of {', '.join(_OPERATORS)}; {as_field}")
        elif path and f"${name}" in _ON_A_VALUE and len(definition) <= 2:
            as_field = f"a field of that name is written {as_typed(f'{path}.{name}')}"
            raise ValueError(f"{quote(name)} is no operator: write ${name}; {as_field}")
        else:
            inner = f"{path}.{name}" if path else name
            if isinstance(operand, dict) and operand:
                yield _condition(operand, inner, vocabulary, depth)
            else:
                yield Test(_path(inner, vocabulary), "$eq", operand)


def _path(text: str, vocabulary: Vocabulary) -> Path:
    if (path := parse_path(text, vocabulary)).reserved in (RECEIVED, REST):
        raise ValueError(f"{path} fills a column, and cannot stand in a condition")
    return path


def _operand(name: str, operand: Any) -> Any:
    if name in ("$in", "$nin") and not isinstance(operand, list):
        raise ValueError(f"{name} takes a list")
    if name == "$exists" and not isinstance(operand, bool):
        raise ValueError(f"{name} takes true or false")
    if name in _ORDERS and not (is_number(operand) or isinstance(operand, str)):
        raise ValueError(f'{name} takes a number or a text; for any value, write {{"$ne": null}}')
    if name != "$regex":
        return operand
    if not isinstance(operand, str):
        raise ValueError(f"{name} takes a text")
    try:
        return re.compile(operand)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{quote(operand)} is not a regular expression: {error}") from None

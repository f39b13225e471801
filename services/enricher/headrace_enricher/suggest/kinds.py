"""What tells the types of documents apart: a field, else the start of the id, else nothing.

A candidate is judged by the shapes of the documents that it puts together. Types each have fields
that the others lack. A status adds a field or two to one shape, and a country changes nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.suggest import withheld
from headrace_enricher.rules.keys import as_key
from headrace_enricher.settings import path_of
from headrace_enricher.suggest.fields import Field, can_be_spelt
from headrace_enricher.suggest.secrets import is_inside, secrets_among
from headrace_enricher.suggest.words import is_own

MOST_ROUTES = 50
MOST_VALUES = 200
MOST_CANDIDATES = 40
DEEPEST = 3
LONGEST_VALUE = 100
TYPICAL = 0.6  # of a type's documents have a field that is typical of it
# How unlike the shapes must be, from 0 to 1, with and without a name such as `type`.
A_LITTLE, CLEARLY = 0.1, 0.35

_TYPE = re.compile(
    r"(?:(?:doc|document|record|entity|object|obj|item|model|schema|resource|pvt|data|meta) ?)?"
    r"(?:type|typ|kind|class|collection|schema|model|table|entity)(?: ?name)?"
)
_STATE = re.compile(r"status|state|stage|phase|step|country|language|lang|locale|version")
# How ids begin: a pattern whose group is the type, and the same with a place for one type.
_STARTS = (
    (r"([^\W\d][\w.-]*):", "^{}:"),
    (r"[^:]*:+([^\W\d_]+)[\W_\d]", r"^[^:]*:+{}[\W_\d]"),  # after a partition
    *((rf"([^\W\d_]+){each}", f"^{{}}{each}") for each in ("/", r"\|", "_", "-", r"\.")),
    (r"((?![0-9a-f]{8})[^\W\d][^\d:]*)\d", r"^{}\d"),
)

Value = str | int
Shape = frozenset[str]


@dataclass
class Kind:
    label: str  # empty for the documents of no type
    documents: list[Document]
    condition: Document


@dataclass
class Division:
    kinds: list[Kind]  # the commonest first
    rest: list[Document]
    by: str = ""  # the field's path, or `_id`
    explains: float = 0  # this share of the differences between the documents' shapes
    is_doubtful: bool = False

    @property
    def any_kind(self) -> Document:
        """Not `$in`, which also takes a list that has the value, and which no route selects."""
        conditions = [each.condition for each in self.kinds]
        return {"$or": conditions} if len(conditions) > 1 else conditions[0]


class _Candidate(NamedTuple):
    path: str
    values: list[Value | None]  # one for each document
    test: Callable[[Value], object]  # what a condition says of the path
    is_usual: bool  # it is named or written as types usually are


def divide(documents: Sequence[Document], fields: Sequence[Field]) -> Division:
    shapes = _shapes(documents, fields)
    in_fields, in_ids = list(_in_fields(documents, fields)), list(_in_ids(documents))
    best, division = 0.0, Division([], list(documents))
    for each in (*in_fields, *in_ids):
        is_seconded = each.path != "_id" and any(_agree(each, other) for other in in_ids)
        explains, score = _judged(each, shapes, is_seconded=is_seconded)
        if score > best:
            best, division = score, _division(each, documents)
            division.explains = explains
            division.is_doubtful = not (each.is_usual or is_seconded or each.path == "_id")
    return division


def _shapes(documents: Sequence[Document], fields: Sequence[Field]) -> list[Shape]:
    """The fields of the first two levels, since all types may share an envelope such as `data`."""
    known = {each.keys for each in fields if len(each.keys) <= 2}
    shapes: dict[Shape, Shape] = {}

    def names(document: Document) -> Iterator[str]:
        for key, value in document.items():
            if (key,) in known:
                yield key
                if type(value) is dict:
                    yield from (f"{key}.{each}" for each in value if (key, each) in known)

    return [shapes.setdefault(shape := frozenset(names(each)), shape) for each in documents]


def _in_fields(documents: Sequence[Document], fields: Sequence[Field]) -> Iterator[_Candidate]:
    possible = [
        each
        for each in fields
        if 0 < len(each.keys) <= DEEPEST and not each.in_list and None not in each.keys
        if (len(each.values) * 2 >= len(documents) or _is_usual(each)) and each.types & {str, int}
        if not _STATE.fullmatch(each.words[-1] if each.words else "")
        if len({v for v in each.values if type(v) in (str, int)}) <= MOST_VALUES
    ]
    secrets = secrets_among(fields)
    possible.sort(key=lambda each: (not _is_usual(each), len(each.keys), -len(each.values)))
    for each in possible[:MOST_CANDIDATES]:
        if can_be_spelt(each.path) and not is_inside(each, secrets):
            values = _as_values(path_of(each.path).pluck(documents).values)
            yield _Candidate(each.path, values, lambda value: value, _is_usual(each))


def _is_usual(field: Field) -> bool:
    """`payment.type` is the type of a payment, and not of the order that holds it."""
    return is_own(field) and bool(_TYPE.fullmatch(" ".join(field.words)))


def _in_ids(documents: Sequence[Document]) -> Iterator[_Candidate]:
    for number, (start, form) in enumerate(_STARTS):
        matches = map(re.compile(start).match, (each["_id"][:300] for each in documents))
        values = _as_values([found and found[1] for found in matches])
        counts = Counter(values)
        if number:  # any name has a dash or a digit somewhere
            values = [each if counts[each] > 1 else None for each in values]

        def test(value: Value, form: str = form) -> object:
            return {"$regex": form.format(re.escape(str(value)).replace(r"\-", "-"))}

        if len(set(values)) <= MOST_VALUES:
            yield _Candidate("_id", values, test, is_usual=number == 0)


def _as_values(found: Sequence[object]) -> list[Value | None]:
    """None for all that could not name a type, or that must not be printed."""
    texts = {each for each in found if type(each) is str and len(each) <= LONGEST_VALUE}
    fit = {each for each in texts if as_key(each) and withheld(each) == each}
    return [
        each if (type(each) is int and abs(each) < 2**31) or (type(each) is str and each in fit)
        else None
        for each in found
    ]  # fmt: skip


def _agree(one: _Candidate, other: _Candidate) -> bool:
    """Whether the ids name what the field does, as `order:17` has the type `Order`."""
    pairs = Counter(zip(one.values, other.values, strict=True))
    same = sum(n for (a, b), n in pairs.items() if a and str(a).lower() == str(b).lower())
    return one.is_usual and same * 2 > len(one.values)


def _judged(it: _Candidate, shapes: Sequence[Shape], *, is_seconded: bool) -> tuple[float, float]:
    """How much of the shapes it explains, and a score, which is 0 if it tells no types apart."""
    groups: defaultdict[Value | None, Counter[Shape]] = defaultdict(Counter)
    for value, shape in zip(it.values, shapes, strict=True):
        groups[value][shape] += 1
    named = len(groups) - (None in groups)
    covered = 1 - it.values.count(None) / len(shapes)
    if not named or not (it.is_usual or (named > 1 and named * 2 <= len(shapes) * covered)):
        return 0, 0
    own = {it.path.replace("\\", "")}
    counts = {value: _counts(group, own) for value, group in groups.items()}
    whole = _spread(_counts(Counter(shapes), own), len(shapes))
    left = sum(_spread(counts[value], group.total()) for value, group in groups.items())
    explains = 1 - left / whole if whole else 0
    typical = [
        {name for name, times in counts[value].items() if times >= group.total() * TYPICAL}
        for value, group in groups.items()
        if value is not None or it.is_usual
    ]
    nearest, widest = [1.0] * len(typical), 0.0
    for (at, one), (there, other) in combinations(enumerate(typical), 2):
        # Under a usual name it is enough that one has more fields than the other.
        apart = len(one ^ other) if it.is_usual else 2 * min(len(one - other), len(other - one))
        distance = apart / max(len(one | other), 1)
        nearest[at], nearest[there] = min(nearest[at], distance), min(nearest[there], distance)
        widest = max(widest, distance)
    distinct = fmean(nearest)
    is_field = it.path != "_id"
    if len(groups) == 1:  # one type, which gives the route its name
        return 0, 0.002 if is_field else 0.001
    if not (is_seconded or (widest >= A_LITTLE if it.is_usual else distinct >= CLEARLY)):
        return 0, 0
    if not is_field and it.is_usual and distinct < A_LITTLE:  # partitions, such as tenants
        return 0, 0
    favour = 1 + 0.2 * is_field + 0.3 * (is_field and it.is_usual)
    return explains, (explains + 0.05) * (0.5 + distinct) * (0.5 + covered) * favour


def _counts(shapes: Counter[Shape], without: set[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for shape, times in shapes.items():
        counts.update(dict.fromkeys(shape - without, times))
    return counts


def _spread(counts: Counter[str], documents: int) -> float:
    """The variance of having each field, summed. It is 0 if all documents have the same."""
    return sum(times * (1 - times / documents) for times in counts.values())


def _division(by: _Candidate, documents: Sequence[Document]) -> Division:
    counts = Counter(each for each in by.values if each is not None)
    commonest = sorted(counts, key=lambda each: (-counts[each], str(each)))[:MOST_ROUTES]
    kinds = {each: Kind(str(each), [], {by.path: by.test(each)}) for each in commonest}
    rest: list[Document] = []
    for value, document in zip(by.values, documents, strict=True):
        (kinds[value].documents if value is not None and value in kinds else rest).append(document)
    return Division(list(kinds.values()), rest, by.path)

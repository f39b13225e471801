"""The MAPPING under which the cluster takes all documents, whichever comes first.

Left alone, it gives a field the type of its first value, and refuses documents that have another.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from headrace.documents.paths import Document
from headrace.suggest import Guess
from headrace_enricher.search.room import OPEN_PART
from headrace_enricher.suggest.fields import Field, is_refused
from headrace_enricher.suggest.secrets import is_inside
from headrace_enricher.sync.mapping import EXACT_IN_A_DOUBLE

USUAL_FIELD_LIMIT = 1000
FEW_KEYS = 100
MOSTLY = 0.9

_WORDS = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
_UNSEARCHED = {"type": "object", "enabled": False}
_KEPT = "It is kept in each document, but cannot be searched"
_NAMES = {str: "text", int: "a number", float: "a number", bool: "a boolean", dict: "an object"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:\d\d)?)?")
_LIKE_A_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")


def mapping_for(fields: Sequence[Field], joined: Sequence[str]) -> Iterator[Guess]:
    """`fields` are those that reach the index, and `joined` the texts that joins add."""
    top, *inner = fields
    is_closed = bool(top.ids)
    if is_closed:
        why = (
            f"{top.ids:,} keys at the top of the documents look like ids, so only these are mapped."
        )
        doubt = "a field that is not listed below is kept, but cannot be searched"
        yield Guess(("mapping", "mappings", "dynamic"), False, why, doubt)
        yield from (Guess(_key(each), _WORDS) for each in joined)
    unsearched: list[Field] = []
    weight = 2 * len(joined)
    for field in inner:
        if field.keys[0] is None or is_inside(field, unsearched):
            continue
        weight += 1 + (str in field.types)
        if found := _definition(field) or (is_closed and len(field.keys) == 1 and _usual(field)):
            yield Guess(_key(field.name), *found)
            if found[0] is _UNSEARCHED:
                unsearched.append(field)
    if weight > USUAL_FIELD_LIMIT * OPEN_PART:
        why = (
            f"The sample needs {weight:,} fields, and an index has {USUAL_FIELD_LIMIT:,} at first."
        )
        limit = (2 * weight // 1000 + 1) * 1000
        yield Guess(("mapping", "settings", "index.mapping.total_fields.limit"), limit, why)


def unnameable(fields: Sequence[Field]) -> dict[Field, str]:
    """Fields at the top whose names the cluster refuses. No mapping helps there."""
    top = (each for each in fields if len(each.keys) == 1 and each.keys[0] is not None)
    return {each: "has a name that no index takes" for each in top if is_refused(str(each.keys[0]))}


def _key(name: str) -> tuple[str, ...]:
    return "mapping", "mappings", "properties", name


def _definition(field: Field) -> tuple[Document, str, str] | None:
    """With its evidence and its doubt. None where the first value may decide."""
    name, values = field.name, field.values
    if field.ids:
        why = f"The keys of {name} look like ids ({field.ids:,} seen), and each would be a field."
        doubt = "if those keys are real fields, delete the next line" * (field.ids < FEW_KEYS)
        return _UNSEARCHED, f"{why} {_KEPT}.", doubt
    if field.has_bad_keys:
        return _UNSEARCHED, f"{name} has keys or a depth that no index takes. {_KEPT}.", ""
    counts = Counter(_NAMES[type(each)] for each in values)
    if len(counts) > 1:
        parts = (f"{what} in {times:,}" for what, times in counts.most_common())
        why = f"{name} is {' and '.join(parts)} of its values."
        if dict in field.types:
            return _UNSEARCHED, f"{why} {_KEPT}.", "give it one form in CouchDB, to search it"
        numbers = counts["a number"] + sum(bool(_NUMBER.fullmatch(each)) for each in field.texts)
        if bool not in field.types and numbers >= len(values) * MOSTLY and _fit_doubles(field):
            doubt = "a text that is no number is kept, but not found" * (numbers < len(values))
            return {"type": "double", "ignore_malformed": True}, why, doubt
        return _WORDS, f"{why} Text takes them all.", ""
    if not _fit_doubles(field):
        is_long = field.types == {int} and all(abs(each) < 2**63 for each in values)
        why = f"{name} has whole numbers that a double would round."
        return {"type": "long" if is_long else "keyword"}, why, ""
    if field.types == {int, float}:
        return {"type": "double"}, f"{name} has both whole numbers and fractions.", ""
    if dates := sum(map(bool, map(_LIKE_A_DATE.match, field.texts))):
        if all(map(_is_date, field.texts)):
            why = f"All {dates:,} texts in {name} are dates. Any other is kept, but not found."
            return {"type": "date", "ignore_malformed": True}, why, ""
        if dates < len(field.texts):
            why = f"Only {dates:,} of {len(field.texts):,} texts in {name} look like dates."
            return _WORDS, f"{why} A date field would refuse the others.", ""
    return None


def _usual(field: Field) -> tuple[Document, str, str]:
    """What the cluster would choose, if it were still to map new fields at the top."""
    if dict in field.types:
        return {"type": "object", "dynamic": True}, "", ""
    if not field.types or str in field.types:
        return _WORDS, "", ""
    return {"type": "boolean" if bool in field.types else "double"}, "", ""


def _fit_doubles(field: Field) -> bool:
    return all(abs(each) <= EXACT_IN_A_DOUBLE for each in field.values if type(each) is int)


def _is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and datetime.fromisoformat(text))
    except ValueError:
        return False

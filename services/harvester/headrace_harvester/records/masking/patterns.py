"""Finds what a user's pattern matches, and keeps the punctuation that the record needs to parse."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, count
from operator import methodcaller

from headrace.documents.records import at_positions
from headrace.runtime.deadline import match_each
from headrace_harvester.records.masking.addresses import Found
from headrace_harvester.records.masking.escapes import Span, Unescaped, may_have_escapes

STARS = "***"

# A pattern such as token=\S+ runs over the quote that ends its field.
_BETWEEN_QUOTES = re.compile(r'(\\*+"[ ,;]*+)|(?:[^"\\]++|\\++(?!"))++')
_BETWEEN_PAIRS = re.compile(r'(\\*+"[ ,;]*+|=)|(?:[^"=\\]++|\\++(?!"))++')
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?(?=(\s*+:)?)|[^\s"{}\[\]:,]++', re.DOTALL)


def find_matches(
    patterns: Sequence[re.Pattern[str]], texts: Sequence[str], form: str
) -> tuple[dict[int, list[Found]], set[int]]:
    """By position, for the texts that have any. Also gives those on which time ran out."""
    if not patterns:
        return {}, set()
    with_escapes, suspects, too_slow = may_have_escapes(texts), set[int](), set[int]()
    for pattern in patterns:
        found, runaways = match_each(pattern.search, texts)
        suspects.update(compress(count(), found))
        too_slow.update(runaways)

    escaped = {texts[at] for at in with_escapes}

    def in_record(text: str) -> list[Found]:
        if form not in ("json", "logfmt") and text not in escaped:
            spans = [match.span() for each in patterns for match in each.finditer(text)]
            if not any('"' in text[start:end] for start, end in spans):
                return [(start, end, STARS) for start, end in spans if start < end]
        record = _Record(text, form)
        return [each for pattern in patterns for each in record.matches(pattern)]

    places = sorted((suspects | with_escapes) - too_slow)
    results, runaways = match_each(in_record, at_positions(texts, places))
    too_slow.update(at_positions(places, runaways))
    return {at: each for at, each in zip(places, results, strict=True) if each}, too_slow


class _Record:
    def __init__(self, text: str, form: str) -> None:
        self._text, self._plain, self._is_json = text, Unescaped(text), form == "json"
        self._parts = _BETWEEN_PAIRS if form == "logfmt" else _BETWEEN_QUOTES

    def matches(self, pattern: re.Pattern[str]) -> Iterator[Found]:
        """A pattern may be written for the text as the file has it, or as a row would."""
        readings = [(self._text, self._plain.with_whole_escapes)]
        if self._plain.has_escapes:
            readings.append((self._plain.text, self._plain.as_written))
        for text, written in readings:
            at = 0
            while at < len(text) and (match := pattern.search(text, at)):
                start, at = match.start(), max(match.end(), match.start() + 1)
                if not match[0]:
                    continue
                first, last = written(start, at)
                if not self._is_json:
                    yield from self._between_quotes(first, last)
                    continue
                found, end = self._in_json(first, last)
                yield from found
                if end < last:  # the rest of the match may hold another
                    places = range(start + 1, at)
                    at = start + 1 + bisect_left(places, end, key=lambda e: written(e, e + 1)[0])

    def _between_quotes(self, start: int, end: int) -> Iterator[Found]:
        parts = self._parts.finditer(self._text, start, end)
        return ((*part.span(), STARS) for part in parts if not part[1])

    @cached_property
    def _values(self) -> Sequence[re.Match[str]]:
        return list(_JSON_VALUE.finditer(self._text))

    def _in_json(self, start: int, end: int) -> tuple[list[Found], int]:
        """Also gives where the match is taken to end: one that starts in a text ends with it."""
        found = []
        first = bisect_right(self._values, start, key=methodcaller("end"))
        for at in range(first, bisect_left(self._values, end, key=methodcaller("start"))):
            value = self._values[at]
            if value[0][0] != '"':
                found.append((*value.span(), f'"{STARS}"'))
                continue
            inner = _inside(value)
            if (span := (max(start, inner[0]), min(end, inner[1])))[0] < span[1]:
                found.append((*span, STARS))
            if inner[0] <= start < inner[1] and not value[1]:
                return found, min(end, value.end())
        return found, end


def _inside(text: re.Match[str]) -> Span:
    return text.start() + 1, text.end() - text[0].endswith('"')

"""JSON and logfmt, whose records name their own fields."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace.errors import SetAside
from headrace.rows import parse_json
from headrace.suggest import Guess
from headrace.suggest.times import names_a_time
from headrace_harvester.parse.formats.logfmt import pairs
from headrace_harvester.suggest.formats.kind import ENOUGH, Kind

_FIRST_PAIR = re.compile(r"[\w.@/-]+=")


def json(lines: Sequence[str]) -> Kind | None:
    if lines[0] != "{":
        guess = Guess("format", "json", "Each line is a JSON object.")
        return _kind([guess], lines, _object)
    guess = Guess("format", "json", "Each record is a JSON object.")
    start = Guess("record_start", r"\{", "An object takes several lines.")
    texts = re.split(r"\n(?=\{)", "\n".join(lines))
    # The lines are from the two ends of each file, so some objects lack a part.
    whole = [text for text in texts if text.endswith("\n}")]
    return _kind([guess, start], whole[: len(whole) // 2 + 1], _object)


def logfmt(lines: Sequence[str]) -> Kind | None:
    return _kind([Guess("format", "logfmt", "Each line is key=value pairs.")], lines, _pairs)


def _object(text: str) -> Any:
    return text.lstrip().startswith("{") and parse_json(text.encode())


def _pairs(text: str) -> Any:
    return _FIRST_PAIR.match(text) and text.count("=") > 1 and pairs(text)


def _kind(guesses: list[Guess], texts: Sequence[str], read: Callable[[str], Any]) -> Kind | None:
    records: list[Mapping[str, Any]] = []
    is_cut = False  # the last may be in the middle of being written
    for text in texts:
        try:
            if isinstance(record := read(text), dict):
                records.append(record)
            is_cut = False
        except SetAside:
            is_cut = True
    if not records or len(records) < (len(texts) - is_cut) * ENOUGH:
        return None
    seen = Counter(key for record in records for key in record)
    fields = frozenset(key for key, times in seen.items() if times * 2 >= len(records))
    time = next(filter(names_a_time, filter(fields.__contains__, seen)), None)
    value = time and next(record[time] for record in records if time in record)
    title = str(guesses[0].value)
    return Kind(title, guesses, is_open=bool, fields=fields, time=(time, way_of_writing(value)))


def way_of_writing(time: object) -> str:
    """One column reads one format, so `1704067200` and `2024-01-01T…` need two routes."""
    shape = re.sub("[A-Za-z]+", "a", re.sub("[0-9]", "9", str(time)))
    if epoch := re.fullmatch(r"(9+)(?:\.9+)?", shape):
        return epoch[1] if len(epoch[1]) > 9 else ""
    return "iso" if shape.startswith("9999-") else re.sub("9+", "9", shape)[:5]

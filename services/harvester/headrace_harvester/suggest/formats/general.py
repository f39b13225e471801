"""An application's log: a time, a few fields such as the level, and a message of any length.

The pattern is built from the left, a field at a time, for as long as the lines agree. It has only
the parts that the sample calls for, since a person will want to read it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headrace.rows.zones import ABBREVIATIONS
from headrace.suggest import Guess, guess_time
from headrace_harvester.parse.formats.patterns.expressions import python_pattern
from headrace_harvester.parse.formats.patterns.grok.translation import translate
from headrace_harvester.suggest.formats.kind import (
    MOST,
    TRACES,
    Kind,
    first_lines,
    has_traces,
    share,
)
from headrace_harvester.suggest.formats.pairs import VALUE, leading_pairs

_MESSAGE = "(?<message>.*)"
ANY_OTHER = f"^{_MESSAGE}"
_USUAL_LEVELS = (  # those of grok's LOGLEVEL
    "trace|debug|info|information|notice|warn|warning|error|crit|critical|alert|fatal|emerg"
    "|emergency"
)
_OTHER_LEVELS = (
    "finest|finer|fine|config|severe",  # Java's own
    "vrb|dbg|inf|wrn|err|ftl",
    "verbose|note|system|success|panic",
)
LEVEL = f"(?i:{'|'.join([_USUAL_LEVELS, *_OTHER_LEVELS])})"
_LEVEL_GROUP = f"(?<level>{LEVEL})"
_ANY_LEVEL = re.compile(rf"\[?{LEVEL}\b")

_CLOCK = r"\d\d?:\d\d"
_WEEKDAY = r"(?:[A-Z][a-z]{2},? )?"
_DAYS_AND_TIMES = (
    rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}",
    rf"\d{{4}}[-/.]\d\d[-/.]\d\d +{_CLOCK}",
    rf"\d\d?[-/.]\d\d?[-/.]\d{{2,4}},? +{_CLOCK}",
    rf"{_WEEKDAY}\d\d?[-/ ][A-Za-z]{{3}}[-/ ]\d{{4}}[ :]{_CLOCK}",
    rf"{_WEEKDAY}[A-Z][a-z]{{2}} +\d\d?,? (?:\d{{4}},? )?{_CLOCK}",
    rf"\d{{6,8}}[ -]+{_CLOCK}",
)
# These are too common to be sought inside a line.
_OTHER_TIMES = (
    r"1\d{9}(?:\d{3})?\b",
    rf"\d\d[-/.]\d\d {_CLOCK}",
    r"\d{6} \d{6}",
    r"\d\d:\d\d:\d\d",
)
# What may follow the minute: how it shows in the sample, and what the pattern gets for it.
_ENDINGS = (
    (r":\d\d\b|:\d\dZ", r":\d\d"),
    (r"[.,]\d", r"(?:[.,]\d+)?"),
    (r":\d{3}\b", r":\d{3}"),
    (r" [AP]M\b", r" [AP]M"),
    (r"Z\b|[+-]\d\d:?\d\d\b", r"(?:Z|[+-]\d\d:?\d\d)?"),
    # These must be in nearly all lines, since a message may start with a number too.
    (r" [+-]\d\d:?\d\d\b", r" [+-]\d\d:?\d\d"),
    (r"[+-][01]\d[\s\]]", r"[+-]\d\d"),
    (r" (?:GMT|UTC)[+-]\d\d:?\d\d\b", r" [A-Z]{3}[+-]\d\d:?\d\d"),
    (rf" (?:UTC|GMT|{'|'.join(ABBREVIATIONS)})\b(?![+-]\d)", r" [A-Z]{3,4}"),
    (r" (?:19|20)\d\d\b", r" \d{4}"),
)
_LEVEL_FIRST = r"\[?(?<level>[A-Za-z]+) *\]?[ :|,-]+\[?"
_ANYTHING_FIRST = r"(?<prefix>[^\n]{1,200}?)(?:[ \[|]|::)+"
_GAPS = (r" +-+ +", r" *\| *", r" *: *", r", +", r"\s*")


class _Field(NamedTuple):
    sign: str  # what shows it in the sample
    pattern: str  # which leaves room for values that the sample lacks
    least: float = MOST


_LOGGER = r"(?<logger>[^\s:|]+)"
_FIELDS = (
    _Field(rf"{LEVEL}(?![^\s:|])", rf"{_LEVEL_GROUP}\b"),
    _Field(rf"\[ *{LEVEL} *\]", r"\[ *(?<level>\w+) *\]"),
    _Field(rf"\w+\.{LEVEL}:", r"(?<logger>\w+)\.(?<level>\w+)"),
    _Field(r"\[\d+\]", r"\[(?<pid>\d{1,18})\]"),
    _Field(r"\[[^\]]*\]", r"\[ *(?<thread>[^\]\n]*?) *\]"),
    _Field(r"\[[^\]]*\]", r"\[ *(?<context>[^\]\n]*?) *\]"),
    _Field(rf"\d+ +(?:---|\[|{LEVEL})", r"(?<pid>\d{1,18})\b"),
    _Field(r"[\w.$/-]+:[\w<>:]+ - ", r"(?<logger>\S+)"),
    _Field(rf"[\w.$/-]+ +(?:[-|:] |\[?{LEVEL}\b)", _LOGGER),
    # Where loggers have dotted names, some have a plain one too.
    _Field(r"(?:[a-z_][\w$-]*(?:\.[\w$-]+)+|root|__main__):? ", _LOGGER, 0.6),
)


def with_level(lines: Sequence[str]) -> Kind | None:
    kind = with_time(lines)
    return kind if kind and kind.title == "application" else None


def with_time(lines: Sequence[str]) -> Kind | None:
    firsts = first_lines(lines)
    for before, time in _starts(firsts):
        start = python_pattern(before + time)
        found = list(filter(None, map(start.match, firsts)))
        if before == _LEVEL_FIRST:
            found = [each for each in found if re.fullmatch(LEVEL, each["level"])]
        # Messages of many lines leave few with a time, but then the file starts with one.
        is_sure = len(found) > 1 or re.search(rf"\b{LEVEL}\b", firsts[0][:80])
        least = 0.02 if start.match(firsts[0]) and is_sure else 0.5
        if len(found) >= len(firsts) * (MOST if before == _ANYTHING_FIRST else least):
            return _kind(before, time, [each.string for each in found], has_traces(lines))
    return None


def without_time(lines: Sequence[str]) -> Kind | None:
    start = rf"\[?{LEVEL} *\]?[ :]"
    if share(re.compile(start).match, first_lines(lines)) < MOST:
        return None
    guesses = [
        Guess("format", "grok", "The lines start with a level, and have no time."),
        *[TRACES] * has_traces(lines),
        _in_grok(rf"^\[?{_LEVEL_GROUP} *\]?[ :]+{_MESSAGE}", lines),
    ]
    return Kind("messages", guesses)


def _starts(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """What may stand before the time, and the time up to its minute."""
    for before in ("", r"\[", _LEVEL_FIRST, _ANYTHING_FIRST):
        for time in _DAYS_AND_TIMES + _OTHER_TIMES * (before != _ANYTHING_FIRST):
            if any(map(python_pattern(before + time).match, lines[:50])):
                yield before, time


def _kind(before: str, minute: str, lines: Sequence[str], with_traces: bool) -> Kind:
    """Each of the lines has the time."""
    time = minute + _ending(_after(before + minute, lines))
    found = map(python_pattern(f"{before}(?<it>{time})").match, lines)
    written = [each["it"] for each in found if each]
    # A time that no format reads, such as one without a day, is kept as text.
    is_typed = guess_time("timestamp", written[:20]) is not None
    group = f"(?<{'timestamp' if is_typed else 'time'}>{time})"
    start = f"^{before}{group}" + r"\]?" * bool(before)
    start += _gap(_after(start, lines))
    rests = _after(start, lines)
    fields = _optional(list(_fields(rests, {*python_pattern(start).groupindex})))
    if "level" not in start + fields and share(_ANY_LEVEL.match, rests) >= 0.3:
        fields = rf"(?:\[?{_LEVEL_GROUP} *\]?(?![^\s:|])[\s:|]*)?{fields}"
    own = python_pattern(start + fields).groupindex
    pairs = dict(leading_pairs(_after(start + fields, lines), own))
    pattern = start + fields + "".join(pairs.values()) + _MESSAGE
    names = [*own, *pairs, "message"]
    # The name also takes a fraction or a zone that only later lines have.
    if is_typed and all(map(translate("%{TIMESTAMP_ISO8601}", {}).pattern.fullmatch, written)):
        pattern = pattern.replace(group, "%{TIMESTAMP_ISO8601:timestamp}")
    doubt = "" if is_typed else "no format reads the times, as when they lack the day"
    guesses = [Guess("format", "grok", f"The lines have these fields: {', '.join(names)}.", doubt)]
    if before != _ANYTHING_FIRST:
        evidence = "A line that starts otherwise, as in a stack trace, joins the record before it."
        guesses.append(Guess("record_start", before.replace("?<level>", "?:") + minute, evidence))
    elif with_traces:
        guesses.append(TRACES)
    guesses += [*[VALUE] * bool(pairs), _in_grok(pattern, lines)]
    title = "application" if "level" in own else "events"
    columns = {"pid": "int"} if "pid" in own else {}
    is_open = {"timestamp", *pairs}.__contains__
    return Kind(title, guesses, columns, is_open)


def _in_grok(pattern: str, lines: Sequence[str]) -> Guess:
    """With grok's names where they mean the same, since they are easier to read."""
    found = (re.search(rf"\b{LEVEL}\b", line[:120]) for line in lines)
    seen = {each[0].lower() for each in found if each}
    more = "|".join(each for each in _OTHER_LEVELS if seen.intersection(each.split("|")))
    level = f"(?<level>%{{LOGLEVEL}}|(?i:{more}))" if more else "%{LOGLEVEL:level}"
    patterns = (each.replace(_LEVEL_GROUP, level) for each in (pattern, ANY_OTHER))
    named = [each.replace(_MESSAGE, "%{GREEDYDATA:message}") for each in patterns]
    return Guess("pattern", named, "The last pattern keeps any other record whole.")


def _after(pattern: str, texts: Sequence[str]) -> list[str]:
    """What is left of those that start with it."""
    found = map(python_pattern(pattern).match, texts)
    return [each.string[each.end() :] for each in found if each]


def _ending(rests: Sequence[str]) -> str:
    ending = ""
    for sign, pattern in _ENDINGS:
        seen = share(re.compile(sign).match, rests)
        if seen >= MOST or (seen and pattern.endswith("?")):
            ending, rests = ending + pattern, _after(pattern, rests)
    return ending


def _gap(rests: Sequence[str]) -> str:
    return next((gap for gap in _GAPS if share(re.compile(gap).match, rests) >= MOST), _GAPS[-1])


def _fields(rests: Sequence[str], taken: set[str]) -> Iterator[str]:
    """The patterns of the fields with which nearly all of these texts start."""
    for sign, pattern, least in _FIELDS:
        names = python_pattern(pattern).groupindex
        if taken.isdisjoint(names) and share(re.compile(sign).match, rests) >= least:
            gap = _gap(left := _after(pattern, rests))
            yield pattern + gap
            yield from _fields(_after(gap, left), taken.union(names))
            return


def _optional(fields: Sequence[str]) -> str:
    """A line that lacks the later fields still gives its level, and has the rest as its message."""
    end = next((at for at, each in enumerate(fields, 1) if "<level>" in each), len(fields))
    return f"(?:{''.join(fields[:end])}{_optional(fields[end:])})?" if fields else ""

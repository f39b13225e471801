"""Syslog. The format itself takes nearly any line that starts with a time, so this is stricter."""

import re
from collections.abc import Sequence

from headrace.rows.layouts import MONTHS
from headrace.suggest import Guess
from headrace_harvester.suggest.formats.general import LEVEL
from headrace_harvester.suggest.formats.kind import MOST, Kind, first_lines, share

_CLOCK = r"\d\d:\d\d:\d\d"
_HOST_AND_APP = rf"(?!{LEVEL}:? )[\w.:-]+ (?!{LEVEL}:)[^\s:\[]+(?:\[\w*\])?:(?: |$)"
_TIME = rf"(?:[A-Z][a-z]{{2}} +\d\d? (?:\d{{4}} )?{_CLOCK}\S*|\d{{4}}-\d\d-\d\dT\S+)"
_LINE = re.compile(
    rf"(?:\d+ )?<\d{{1,3}}>|{_TIME} (?:{_HOST_AND_APP}|\S+ (?:last message repeated|-- MARK))"
    r"|.{0,80}\d:\d\d.{0,40}: %[A-Z0-9_]+-\d-\w+:"  # Cisco's
)
_ENGLISH = re.compile(r"Jan |Feb |Mar |Apr |May |Jun |Jul |Aug |Sep |Oct |Nov |Dec |[^A-Za-z]")
_START = r"<\d+>|\d{4}-\d\d-\d\dT|[A-Z][a-z]{2} [ \d]\d "
# How English, French, German, Spanish, Italian, Portuguese and Dutch start each month's name.
_STARTS = """j[aä]n|ene|gen f[eé][bv] m[aä]r|mr[tz] a[bpv]r ma[giy]|mei jui?n|giu jui?l|lug
aug|ao[uû]|ago se[pt] o[cktu]t nov d[eéi][cz]"""
_MONTHS = dict(zip(MONTHS, _STARTS.split(), strict=True))
_LOCAL_LINE = re.compile(rf"(?i:{'|'.join(_MONTHS.values())})\S* +\d\d? {_CLOCK} {_HOST_AND_APP}")


def log(lines: Sequence[str]) -> Kind | None:
    firsts = first_lines(lines)
    if share(_LOCAL_LINE.match, firsts) >= MOST and not all(map(_ENGLISH.match, firsts)):
        return _in_another_language()
    if share(_LINE.match, firsts) < 0.6:  # some senders leave out their name
        return None
    guesses = [Guess("format", "syslog", "The lines have syslog's time, host and program.")]
    if len(firsts) < len(lines):
        guesses.append(Guess("record_start", _START, "Some messages have several lines."))
    return Kind("syslog", guesses)


def _in_another_language() -> Kind:
    """A time's format knows only English months, so each month gets a group and a template."""
    days = "|".join(
        rf"(?i:{start})\S* +(?<{month}>\d+ {_CLOCK})" for month, start in _MONTHS.items()
    )
    pattern = (
        rf"^(?:{days}) (?<host>\S+) (?:(?<app>[^\s:\[]+)(?:\[(?<pid>\w*)\])?: )?(?<message>.*)"
    )
    templates = [f"{month.title()} {{{month}}}" for month in _MONTHS]
    time = {"type": "timestamp", "from": templates, "format": "%b %d %H:%M:%S"}
    evidence = "It is syslog, but its months are not in English."
    guesses = [Guess("format", "regex", evidence), Guess("pattern", pattern)]
    return Kind("syslog", guesses, {"timestamp": time})

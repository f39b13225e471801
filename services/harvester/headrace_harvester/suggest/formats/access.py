"""Access logs: the combined format, and a server's own, which has other fields or more."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from headrace.csv.names import distinct
from headrace.rows import Clock
from headrace.rows.mapping import NO_OPTIONS
from headrace.suggest import Guess
from headrace_harvester.parse.formats import Context
from headrace_harvester.parse.formats.combined import Combined
from headrace_harvester.suggest.formats.kind import ENOUGH, MOST, Kind, share

_REQUEST = re.compile(r'"[A-Z]+ \S+ HTTP/[\d.]+"')
_QUOTED = r'"(?:[^"\\]|\\.)*"'
# A list such as `0.600, 0.004` is one value.
_TOKEN = re.compile(rf'(\w+=|)({_QUOTED}|\[[^\]]*\](?!\S)|[^\s"]+(?:(?<=,) [^\s"]+| : [^\s"]+)*)')
_TIME = re.compile(r"\[\d\d/\w{3}/\d{4}:[\d:]{8} [+-]\d{4}\]")
_ADDRESS = re.compile(r"(?:[\d.]{7,15}|[\da-f]*:[\da-f:.]*:[\da-f.]*)(?:, .*)?")
_SECONDS = re.compile(r"\d+\.\d{3}(?:(?:,| :) .*)?")
_OWN = "%{{{}}}e"  # a field of any name
_COMBINED = Combined((), NO_OPTIONS)


def log(lines: Sequence[str]) -> Kind | None:
    if share(_REQUEST.search, lines) < 0.3:
        return None
    fields = _COMBINED.parse(lines, Context("", Clock()))
    records = fields.records.rest([])
    is_combined = len(records) >= len(lines) * ENOUGH
    has_more = any("trailing_fields" in each and "vhost" not in each for each in records)
    has_more = has_more or any(" " in each.get("trailing_fields", "") for each in records)
    least = len(records) / len(lines) if is_combined else MOST  # for more columns, no more rejects
    if (has_more or not is_combined) and (kind := _own_format(lines, least)):
        return kind
    if not is_combined:
        return None
    guess = Guess("format", "combined", "The lines are in the common or the combined log format.")
    columns = {"vhost": "text"} if any("vhost" in each for each in records) else {}
    return Kind("access", [guess], columns, time=bool(columns))


def _own_format(lines: Sequence[str], least: float) -> Kind | None:
    """Apache's notation serves for nginx's logs too, and gives them the columns of `combined`."""
    rows = [_TOKEN.findall(line) for line in lines]
    outlines = [tuple((key, v[0] if v[0] in '"[' else "") for key, v in row) for row in rows]
    [(outline, count)] = Counter(outlines).most_common(1)
    if count / len(lines) < least:
        return None
    regular = [row for row, each in zip(rows, outlines, strict=True) if each == outline]
    columns = [[value for _, value in column] for column in zip(*regular, strict=True)]
    directives = list(_directives([key for key, _ in outline], columns))
    if "%r" not in directives:
        return None
    own = iter(names := distinct(each for each in directives if not each.startswith("%")))
    parts = []
    for (key, mark), directive in zip(outline, directives, strict=True):
        text = directive if directive.startswith("%") else _OWN.format(next(own))
        parts.append(key + {'"': f'"{text}"', "[": f"[{text}]"}.get(mark, text))
    pattern = " ".join(parts).replace("[%t]", "%t")
    doubt = "the names are guesses: for the true ones, paste the server's own log format"
    guesses = [
        Guess("format", "apache", "It is an access log with fields of its own, in Apache's terms."),
        Guess("pattern", pattern, doubt=doubt if names else ""),
    ]
    return Kind("access", guesses, is_open=set(names).__contains__)


def _directives(keys: Sequence[str], columns: Sequence[Sequence[str]]) -> Iterator[str]:
    """For each field a directive, or a name of our own, by its values and the fields before it."""
    found: list[str] = []
    for at, (key, column) in enumerate(zip(keys, columns, strict=True)):
        ahead = next((n for n, each in enumerate(columns[at:]) if _TIME.fullmatch(each[0])), 0)
        directive = key.rstrip("=").lower() or _directive(column, found, ahead)
        is_taken = directive.startswith("%") and directive in found
        found.append(f"field_{at + 1}" if is_taken or not directive else directive)
        yield found[-1]


def _directive(column: Sequence[str], before: Sequence[str], to_the_time: int) -> str:
    last, is_quoted = "".join(before[-1:]), column[0].startswith('"')
    values = [each for value in column if (each := value.strip('"[]')) not in ("", "-")]

    def are(pattern: str | re.Pattern[str]) -> bool:
        return share(re.compile(pattern).fullmatch, values) >= MOST

    if _TIME.fullmatch(column[0]):
        return "%t"
    if are(r"\d{4}-\d\d-\d\dT\S+"):
        return "time"
    if is_quoted and share(_REQUEST.fullmatch, column) >= 0.3:
        return "%r"
    if "%r" not in before:
        if are(_ADDRESS) and "%h" not in before:
            return "%h"
        if to_the_time in (1, 2) and before:
            return "%u" if to_the_time == 1 else "%l"
        return "%h" if to_the_time == 3 and "%h" not in before else "" if before else "vhost"
    if last == "%r" and are(r"\d{3}"):
        return "%>s"
    if last == "%>s" and not is_quoted and (are(r"\d+") or not values):
        return "%b"
    if is_quoted and last in ("%>s", "%b") and (are(r"\w+://.*") or not values):
        return "%{Referer}i"
    if is_quoted and last == "%{Referer}i":
        return "%{User-Agent}i"
    if are(_SECONDS):
        return "upstream_response_time" if "request_time" in before else "request_time"
    is_next = is_quoted and last == "%{User-Agent}i"
    return "forwarded_for" if is_next and (are(_ADDRESS) or not values) else ""

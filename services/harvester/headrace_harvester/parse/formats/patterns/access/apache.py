"""Apache's `LogFormat` directive."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from headrace.csv.names import distinct, plain
from headrace.errors import quote
from headrace.rows import Column
from headrace.rows.columns import Kind
from headrace_harvester.parse.formats.patterns.access import shapes
from headrace_harvester.parse.formats.patterns.access.apache_times import time_of, whole_time
from headrace_harvester.parse.formats.patterns.access.escapes import APACHE
from headrace_harvester.parse.formats.patterns.access.layout import Layout
from headrace_harvester.parse.formats.patterns.access.shapes import Shape, Variable
from headrace_harvester.parse.formats.patterns.access.splitting import Part

_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_PASTED = re.compile(
    rf"""\s*+(?:(?:LogFormat|(?:Custom|Global)Log\s++(?:{_QUOTED}|\S++))\s++
                (?P<argument>{_QUOTED}|[^\s"']\S*+)(?:[ \t][^\n]*+)?
              |(?P<alone>{_QUOTED})(?:[ \t]++[\w.-]++)?)\s*+""",
    re.VERBOSE | re.IGNORECASE,
)
_ITEM = re.compile(r"%%|%((?:[!<>,0-9]|\{[^}]*\})*)(\^..|.?)|[^%]+", re.DOTALL)
_CONTROLS = {"t": "\t", "r": "\r", "n": "\n"}


class _Meaning(NamedTuple):
    names: str  # for its column: the first that no directive above it in `_KNOWN` has taken
    kind: Kind = "text"
    shape: Shape = shapes.TEXT


_KNOWN = {
    "%r": _Meaning("method,path,protocol", shape=shapes.REQUEST),
    "%h": _Meaning("remote_addr", shape=shapes.HOST),
    "%a": _Meaning("remote_addr client_addr", shape=shapes.HOST),
    "%{c}a": _Meaning("peer_addr", shape=shapes.HOST),
    "%{c}h": _Meaning("peer_host", shape=shapes.HOST),
    "%A": _Meaning("local_addr", shape=shapes.HOST),
    "%l": _Meaning("ident", shape=shapes.WORD),
    "%u": _Meaning("remote_user", shape=shapes.USER._replace(besides='""')),
    "%>s": _Meaning("status", "int", shapes.STATUS),
    "%s": _Meaning("status original_status", "int", shapes.STATUS),
    "%b": _Meaning("bytes", "int", shapes.WHOLE),
    "%B": _Meaning("bytes body_bytes", "int", shapes.WHOLE),
    "%O": _Meaning("bytes bytes_sent", "int", shapes.WHOLE),
    "%I": _Meaning("bytes_received", "int", shapes.WHOLE),
    "%S": _Meaning("bytes_transferred", "int", shapes.WHOLE),
    **dict.fromkeys(("%D", "%{us}T"), _Meaning("duration_us", "int", shapes.WHOLE)),
    "%{ms}T": _Meaning("duration_ms", "int", shapes.WHOLE),
    **dict.fromkeys(("%T", "%{s}T"), _Meaning("duration_s", "int", shapes.WHOLE)),
    "%^FB": _Meaning("first_byte_us", "int", shapes.WHOLE),
    "%m": _Meaning("method request_method", shape=shapes.WORD),
    # A path is logged decoded, so a ? in it cannot be told from the one before the query.
    "%U%q": _Meaning("path url", shape=Shape(first="/")),
    "%U": _Meaning("path url_path", shape=Shape(first="/")),
    "%q": _Meaning("query", shape=shapes.WORD),
    "%H": _Meaning("protocol request_protocol", shape=shapes.WORD),
    "%v": _Meaning("vhost", shape=shapes.HOST),
    "%V": _Meaning("vhost server_name", shape=shapes.HOST),
    **dict.fromkeys(("%p", "%{canonical}p"), _Meaning("port", "int", shapes.WHOLE)),
    "%{local}p": _Meaning("local_port", "int", shapes.WHOLE),
    "%{remote}p": _Meaning("remote_port", "int", shapes.WHOLE),
    **dict.fromkeys(("%P", "%{pid}P"), _Meaning("pid", "int", shapes.WHOLE)),
    "%{tid}P": _Meaning("tid", "int", shapes.WHOLE),
    "%{hextid}P": _Meaning("hextid", shape=shapes.WORD),
    "%k": _Meaning("keepalive_requests", "int", shapes.WHOLE),
    # Its hyphen says that the connection will be closed.
    "%X": _Meaning("connection_status", shape=Shape("[-+X]", is_fixed=True, may_lack=False)),
    "%L": _Meaning("log_id", shape=shapes.WORD),
    "%{c}L": _Meaning("connection_log_id", shape=shapes.WORD),
    "%f": _Meaning("filename"),
    "%R": _Meaning("handler"),
    "%{user-agent}i": _Meaning("user_agent", shape=shapes.PROSE),
    "%{cookie}i": _Meaning("cookie", shape=shapes.PROSE),
    "%{x-forwarded-for}i": _Meaning("x_forwarded_for", shape=shapes.FORWARDED),
    "%{ssl_protocol}x": _Meaning("ssl_protocol", shape=shapes.WORD),
    "%{ssl_cipher}x": _Meaning("ssl_cipher", shape=shapes.WORD),
}
_PREFIXES = {"o": "response_", "C": "cookie_", "^ti": "trailer_", "^to": "response_trailer_"}


class _Item(NamedTuple):
    spelling: str
    letter: str
    argument: str
    is_final: bool  # of the request after any internal redirects
    has_condition: bool

    @property
    def key(self) -> str:
        argument = f"{{{self.argument.lower()}}}" if self.argument else ""
        return f"%{'>' * (self.is_final and self.letter == 's')}{argument}{self.letter}"

    @property
    def meaning(self) -> _Meaning:
        name = plain(self.argument) or f"field_{plain(self.letter)}"
        return _KNOWN.get(self.key) or _Meaning(_PREFIXES.get(self.letter, "") + name)


def log_format(text: str) -> Layout:
    """From the directive, its quoted string, or what is inside that. Raises `ValueError`."""
    items = _items(_string(text))
    variables = _times(items)
    others = {at: i for at, i in enumerate(items) if isinstance(i, _Item) and at not in variables}
    if not (variables or others):
        raise ValueError("has no directive such as %h: paste the LogFormat line")
    taken = list(dict.fromkeys(each.columns[0].name for each in variables.values()))
    rank = {key: at for at, key in enumerate(_KNOWN)}
    for at, item in sorted(others.items(), key=lambda each: rank.get(each[1].key, len(rank))):
        names, kind, shape = item.meaning
        free = next((each for each in names.split() if each not in taken), names.split()[0])
        known, taken = len(taken), distinct([*taken, *free.split(",")])
        columns = tuple(Column(name, kind) for name in taken[known:])
        variables[at] = Variable(item.spelling, columns, shape)
    parts: list[Part] = []
    for at, each in enumerate(items):
        if isinstance(each, str):
            parts.append(each)
        elif _has_brackets(each) and not each.has_condition:
            parts += "[", variables[at], "]"
        else:
            parts.append(variables[at])
    return Layout(parts, APACHE)


def _string(text: str) -> str:
    joined = re.sub(r"\\\r?\n", "", re.sub(r"(?m)^[ \t]*#.*\n", "", text)).strip("\r\n")
    if pasted := _PASTED.fullmatch(joined):
        word = pasted["argument"] or pasted["alone"]
        mark = word[0] if word[0] in "\"'" else ""
        return re.sub(rf"\\([\\{mark}])", r"\1", word[1:-1] if mark else word)
    if re.match(r"(?i)\s*(?:LogFormat|CustomLog)\s", joined):
        raise ValueError("is not one LogFormat directive: check its quotes, or give a JSON list")
    return re.sub(r'\\([\\"])', r"\1", joined)


def _items(text: str) -> list[str | _Item]:
    items: list[str | _Item] = []
    for found in _ITEM.finditer(text):
        spelling, modifiers, letter = found[0], found[1], found[2]
        if letter is None:
            plain_text = spelling.replace("%%", "%")
            items.append(re.sub(r"\\([\\trn])", lambda m: _CONTROLS.get(m[1], m[1]), plain_text))
            continue
        if not re.fullmatch(r"\^..|[A-Za-z]", letter):
            raise ValueError(f"has a % that starts no directive, at {quote(text[found.start() :])}")
        argument = "".join(re.findall(r"\{([^}]*)\}", modifiers)[-1:])
        marks = re.sub(r"\{[^}]*\}", "", modifiers)
        item = _Item(spelling, letter, argument, ">" in marks, any(map(str.isdigit, marks)))
        if letter == "q" and items and isinstance(path := items[-1], _Item) and path.key == "%U":
            items[-1] = path._replace(spelling=path.spelling + spelling, letter="U%q")
        else:
            items.append(item)
    return items


def _has_brackets(item: _Item) -> bool:
    return item.letter == "t" and item.argument in ("", "begin", "end", "begin:", "end:")


def _times(items: Sequence[str | _Item]) -> dict[int, Variable]:
    """The first whole time is `timestamp`. Parts that make no time are text."""
    left = {at: i for at, i in enumerate(items) if isinstance(i, _Item) and i.letter == "t"}
    variables: dict[int, Variable] = {}
    names: list[str] = []
    while left:
        times = [time_of(item.argument) for item in left.values()]
        for at, item in enumerate(left.values()):
            if item.has_condition:
                times[at] = times[at].optional(has_brackets=_has_brackets(item))
        chosen, time_format = whole_time(times)
        names = distinct([*names, "timestamp" if chosen else "time"])
        column = Column(names[-1], "timestamp", format=time_format) if chosen else None
        places = list(left)
        for at in chosen or [0]:
            spelling, columns = (
                left.pop(places[at]).spelling,
                (column or Column(names[-1], "text"),),
            )
            variables[places[at]] = Variable(spelling, columns, times[at].shape)
    return variables

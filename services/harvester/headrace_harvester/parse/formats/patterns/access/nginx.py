"""nginx's `log_format` directive."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from headrace.csv.names import distinct
from headrace.errors import quote
from headrace.rows import Column
from headrace.rows.columns import Kind
from headrace_harvester.parse.formats.patterns.access import shapes
from headrace_harvester.parse.formats.patterns.access.escapes import NGINX
from headrace_harvester.parse.formats.patterns.access.layout import Layout
from headrace_harvester.parse.formats.patterns.access.shapes import Shape, Variable
from headrace_harvester.parse.formats.patterns.access.splitting import Part

_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_GAP = r"(?:\s++|(?<!\S)#[^\n]*+)"
_WORD = rf"""{_QUOTED}|(?!["'#])(?:\\.|[^\s;\\])++"""
_END = rf"{_GAP}*+(?P<end>;\s*+(?:#[^\n]*+\s*+)*+)?"
_DIRECTIVE = re.compile(
    rf"{_GAP}*+log_format{_GAP}++(?:{_WORD})(?P<words>(?:{_GAP}++(?:{_WORD}))++){_END}", re.DOTALL
)
_STRINGS = re.compile(
    rf"""\s*+(?:[\w.-]++\s++)?
    (?P<words>(?:escape=\w++\s++)?(?:{_QUOTED})(?:{_GAP.replace("#", "[#]")}++(?:{_QUOTED}))*+)
    {_END.replace("#", "[#]")}""",
    re.DOTALL | re.VERBOSE,
)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})", re.ASCII)
_CONTROLS = {"t": "\t", "r": "\r", "n": "\n"}

_TIMES = {
    "time_local": (shapes.LOCAL_TIME_FORMAT, shapes.LOCAL_TIME),
    "time_iso8601": ("iso", Shape("[0-9-]{10}T[0-9:]{8}[-+][0-9:]{5}", True, may_lack=False)),
    "msec": ("s", Shape(r"[0-9]++\.[0-9]{3}", may_lack=False)),
}
_KINDS: list[tuple[Kind, Shape, str]] = [
    ("int", shapes.STATUS, "status"),
    (
        "int",
        shapes.WHOLE,
        """body_bytes_sent bytes_sent bytes_received request_length connection connection_requests
        pid server_port tcpinfo_rtt tcpinfo_rttvar tcpinfo_snd_cwnd tcpinfo_rcv_space""",
    ),
    # These are empty on a UNIX socket.
    ("int", Shape("[0-9]*+"), "remote_port realip_remote_port proxy_protocol_port"),
    ("float", shapes.FRACTION, "request_time connection_time session_time gzip_ratio"),
    ("int[]", Shape("[0-9]{3}", is_list=True), "upstream_status"),
    (
        "int[]",
        shapes.WHOLE._replace(is_list=True),
        "upstream_response_length upstream_bytes_received upstream_bytes_sent",
    ),
    (
        "float[]",
        shapes.FRACTION._replace(is_list=True),
        """upstream_response_time upstream_connect_time upstream_header_time upstream_queue_time
        upstream_first_byte_time upstream_session_time""",
    ),
    ("text[]", Shape(never=" ,", is_list=True), "upstream_addr"),
    ("text", shapes.HOST, "host server_name hostname remote_addr server_addr realip_remote_addr"),
    ("text", Shape(never=" :"), "scheme"),
    ("text", Shape(never=" ", first="/"), "request_uri"),
    (
        "text",
        shapes.WORD,
        """request_method server_protocol args query_string is_args https http2 http3 pipe protocol
        request_id request_completion nginx_version proxy_protocol_addr proxy_host ssl_protocol
        ssl_cipher ssl_session_id ssl_session_reused upstream_cache_status limit_req_status
        limit_conn_status req_id""",
    ),
    ("text", shapes.REQUEST, "request"),
    ("text", shapes.USER, "remote_user"),
    ("text", shapes.FORWARDED, "http_x_forwarded_for proxy_add_x_forwarded_for"),
    ("text", shapes.PROSE, "http_user_agent http_cookie"),
]
_KNOWN = {name: (kind, shape) for kind, shape, names in _KINDS for name in names.split()}


def log_format(text: str) -> Layout:
    """From the directive, its quoted strings, or what is inside them. Raises `ValueError`."""
    strings, escape = _strings(text), "default"
    if named := re.match(r"escape=(\w*)\s*", strings[0]):
        strings[0], escape = strings[0][named.end() :], named[1]
    if escape not in NGINX:
        raise ValueError(f"has escape={escape}, and nginx knows {', '.join(NGINX)}")
    parts = _named([part for each in strings for part in _parts(each)])
    if all(isinstance(part, str) for part in parts):
        advice = "paste the log_format line, in single quotes so that a shell leaves each $ alone"
        raise ValueError(f"has no variable such as $status: {advice}")
    return Layout(parts, NGINX[escape])


def _strings(text: str) -> list[str]:
    pasted = _DIRECTIVE.fullmatch(text) or _STRINGS.fullmatch(text)
    if not pasted and re.match(rf"{_GAP}*+log_format\s", text):
        raise ValueError("is not one log_format directive: check its quotes, or give a JSON list")
    found = re.findall(rf"{_GAP}|({_WORD})", pasted["words"], re.DOTALL) if pasted else []
    words = list(filter(None, found))
    if not pasted or (pasted.re is _STRINGS and not pasted["end"] and _are_fields(words)):
        return [_unescaped(text.strip("\r\n"))]
    return [_unescaped(word[1:-1] if word[0] in "\"'" else word) for word in words]


def _are_fields(words: Sequence[str]) -> bool:
    """In `"$a" "$b"` the quotes are the log's, or nothing would stand between the values."""
    return any(re.search(r'[\w}]"$', a) and b.startswith('"$') for a, b in pairwise(words))


def _unescaped(text: str) -> str:
    return re.sub(r"""\\(["'\\trn])""", lambda found: _CONTROLS.get(found[1], found[1]), text)


def _parts(text: str) -> Iterator[Part]:
    at = 0
    for found in re.finditer(rf"{_VARIABLE.pattern}|\$", text, re.ASCII):
        if not (name := (found[1] or found[2] or "").lower()):
            raise ValueError(
                f"has a $ without a variable's name, at {quote(text[found.start() :])}"
            )
        yield text[at : found.start()]
        if name in _TIMES:
            time_format, shape = _TIMES[name]
            column = Column(name, "timestamp", format=time_format)
        else:
            kind, shape = _KNOWN.get(name, ("text", shapes.TEXT))
            column = Column(name.lstrip("_") or name, kind)
        yield Variable(f"${name}", (column,), shape)
        at = found.end()
    yield text[at:]


def _named(parts: Sequence[Part]) -> list[Part]:
    """The first time is `timestamp`, and a variable that comes again gets a number."""
    columns = [part.columns[0] for part in parts if isinstance(part, Variable)]
    time = next((each for each in columns if each.kind == "timestamp"), None)
    taken = ["timestamp"] * bool(time)
    names = iter(distinct([*taken, *(c.name for c in columns if c is not time)])[len(taken) :])

    def renamed(variable: Variable) -> Variable:
        [column] = variable.columns
        name = "timestamp" if column is time else next(names)
        return replace(variable, columns=(replace(column, name=name),))

    return [part if isinstance(part, str) else renamed(part) for part in parts]

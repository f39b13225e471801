"""The logs of well-known servers, each with the pattern that names its fields."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from headrace.suggest import Guess
from headrace_harvester.suggest.formats.general import ANY_OTHER
from headrace_harvester.suggest.formats.kind import Kind, first_lines, share


class _Layout(NamedTuple):
    title: str
    what: str
    sign: str  # which is found in `least` of the lines
    least: float
    patterns: Sequence[str]
    record_start: str = ""
    whole: str = ""  # the fields that are whole numbers
    floats: str = ""
    more: Sequence[Guess] = ()
    columns: Mapping[str, object] = {}


_HAPROXY = (
    r"(?<client>\S+):(?<client_port>\d+) \[(?<timestamp>\S+)\] (?<frontend>\S+) "
    r"(?<backend>[^\s/]+)/(?<server>\S+) "
)
_QUERY = (
    r"\n(?<context>.*?)# Query_time: (?<seconds>\S+) +Lock_time: (?<lock_seconds>\S+) +"
    r"Rows_sent: (?<rows_sent>\d+) +Rows_examined: (?<rows_examined>\d+)\s*"
)
_BANNER = r"\S+, Version: .* started with:"
_LAYOUTS = (
    _Layout(
        "mysql_slow",
        "the slow log of MariaDB or an older MySQL",
        r"^# Time: \d{6} |^# Thread_id: ",
        0.001,
        [
            rf"^# User@Host: (?<account>[^\n]*){_QUERY}(?<details>.*?)SET [^\n]*"
            r"timestamp=(?<timestamp>\d+);\s*(?<query>.*)",
            ANY_OTHER,
        ],
        f"# Time: |# User@Host: |{_BANNER}",
        "rows_sent rows_examined",
        "seconds lock_seconds",
        [
            Guess(
                "skip",
                {"message": {"$regex": f"^# Time: [^\\n]*$|^{_BANNER}"}},
                "Besides the queries, the server writes a time now and then, and its banner.",
            )
        ],
    ),
    _Layout(
        "mysql_slow",
        "MySQL's slow log",
        r"^# Query_time: ",
        0.001,
        [
            r"^(?:# Time: (?<timestamp>[^\n]+)\s+)?# User@Host: (?<account>[^\n]*?)"
            rf"(?: +Id: +(?<connection>\d+))?{_QUERY}(?<details>.*?SET [^\n]*timestamp=\d+;)\s*"
            r"(?<query>.*)",
            ANY_OTHER,
        ],
        rf"# Time: \d|{_BANNER}",
        "connection rows_sent rows_examined",
        "seconds lock_seconds",
        [
            Guess(
                "skip",
                {"message": {"$regex": f"^{_BANNER}"}},
                "The server writes a banner at each start.",
            )
        ],
    ),
    _Layout(
        "haproxy",
        "HAProxy's log",
        r":\d+ \[\d\d/\w{3}/\d{4}:[\d:]{8}\.\d{3}\] \S+ \S+/\S+ -?\d+/-?\d+/",
        0.4,
        [
            _HAPROXY + r"(?<request_ms>-?\d+)/(?<queue_ms>-?\d+)/(?<connect_ms>-?\d+)/"
            r"(?<response_ms>-?\d+)/(?<total_ms>[+-]?\d+) (?<status>-?\d+) (?<bytes>\+?\d+) "
            r"(?<cookies>\S+ \S+) (?<termination>\S{4}) (?<connections>\S+) (?<queues>\S+) "
            r'(?:(?<headers>\{.*\}) )?"(?<request>[^"]*)"?(?: (?<message>.*))?$',
            _HAPROXY + r"(?<queue_ms>-?\d+)/(?<connect_ms>-?\d+)/(?<total_ms>[+-]?\d+) "
            r"(?<bytes>\+?\d+) (?<termination>\S\S) (?<connections>\S+) (?<queues>\S+)$",
        ],
        whole="client_port request_ms queue_ms connect_ms response_ms total_ms status bytes",
        more=[Guess("nulls", ["-1"], "HAProxy writes -1 for a step that never finished.")],
    ),
    _Layout(
        "postgres",
        "PostgreSQL's log",
        r"^\d{4}-\S+ \S+ \S+ \[\d+\] (?:\S*@\S* )?[A-Z]+\d?:  ",
        0.3,
        [
            r"^(?<timestamp>\d{4}-\S+ \S+ \S+) \[(?<pid>\d+)\] "
            r"(?:(?<user_name>[^@:\n]*)@(?<database_name>[^:\n]*) )?(?:(?<level>[A-Z]+\d?):  )?"
            r"(?:duration: (?<duration_ms>[\d.]+) ms *)?(?<message>.*)",
            ANY_OTHER,
        ],
        r"\d{4}-\d\d-\d\d \d\d:",
        "pid",
        "duration_ms",
    ),
    _Layout(
        "nginx_error",
        "nginx's error log",
        r"^\d{4}/\d\d/\d\d \S+ \[\w+\] \d+#\d+: ",
        0.5,
        [
            r"^(?<timestamp>\d{4}/\S+ \S+) \[(?<level>\w+)\] (?<pid>\d+)#(?<thread>\d+): "
            r"(?:\*(?<connection>\d+) )?(?<message>.*?)"
            r"(?:, client: (?<client>[^,]*), (?<context>.*))?$",
            ANY_OTHER,
        ],
        r"\d{4}/\d\d/\d\d ",
        "pid thread connection",
    ),
    _Layout(
        "apache_error",
        "Apache's error log",
        r"^\[\w{3} \w{3} [ \d]\d [\d:.]+ \d{4}\] \[[\w:]+\] ",
        0.5,
        [
            r"^\[(?<timestamp>\w{3} \w{3} [^\]]+)\] \[(?:(?<module>\w*):)?(?<level>\w+)\] "
            r"(?:\[pid (?<pid>\d+)(?::tid (?<thread>\d+))?\] )?(?:\[client (?<client>\S+)\] )?"
            r"(?<message>.*)",
            ANY_OTHER,
        ],
        r"\[\w{3} \w{3} |AH\d+: ",
        "pid",
    ),
    _Layout(
        "uwsgi",
        "uWSGI's log",
        r"^\[pid: \d+\|app: ",
        0.3,
        [
            r"^\[pid: (?<pid>\d+)\|[^\]]*\] (?<remote_addr>\S*) \((?<remote_user>[^)]*)\) "
            r"\{[^}]*\} \[(?<timestamp>[^\]]+)\] (?<method>\S*) (?<path>.*?) => generated "
            r"(?<bytes>\d+) bytes in (?:(?<duration_ms>\d+) msecs|(?<duration_us>\d+) micros)"
            r"[^\n]*? \((?<protocol>HTTP\S*) (?<status>\d+)\) (?<message>.*)",
            ANY_OTHER,
        ],
        whole="pid bytes duration_ms duration_us status",
    ),
    _Layout(
        "klog",
        "the log format of Kubernetes and glog",
        r"^[IWEF]\d{4} [\d:]{8}\.\d{6} +\d+ ",
        0.5,
        [
            r"^(?<level>[IWEF])(?<timestamp>\d{4} \S+) +(?<thread>\d+) (?<logger>[^\]]+)\] "
            r"(?<message>.*)",
            ANY_OTHER,
        ],
        r"[IWEF]\d{4} \d\d:",
        columns={"timestamp": {"type": "timestamp", "format": "%m%d %H:%M:%S.%f"}},
    ),
)
# HAProxy's other messages have only the time that syslog puts before them.
_LOGGED = {
    r"^(?<logged>[A-Z][a-z]{2} +\d+ [\d:]{8}) ": {"format": "%b %d %H:%M:%S"},
    r"^(?<logged>\d{4}-\S+) ": {},
}


def layout(lines: Sequence[str]) -> Kind | None:
    firsts = first_lines(lines)
    for each in _LAYOUTS:
        if share(re.compile(each.sign).search, firsts) >= each.least:
            return _kind(_under_syslog(each, firsts[0]) if each.title == "haproxy" else each)
    return None


def _under_syslog(haproxy: _Layout, line: str) -> _Layout:
    for start, options in _LOGGED.items():
        if re.match(start.replace("?<", "?P<"), line):
            patterns = [f"{start}(?<sender>.*?) {each}" for each in haproxy.patterns]
            patterns += [rf"{start}(?<message>.*)", ANY_OTHER]
            columns = {"logged": {"type": "timestamp", **options}}
            return haproxy._replace(patterns=patterns, columns=columns)
    patterns = [f"^(?:(?<sender>.*?) )?{each}" for each in haproxy.patterns]
    return haproxy._replace(patterns=[*patterns, ANY_OTHER])


def _kind(known: _Layout) -> Kind:
    guesses = [Guess("format", "regex", f"It is {known.what}.")]
    if known.record_start:
        evidence = "A record may have several lines."
        guesses.append(Guess("record_start", known.record_start, evidence))
    guesses += [Guess("pattern", known.patterns, "The last pattern keeps any other line whole.")]
    columns = {**known.columns, **dict.fromkeys(known.whole.split(), "int")}
    columns |= dict.fromkeys(known.floats.split(), "float")
    is_open = {"timestamp"}.difference(columns).__contains__
    return Kind(known.title, [*guesses, *known.more], columns, is_open)

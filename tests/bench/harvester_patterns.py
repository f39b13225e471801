"""One access log, read by `combined`, the servers' own formats, grok, and Telegraf's grok."""

import re
from functools import partial

from tests.bench import harvester, log_kinds, wide
from tests.bench.log_kinds import Kind
from tests.bench.trial import Case, Contestant

NGINX_FORMAT = """log_format main '$remote_addr - $remote_user [$time_local] "$request" '
    '$status $body_bytes_sent "$http_referer" "$http_user_agent"';"""
APACHE_FORMAT = r'LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" combined'


def _renamed(fields, count, first):
    for line, row in log_kinds.COMBINED.records(count, first):
        yield (
            line,
            {"timestamp": row["timestamp"]} | {n: f.format_map(row) for n, f in fields.items()},
        )


NGINX = Kind(
    {"format": "nginx", "pattern": NGINX_FORMAT},
    partial(
        _renamed,
        {"remote_addr": "{remote_addr}", "request": "{method} {path} {protocol}"}
        | {"status": "{status}", "body_bytes_sent": "{bytes}"}
        | {"http_referer": "{referer}", "http_user_agent": "{user_agent}"},
    ),
)
APACHE = Kind({"format": "apache", "pattern": APACHE_FORMAT}, log_kinds.COMBINED.records)
GROK = Kind(
    {
        "format": "grok",
        "pattern": "%{COMBINEDAPACHELOG}",
        "columns": {"timestamp": "timestamp", "response": "int", "bytes": "int"},
    },
    partial(
        _renamed,
        {"clientip": "{remote_addr}", "verb": "{method}", "request": "{path}"}
        | {"response": "{status}", "bytes": "{bytes}"}
        | {"referrer": '"{referer}"', "agent": '"{user_agent}"'},
    ),
)


def _spoilt(kind):
    """Lines fail at the status, after most of the work. The last loads, and stops the clock."""

    def records(count, first):
        for at, (line, row) in enumerate(kind.records(count, first), 1):
            yield (re.sub(rb'" [0-9]{3} ', b'" OK ', line), None) if at < count else (line, row)

    return Kind(kind.settings, records)


def _ours(kind):
    return Contestant(partial(wide.harvest_log, kind))


KINDS = {"": log_kinds.COMBINED, "-nginx": NGINX, "-apache": APACHE, "-grok": GROK}
CASES = {
    "harvester-access-formats": Case(
        1_500_000, {f"headrace{name}": _ours(kind) for name, kind in KINDS.items()}
    ),
    "harvester-grok": Case(1_000_000, {"headrace": _ours(GROK), "telegraf": harvester.TELEGRAF}),
    "harvester-no-match": Case(
        500_000,
        {
            f"headrace{name}{suffix}": _ours(each)
            for name, kind in KINDS.items()
            for suffix, each in (("", kind), ("-no-match", _spoilt(kind)))
        },
    ),
}

"""How fast the tables that Headrace creates answer the usual questions, on a month of rows."""

import time
from contextlib import closing
from datetime import timedelta

from headrace_sandbox.traffic import logs
from tests.bench import harvester, report, writer
from tests.bench.lab import new_name
from tests.bench.tables import Table
from tests.bench.trial import require, run

ROWS = 2_000_000
SOURCES = 20  # hosts, or devices
SPAN = timedelta(days=30)
RUNS = 5


def measure_queries(lab, database, size):
    lines = []
    for daemon, fill, source in (("harvester", _logs, "host"), ("writer", _readings, "tool")):
        with closing(Table(lab, database)) as table:
            fill(lab, table, database, size)
            require("rows", table.count(), size)
            if not table.is_crate:
                table.fetch(f"VACUUM ANALYZE {table.name}")  # as autovacuum soon would
            day = f"{_since(timedelta(days=10))} AND NOT {_since(timedelta(days=11))}"
            for question, condition, expected in (
                ("the last hour", _since(SPAN - timedelta(hours=1)), size / 720),
                (f"one {source}'s day", f"{source} = 'n7' AND {day}", size / 30 / SOURCES),
            ):
                times = [_milliseconds(table, source, condition, expected) for _ in range(RUNS)]
                lines.append([f"{daemon}, {question}", f"{expected:,.0f}", report.spread(times)])
    return report.table(f"Queries on {size:,} rows in {database}", ["Query", "Rows", "ms"], lines)


def _since(offset):
    return f"\"timestamp\" >= '{(logs.START + offset).isoformat()}'"


def _milliseconds(table, source, condition, expected):
    started = time.perf_counter()
    rows = table.fetch(f'SELECT "timestamp", {source} FROM {table.name} WHERE {condition}')
    seconds = time.perf_counter() - started
    require("the right number of rows", abs(len(rows) - expected) <= 1, True)
    return seconds * 1000


def _logs(lab, table, database, size):
    path = lab.sshd.root / f"{new_name()}.log"
    with path.open("w") as file:
        for number in range(size):
            moment = (logs.START + SPAN * number / size).isoformat()
            file.write(f"{moment} n{number % SOURCES} order {number} is priced\n")
    settings = {
        "format": "regex",
        "pattern": r"(?P<timestamp>\S+) (?P<host>\S+) (?P<message>.*)",
        "columns": {"timestamp": "timestamp"},
    }
    run(
        harvester.command(lab, table, harvester.source(lab.sshd, path), "run", "--once", **settings)
    )
    path.unlink()


def _readings(lab, table, database, size):
    """The server makes up the rows, since only the table's definition is on trial."""
    table.create_like(writer.model_table(lab, database))
    step, start = SPAN.total_seconds() / size, logs.START.timestamp()
    seconds = f"({start} + n * {step})::double precision"
    moment = f"{seconds}::timestamptz" if table.is_crate else f"to_timestamp({seconds})"
    table.fetch(
        f'INSERT INTO {table.name} ("timestamp", tool, message_id)'
        f" SELECT {moment}, 'n' || (n % {SOURCES})::text, md5(n::text)"
        f" FROM generate_series(0, {size - 1}) AS numbers (n)"
    )

"""Whose fault a CrateDB error is.

Nearly all share one SQLSTATE, and their messages quote the row's own text. So the stack trace
that comes with each decides whether it is about a value, and only then is the message read.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import asyncpg

from headrace.sql.dialect import Fault
from headrace.sql.schema import Target

# esToCrateException stands for every IllegalArgumentException, whose own trace is not sent.
_VALUE_CODE = re.compile(
    r"""^io\.crate\.(?: exceptions\.SQLExceptions\.esToCrateException | types\. | expression\.
        | operation\.language\. | metadata\.ColumnIdent\. | execution\.dml\.\w*Indexer\b )""",
    re.VERBOSE | re.MULTILINE,
)
_SERVER_CODE = re.compile(r"^(?:io\.crate|io\.netty|org\.elasticsearch|org\.apache\.lucene)", re.M)
_BAD_VALUE = re.compile(
    r"""(?: Failed\ CONSTRAINT | Cannot\ cast\ (?:value|object\ element) | Cannot\ detect\ the\ type
          | Cannot\ add\ column\ .*\ to\ strict\ object | Cannot\ parse | Failed\ to\ validate
          | Document\ contains\ at\ least\ one\ immense\ term | DocValuesField | Value\ \S+\ exceeds
          | A\ primary\ key\ value | \w+\ value\ out\ of | '\w+'\ is\ not\ convertible
          | java\.io\.IOException:\ can\ not\ write\ type
          | '.*'\ is\ too\ long\ for\ the | ".*"\ (?:contains|conflicts\ with\ subscript)\  )""",
    re.VERBOSE | re.DOTALL,
)
_NO_ROOM_FOR_SHARDS = "Validation Failed"
_FORGED_FIELD = re.compile(r"(?:\x00|\\u0000)[CM]")


def classify(error: asyncpg.PostgresError, target: Target) -> Fault:
    if isinstance(error, asyncpg.UniqueViolationError):
        return Fault.DUPLICATE
    if error.sqlstate is None:
        return Fault.UNCLEAR
    fields = error.as_dict()
    message, trace = fields.get("message", ""), fields.get("context", "")
    if message.startswith(_NO_ROOM_FOR_SHARDS):  # only rows that need a new partition fail
        return Fault.UNCLEAR
    if error.sqlstate not in ("XX000", "0A000") or "breaker" in trace.lower():
        return Fault.TABLE
    if not _VALUE_CODE.search(trace):
        return Fault.TABLE if not trace or _SERVER_CODE.search(trace) else Fault.UNCLEAR
    if needed := re.fullmatch(r'"(.*)" must not be null', message):
        return Fault.ROW if "[" in needed[1] or target.depends_on_row(needed[1]) else Fault.TABLE
    return Fault.ROW if _BAD_VALUE.match(message) else Fault.UNCLEAR


@contextmanager
def distrusting_nul(texts: Iterable[str | None]) -> Iterator[None]:
    """The server quotes a NUL as it is, so what follows it is read as the error's next fields."""
    try:
        yield
    except UnicodeDecodeError:
        raise _garbled() from None
    except asyncpg.PostgresError as error:
        if error.sqlstate is None or any(_FORGED_FIELD.search(text or "") for text in texts):
            raise _garbled() from None
        raise


def _garbled() -> asyncpg.PostgresError:
    return asyncpg.PostgresError("the database refused a row, and a NUL in it garbled the reason")

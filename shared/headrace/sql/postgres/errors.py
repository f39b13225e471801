"""Whose fault a PostgreSQL error is. One that no list here names is left to a trial."""

import re

import asyncpg

from headrace.sql.dialect import Fault
from headrace.sql.schema import Target

# Messages are translated, and quote the row. The SQLSTATE and the place in the source are not.
_BAD_VALUE = ("22", "23", "44")
_SEQUENCE_USED_UP = "2200H"
_PROGRAM_LIMIT = "54"
_LIMITS_OF_THE_SERVER = ("varsup.c", "multixact.c", "md.c", "bufmgr.c")  # wraparound, table size
_LIMITS_OF_A_ROW = ("indextuple.c", "nbtutils.c", "hashinsert.c", "ginentrypage.c", "hio.c")
# The connection, a read-only or rolled-back transaction, resources, a lock, the operator, the disk.
_OF_THE_SERVER = ("08", "25", "40", "53", "55P03", "57", "58")
_RAISED_BY_A_TRIGGER = "exec_stmt_raise"  # with any SQLSTATE that its author likes


def classify(error: asyncpg.PostgresError, target: Target) -> Fault:
    state, fields = error.sqlstate or "", error.as_dict()
    if isinstance(error, asyncpg.UniqueViolationError):
        return Fault.UNCLEAR if _is_the_tables_own_key(error, target) else Fault.DUPLICATE
    if isinstance(error, asyncpg.NotNullViolationError) and error.column_name:
        # Any other column is new, or a trigger's: that may fail for one row, or for all.
        return Fault.ROW if target.depends_on_row(error.column_name) else Fault.UNCLEAR
    if isinstance(error, asyncpg.CheckViolationError) and not error.constraint_name:
        return Fault.UNCLEAR  # no partition for this row: a stray date, or next month's is missing
    if state.startswith(_BAD_VALUE):
        return Fault.TABLE if state == _SEQUENCE_USED_UP else Fault.ROW
    if state.startswith(_PROGRAM_LIMIT):
        source = fields.get("server_source_filename")
        if source in _LIMITS_OF_A_ROW:
            return Fault.ROW
        return Fault.TABLE if source in _LIMITS_OF_THE_SERVER else Fault.UNCLEAR
    is_raised = fields.get("server_source_function") == _RAISED_BY_A_TRIGGER
    return Fault.TABLE if state.startswith(_OF_THE_SERVER) and not is_raised else Fault.UNCLEAR


def _is_the_tables_own_key(error: asyncpg.UniqueViolationError, target: Target) -> bool:
    """Such as a serial whose sequence fell behind in a restore: no row is to blame for that."""
    key = re.match(r"[^(]*\(([^()]*)\)=\(", error.detail or "")
    names = [name.strip('"') for name in key[1].split(", ")] if key else []
    return any(name in target.shape.columns and not target.depends_on_row(name) for name in names)

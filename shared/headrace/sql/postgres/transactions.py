"""PostgreSQL's transactions, and what became of a commit after its connection is gone."""

import asyncio
import time

import asyncpg

from headrace.errors import TryAgain
from headrace.runtime.logs import log
from headrace.sql.commits import Commit, CommitInDoubt, Fate, History
from headrace.sql.postgres.catalog import cluster_id
from headrace.sql.session import Session

# Where the server's last recovery ended changes with each crash and each promotion.
_MARKS = """
    SELECT coalesce(pg_last_wal_replay_lsn() - '0/0', 0)::bigint,
           extract(epoch FROM pg_postmaster_start_time())::float8,
           txid_current_if_assigned(), (pg_current_wal_insert_lsn() - '0/0')::bigint
"""
_STATUS = """
    SELECT CASE WHEN $1 < txid_snapshot_xmax(txid_current_snapshot()) OR $1 < txid_current()
        THEN txid_status($1) ELSE 'aborted' END
"""


async def greet(session: Session) -> None:
    query = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'"
    [(is_standby, is_read_only)] = await session.fetch(query)
    if is_read_only:
        session.read_only = "is a standby" if is_standby else "has default_transaction_read_only on"
        return
    try:
        [(recovered_to, started, *_)] = await session.fetch(_MARKS)
    except asyncpg.PostgresError as error:
        if session.connection.is_closed():
            raise
        # Servers with a storage engine of their own, such as Aurora, may show no log position.
        log.warning("this server cannot say what became of a commit", why=error)
    else:
        session.history = History(await cluster_id(session), started, recovered_to)


async def begin(session: Session) -> None:
    # The time limits free our locks when the link stalls. Deferred constraints are checked at
    # once, so that the row at fault is known. A commit that is not on disk is no commit.
    await session.execute(f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL statement_timeout = {session.timeout * 1000:.0f};
        SET LOCAL idle_in_transaction_session_timeout = {session.timeout * 1000:.0f};
        SET CONSTRAINTS ALL IMMEDIATE;
        SELECT set_config('synchronous_commit', 'local', true)
        WHERE current_setting('synchronous_commit') = 'off'
    """)


async def commit(session: Session) -> Commit | None:
    ours = None
    if session.history:
        [(recovered_to, started, transaction, position)] = await session.fetch(_MARKS)
        # A pooler keeps our connection open through a failover. A new one finds out what changed.
        if session.history != History(session.history.cluster, started, recovered_to):
            raise ConnectionResetError("the server behind this connection has changed")
        ours = transaction and Commit(session.history, transaction, position, time.time())
    try:
        async with asyncio.timeout(session.timeout):
            status = await session.connection.execute("COMMIT")
    except Exception as error:
        if ours is None:
            raise
        raise CommitInDoubt(ours, error) from error
    if status != "COMMIT":  # after an error that was caught, the server answers ROLLBACK
        raise TryAgain("the transaction was rolled back")
    return ours


async def fate_of(session: Session, commit: Commit) -> Fate:
    """A server that lacks a transaction gives its number to another, so the log decides first."""
    then, now = commit.history, session.history
    if now is None or now.cluster != then.cluster:
        return Fate.UNKNOWN
    has_recovered = now.recovered_to not in (0, then.recovered_to)
    if has_recovered and now.recovered_to < commit.position:
        return Fate.ABSENT
    [(status,)] = await session.fetch(_STATUS, commit.transaction)
    if status == "aborted":
        return Fate.ABSENT
    if now != then and not has_recovered:  # a clean start wipes the end of any earlier recovery
        return Fate.UNKNOWN if status != "in progress" else Fate.ABSENT
    return {"committed": Fate.COMMITTED, "in progress": Fate.PENDING}.get(status, Fate.UNKNOWN)

"""`KEEP`: rows and rejects are removed once they are too old. The ledger is never touched."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from headrace.cli.checks import Report
from headrace.errors import Stop, describe
from headrace.rows import Column
from headrace.runtime import metrics
from headrace.runtime.lifecycle import MEND_INTERVAL, Run
from headrace.runtime.logs import log
from headrace.sql.checks import CONNECTION_REMEDY
from headrace.sql.database import Database
from headrace.sql.dialect import Removed
from headrace.sql.schema import TIMES, Shape, TableName, quote_name, time_column
from headrace.sql.session import Session
from headrace.sql.table import inspect

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 600.0  # between two rounds; else a tenth of KEEP
WESTMOST = timedelta(hours=12)  # by which a day ends later than in UTC


@dataclass(frozen=True)
class Aged:
    """A table whose rows grow old."""

    name: TableName
    time: Column
    holds: str  # "rows" or "rejects"
    columns: Sequence[Column] = ()  # a table that lacks one is not the one that we fill


class Upkeep:
    def __init__(
        self, database: Database, table: TableName, columns: Sequence[Column], keep: float | None
    ) -> None:
        self._database, self._table, self._keep = database, table, keep or 0
        self._aged = (
            [
                Aged(table, time_column(columns), "rows", columns),
                Aged(table.suffixed("_rejects"), Column("rejected_at", "timestamp"), "rejects"),
            ]
            if keep
            else []
        )

    @asynccontextmanager
    async def around(self, run: Run) -> AsyncIterator[None]:
        """Work beside the block in a daemon, and after it under `--once`. It raises nothing."""
        metrics.start_at_zero(metrics.AGED_OUT, ("rows", "rejects"))
        rounds = asyncio.create_task(self._keep_removing(run))
        try:
            yield
        finally:
            rounds.cancel()
        if run.once and not run.stopping.is_set():
            run.set_concern("not_ageing", await self._round(run))

    async def check(self, report: Report) -> None:
        for aged in self._aged:
            async with report.step("KEEP", CONNECTION_REMEDY), self._database.session() as session:
                if shape := await _shape(session, aged):
                    await self._check(report, session, aged, shape)

    async def _check(self, report: Report, session: Session, aged: Aged, shape: Shape) -> None:
        table, time, limit = shape.name.sql, aged.time.name, self._limit(aged)
        if not await session.dialect.may(session, "DELETE", shape.name):
            grant = session.dialect.grant(["SELECT", "DELETE"])
            report.fail("KEEP", f"cannot remove {aged.holds}: GRANT {grant} ON TABLE {shape.name}")
            return
        await session.refresh(shape.name)
        # After two casts in a row, CrateDB would want the parameter to be a time already.
        old = f"{quote_name(time)} < concat($1::text, '')::{shape.columns[time].declared}"
        [(count,)] = await session.fetch(f"SELECT count(*) FROM {table} WHERE {old}", limit)
        report.ok("KEEP", f"would remove {count:,} {aged.holds} whose {time} is before {limit}")

    async def _keep_removing(self, run: Run) -> None:
        """An outage is reported by those who write, so it is no concern of this task."""
        pause = min(max(self._keep / 10, SHORTEST_PAUSE), LONGEST_PAUSE)
        while self._aged and not run.once:
            problem = await self._round(run)
            if problem and not await self._takes_writes():
                await asyncio.sleep(min(pause, MEND_INTERVAL))
                continue
            # The first try may have met a connection that had died while it was idle.
            run.set_concern("not_ageing", problem and await self._round(run))
            await asyncio.sleep(pause)

    async def _takes_writes(self) -> bool:
        try:
            async with self._database.side_session() as session:
                return not session.read_only
        except Exception:
            return False

    async def _round(self, run: Run) -> str | None:
        """Give the problem, if there is one."""
        problem = None
        for aged in self._aged:
            try:
                await self._remove(run, aged)
            except Exception as error:
                problem = (
                    f"KEEP cannot remove the old {aged.holds} of {aged.name}: {describe(error)}"
                )
        return problem

    async def _remove(self, run: Run, aged: Aged) -> None:
        limit, total, is_all = self._limit(aged), 0, False
        while not (is_all or run.stopping.is_set()):
            async with self._database.side_session() as session:
                rows, is_all = await _step(session, aged, limit)
            metrics.AGED_OUT.labels(aged.holds).inc(rows)
            total += rows
        if total:
            (log.info if run.once else log.debug)("aged out", table=aged.name, rows=total)

    def _limit(self, aged: Aged) -> str:
        limit = datetime.now(UTC) - timedelta(seconds=self._keep)
        if aged.time.kind == "date":  # stored as its midnight, it stands for the whole day
            limit = (limit - WESTMOST).replace(hour=0, minute=0, second=0)
        return limit.isoformat(timespec="seconds")


async def _shape(session: Session, aged: Aged) -> Shape | None:
    """None until the table, and its columns, are there."""
    shape = await inspect(session, aged.name)
    if not shape or any(each.name not in shape.columns for each in (aged.time, *aged.columns)):
        return None
    if (kind := shape.columns[aged.time.name].type) not in (*TIMES, "date"):
        raise Stop(f"its column {aged.time.name} is {kind}, not a timestamp")
    return shape


async def _step(session: Session, aged: Aged, limit: str) -> Removed:
    if (shape := await _shape(session, aged)) is None:
        return Removed(0, is_all=True)
    return await session.dialect.remove_older(session, shape, aged.time.name, limit)

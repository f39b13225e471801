"""Units of work on the database: each is committed once, or retried as a whole."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime
from typing import Self, TypeVar

from headrace.errors import TryAgain
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql.commits import Commit, CommitInDoubt, Fate
from headrace.sql.pool import Pool
from headrace.sql.session import Session
from headrace.sql.settings import DatabaseEndpoint

Result = TypeVar("Result")

REMEMBERED_COMMITS = 8  # those of several connections reach the log in any order
STUCK_AFTER = 10.0


class Database:
    def __init__(self, endpoint: DatabaseEndpoint, run: Run, connections: int = 1) -> None:
        self.backend = run.backend("database")
        # Each server that answers after these is asked whether it still has them.
        self.confirmed: deque[Commit] = deque(maxlen=REMEMBERED_COMMITS)
        self.on_lost_commits: Callable[[str], object] = log.warning
        self._probe_deadline = endpoint.connect_timeout
        self._pool = run.process.shared((Pool, endpoint), lambda: Pool(endpoint))
        self._pool.turns.widen(connections)
        self._slots = asyncio.Semaphore(connections)
        self._in_doubt: set[Commit] = set()
        self._run = run
        self._stuck: set[Session] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.close()

    @property
    def connects(self) -> int:
        """After each new connection, another server may be answering, with an older state."""
        return self._pool.connects

    async def call(self, work: Callable[[Session], Awaitable[Result]]) -> Result:
        """Do the work and commit it, starting over after any error but `Stop`.

        Work whose commit got no answer is done again unless the server proves that it has that
        commit. CrateDB never can, so the work must be safe to repeat.
        """
        unanswered: list[tuple[Commit, Result]] = []

        async def attempt() -> Result:
            results: list[Result] = []
            try:
                async with self.session() as session:
                    for commit, result in unanswered:
                        if await session.dialect.fate_of(session, commit) is Fate.COMMITTED:
                            self.confirmed.append(commit)
                            return result
                    results.append(await work(session))
            except CommitInDoubt as doubt:
                if results:
                    unanswered[:] = [(doubt.commit, results[0])]
                raise
            return results[0]

        return await self.backend.call(attempt, deadline=None)

    async def watch(self) -> None:
        """Keep `/readyz` true to the database while there is nothing to write."""

        async def probe() -> None:
            async with self.session() as session, asyncio.timeout(self._probe_deadline):
                session.require_writes()
                await session.fetch("SELECT 1")

        await self.backend.watch(probe)

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """One try, with no retry. It raises `TryAgain` while an earlier try may still commit."""
        async with self._slots, self._pool.lend() as session:
            try:
                with self._reporting_if_stuck(session):
                    await self._look_back(session)
                    await session.begin()
                    yield session
                    await session.commit()
            except CommitInDoubt as doubt:
                self._in_doubt.add(doubt.commit)
                raise
            finally:
                if session.last_commit:
                    self.confirmed.append(session.last_commit)

    @asynccontextmanager
    async def side_session(self) -> AsyncIterator[Session]:
        """One try at a chore. It keeps no write waiting, and to lose its commit is no loss."""
        async with self._pool.lend() as session:
            await session.begin()
            yield session
            await session.commit()

    @contextmanager
    def _reporting_if_stuck(self, session: Session) -> Iterator[None]:
        """A locked table gives no error before DB_TIMEOUT, and the other routes look well."""

        def report() -> None:
            self._stuck.add(session)
            why = f"the database has not finished a task in {STUCK_AFTER:g} s: is the table locked?"
            self._run.set_problem("stuck", why)

        timer = asyncio.get_running_loop().call_later(STUCK_AFTER, report)
        if not self._run.route:
            timer.cancel()
        try:
            yield
        finally:
            timer.cancel()
            self._stuck.discard(session)
            if not self._stuck:
                self._run.set_problem("stuck", None)

    async def _look_back(self, session: Session) -> None:
        if session.read_only:
            return
        for commit in list(self._in_doubt):
            if await session.dialect.fate_of(session, commit) is Fate.PENDING:
                raise TryAgain(
                    "an earlier commit has not ended, so nothing is sent again yet: it may be "
                    "waiting for a synchronous standby (see wait_event in pg_stat_activity)"
                )
            self._in_doubt.discard(commit)
        earlier = [each for each in self.confirmed if each.history != session.history]
        losses = {each: await _loss(session, each) for each in earlier}
        # Another session may have asked meanwhile.
        lost = [each for each in self.confirmed if losses.get(each)]
        for each in [each for each in self.confirmed if each in losses]:
            self.confirmed.remove(each)
        if lost:
            last = datetime.fromtimestamp(lost[-1].time, UTC)
            self.on_lost_commits(
                f"the database confirmed our commits until {last:%Y-%m-%d %H:%M:%S} UTC, but "
                f"{losses[lost[-1]]}"
            )


async def _loss(session: Session, commit: Commit) -> str | None:
    clusters = commit.history.cluster, session.history and session.history.cluster
    if all(clusters) and clusters[0] != clusters[1]:
        return "another cluster answers now, which may lack them"
    if await session.dialect.fate_of(session, commit) is Fate.ABSENT:
        return "it lacks the last of them now, as after a failover to a standby that was behind"
    return None

"""`replay`: a reject is the only copy of its message, so it gives way only to a row that has it."""

from collections import Counter
from collections.abc import Sequence

from headrace.errors import SetAside
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql import commands
from headrace.sql.database import Database
from headrace.sql.rejects import Reject
from headrace.sql.session import Session
from headrace_writer.commands.doubts import Doubts
from headrace_writer.decode.mapping import Mapping
from headrace_writer.settings import ReplaySettings
from headrace_writer.sink import siblings
from headrace_writer.sink.tables import Sink, rejects_of


async def replay_all(
    settings: ReplaySettings, run: Run, *, dry_run: bool, reason: str | None
) -> None:
    table, doubts, kept = rejects_of(settings.table), Doubts(settings), dict[str, str]()

    async def load(session: Session, rejects: Sequence[Reject]) -> dict[int, SetAside]:
        staying: dict[int, SetAside] = {}
        async for some in siblings.with_payloads(session, table, rejects):
            tried = []
            for at, reject in some.items():
                if why := doubts.about(reject):
                    staying[at], kept[reject.id] = SetAside(reject.reason, reject.detail), why
                else:
                    tried.append(at)
            faults = await sink.load_again(mapping, session, [some[at] for at in tried])
            staying |= {tried[at]: fault for at, fault in faults.items()}
        leaving = [each for at, each in enumerate(rejects) if at not in staying]
        await siblings.hand_over(session, table, leaving)
        return staying

    async with Database(settings.db, run) as database:
        sink = await database.call(lambda session: Sink.find(session, settings))
        mapping = Mapping(settings, partitions=sink.partitions, is_in_order=False)
        await commands.replay(run, database, table, load, dry_run=dry_run, reason=reason)
    for why, number in Counter(kept.values()).most_common(10):
        log.warning("these rejects stay as they are", rejects=number, why=why)

"""`files`: the ledger, a line for each content."""

from headrace.cli.output import Style, print_records
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.session import Session
from headrace_harvester.identity.content import Content
from headrace_harvester.settings import LedgerSettings
from headrace_harvester.sink.ledger import Ledger
from headrace_harvester.sink.stored import LedgerRow

NAMES = (
    *("host", "path", "bytes_loaded", "bytes_behind", "rows", "rejects"),
    *("state", "file", "copies", "problem"),
)


async def show_files(settings: LedgerSettings, run: Run, style: Style | None) -> None:
    ledger, others = Ledger(settings.table), settings.hosts_of_others(run.process.routes)

    async def read(session: Session) -> list[LedgerRow]:
        hosts = await ledger.hosts(session) if await ledger.exists(session) else []
        ours = [host for host in hosts if host not in others]
        return [row for host in ours for row in await ledger.of_host(session, host)]

    async with Database(settings.db, run) as database:
        rows = await database.call(read)
    shown = (row for row in rows if row.content.is_tracked or _refusal(row.content))
    print_records(NAMES, map(_record, shown), style)


def _refusal(content: Content) -> str | None:
    refusals = (seen.refusal for seen in content.names.values() if seen.refusal)
    return None if content.is_left_out else next(refusals, None)


def _record(row: LedgerRow) -> tuple[object, ...]:
    content, refusal = row.content, _refusal(row.content)
    behind = content.unread if content.known else content.names[content.path].size
    state = "refused" if refusal else "provisional" if row.provisional else "present"
    state = "reloading" if row.reload and not refusal else state
    copies = sorted(content.names.keys() - {content.path})
    return (
        *(row.host, content.path, content.position.loaded, behind, row.rows, row.rejects),
        *("gone" if content.absent_since else state, content.id, copies or None, refusal),
    )

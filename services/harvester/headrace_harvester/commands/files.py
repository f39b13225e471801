"""`files`: the ledger, a line for each content."""

from headrace.cli.output import Style, print_records
from headrace.sql.database import Database
from headrace.sql.session import Session
from headrace.sql.table import inspect
from headrace_harvester.sink.ledger import Entry, Ledger

NAMES = (
    "host",
    "path",
    "bytes_loaded",
    "bytes_behind",
    "rows",
    "rejects",
    "state",
    "file",
    "copies",
)


async def show_files(database: Database, ledger: Ledger, style: Style | None) -> None:
    async def read(session: Session) -> list[Entry]:
        hosts = await ledger.hosts(session) if await inspect(session, ledger.name) else []
        return [entry for host in hosts for entry in await ledger.of_host(session, host)]

    print_records(NAMES, map(_record, await database.call(read)), style)


def _record(entry: Entry) -> tuple[object, ...]:
    content, loaded = entry.content, entry.content.position.loaded
    state = "provisional" if entry.provisional else "present"
    copies = sorted(content.sightings.keys() - {content.path})
    return (
        *(entry.host, content.path, loaded, content.length - loaded, entry.rows, entry.rejects),
        *("gone" if content.absent_since else state, content.id, copies or None),
    )

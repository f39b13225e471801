"""No two routes may load one host into one table, however they spell the table's place."""

from collections.abc import Hashable, Sequence

from headrace.errors import BadSettings
from headrace.runtime.lifecycle import Process
from headrace.runtime.series import current_route
from headrace_harvester.hosts.sources import Host
from headrace_harvester.sink.tables import Tables


def claim(process: Process, tables: Tables, hosts: Sequence[Host]) -> None:
    """Call it once the tables are surveyed. The route that comes second gets `BadSettings`."""
    owners: dict[Hashable, str] = process.shared(claim, dict)
    route = current_route()
    for host in hosts if tables.server else ():
        if (
            owner := owners.setdefault((tables.server, tables.location, host.name), route)
        ) != route:
            raise BadSettings(
                f"table: would share the host {host.name} in the ledger {tables.ledger.name} "
                f"with the route {owner}"
            )

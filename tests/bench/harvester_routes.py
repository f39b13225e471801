"""Twenty routes of the harvester on one host, which all load a backlog of access logs."""

from tests.bench import log_kinds
from tests.bench.harvester import one_log, source
from tests.bench.tables import Table
from tests.bench.trial import Case, Contestant, Trial, headrace, require
from tests.bench.writer_routes import ROUTES, Tables


class OverOneConnection(Tables):
    def __init__(self, tables, sshd):
        super().__init__(tables)
        self._sshd, self._logins_before = sshd, sshd.logins

    def verify(self, stdout):
        require("SSH connections", self._sshd.logins - self._logins_before, 1)
        super().verify(stdout)


def ours(lab, size):
    kind, each = log_kinds.COMBINED, max(size // ROUTES, 1)
    path, expected = one_log(lab, kind, each)
    tables = [Table(lab, "postgres", expected) for _ in range(ROUTES)]
    command = headrace(
        "harvester",
        "run",
        "--once",
        routes="".join(f"[{table.name}]\n" for table in tables),
        sources=source(lab.sshd, path),
        ssh_key_file=lab.sshd.client_key,
        ssh_known_hosts=lab.sshd.known_hosts,
        db_url=tables[0].url,
        **kind.settings,
    )
    return Trial(each * ROUTES, command, OverOneConnection(tables, lab.sshd))


CASES = {"routes-harvester": Case(2_000_000, {"headrace": Contestant(ours)})}

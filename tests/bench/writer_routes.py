"""The writer's backlog, for one route and divided among twenty."""

from functools import partial

from headrace_sandbox.traffic import boxes
from tests.bench.checksum import checksum
from tests.bench.lab import once
from tests.bench.tables import Table
from tests.bench.trial import Case, Contestant, Target, Trial, headrace
from tests.bench.writer import box_rows, model_table, restore_broker, send_to_session

ROUTES = 20


class Tables(Target):
    def __init__(self, tables):
        self._tables = tables

    def arrivals(self, stdout):
        commits, total = [], 0
        for table in self._tables:
            before = 0
            for time, rows in table.arrivals(stdout):
                commits.append((time, rows - before))
                before = rows
        return [(time, total := total + rows) for time, rows in sorted(commits)]

    def verify(self, stdout):
        for table in self._tables:
            table.verify(stdout)

    def close(self):
        for table in self._tables:
            table.close()


@once
def _expected(lab, each):
    return checksum(box_rows(boxes.readings(each)))


def _fill_broker(lab, routes, each):
    for route in range(routes):
        send_to_session(
            lab, f"bench-r{route}", f"r{route}/#", boxes.messages(each, topic=f"r{route}")
        )


def _trial(routes, lab, size):
    each, model = max(1, size // routes), model_table(lab, "postgres")
    tables = [
        Table(lab, "postgres", _expected(lab, each)).create_like(model) for _ in range(routes)
    ]
    restore_broker(lab, _fill_broker, routes, each)
    file = "".join(
        f'[r{route}]\nmqtt_topics = "r{route}/#"\ntable = "{table.name}"\n'
        for route, table in enumerate(tables)
    )
    servers = {"mqtt_url": lab.broker.url, "db_url": model.url}
    command = headrace("writer", "run", "--once", routes=file, mqtt_client_id="bench", **servers)
    return Trial(each * routes, command, Tables(tables))


CASES = {
    "routes-writer": Case(
        500_000,
        {
            "headrace": Contestant(partial(_trial, ROUTES)),
            "headrace-one-route": Contestant(partial(_trial, 1)),
        },
    )
}

"""A table in PostgreSQL or CrateDB as the target of a run."""

import math
from itertools import accumulate

import asyncpg

from tests.bench.checksum import Checksum, digest_sql
from tests.bench.lab import new_name, once
from tests.bench.trial import PolledTarget, require
from tests.support import Database


@once
def _connection(lab, database):
    connection = lab.wait(asyncpg.connect(lab.database_url(database), statement_cache_size=0))
    lab.callback(lambda: lab.wait(connection.close()))
    return connection


class Table(PolledTarget):
    """A new name. Closing drops the table, with its rejects and its ledger."""

    def __init__(self, lab, database, expected=None, *, rejects=0):
        super().__init__()
        self.name, self.url = new_name(), lab.database_url(database)
        self.is_crate = database == "cratedb"
        self.expected, self._rejects = expected, rejects
        self._wait, self._connection = lab.wait, _connection(lab, database)
        self._tables = Database(self.url, is_crate=self.is_crate)
        self._tables.table = self.name
        lab.callback(self._drop)  # a CrateDB outlives an interrupted benchmark

    @property
    def settings(self):
        return {"db_url": self.url, "table": self.name}

    def fetch(self, query):
        return self._wait(self._connection.fetch(query))

    def create_like(self, model):
        if self.is_crate:
            [(definition,)] = self.fetch(f"SHOW CREATE TABLE {model.name}")
            self.fetch(definition.replace(model.name, self.name))
        else:
            self.fetch(f"CREATE TABLE {self.name} (LIKE {model.name} INCLUDING ALL)")
        return self

    def count(self, suffix=""):
        return self._wait(self._tables.count(self.name + suffix))

    def writes(self):
        if not self.is_crate:
            return 0
        # Unlike a count, sequence numbers are current without a refresh.
        [(writes,)] = self.fetch(
            "SELECT sum(seq_no_stats['max_seq_no'] + 1) FROM sys.shards"
            f" WHERE table_name = '{self.name}' AND \"primary\""
        )
        return writes or 0

    def arrivals(self, stdout):
        if self.is_crate or not self._wait(self._tables.columns()):
            return super().arrivals(stdout)
        commits = self.fetch(
            "SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin))::float8, sum(n)::bigint"
            f" FROM (SELECT xmin, count(*) AS n FROM {self.name} GROUP BY 1) transactions"
            " GROUP BY 1 ORDER BY 1"
        )
        totals = accumulate(count for _, count in commits)
        return [(time, total) for (time, _), total in zip(commits, totals, strict=True)]

    def verify(self, stdout):
        require("rows", self.count(), self.expected.count)
        require("rejects", self.count("_rejects"), self._rejects)
        require("the table's content", self._checksum(), self.expected)

    def close(self):
        self._drop()
        if not self.is_crate:
            self.fetch("CHECKPOINT")  # or the next run would inherit one that is nearly due

    def _drop(self):
        if self._tables:
            self._wait(self._tables.drop_tables())
            self._tables = None

    def _checksum(self):
        fields, types = self.expected.fields, self._wait(self._tables.columns())
        require("missing columns", set(fields) - set(types), set())
        digest = digest_sql({name: types[name] for name in fields}, is_crate=self.is_crate)
        if self.is_crate:  # it cannot read hexadecimal
            heads = self.fetch(f"SELECT left({digest}, 8) FROM {self.name}")
            return Checksum(fields, len(heads), sum(int(head, 16) for (head,) in heads))
        [(count, total)] = self.fetch(
            f"SELECT count(*), sum(('x' || left({digest}, 8))::bit(32)::bigint) FROM {self.name}"
        )
        return Checksum(fields, count, int(total))


class Totals(Table):
    """A table in another program's own layout, which is checked by the sum of each column."""

    def __init__(self, lab, database, rows, totals):
        super().__init__(lab, database)
        self.rows, self.totals = rows, totals

    def verify(self, stdout):
        require("rows", self.count(), self.rows)
        sums = ", ".join(f"sum(({each})::double precision)" for each in self.totals)
        [found] = self.fetch(f"SELECT {sums} FROM {self.name}")
        for (name, expected), total in zip(self.totals.items(), found, strict=True):
            if not math.isclose(total, expected, rel_tol=1e-10):  # the order of adding differs
                require(f"the sum of {name}", total, expected)

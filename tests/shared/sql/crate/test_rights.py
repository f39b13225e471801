"""A user who has only the rights that the manual asks for."""

import pytest

from headrace.cli.checks import Report
from headrace.sql.checks import check_table
from headrace.sql.upkeep import Upkeep

TIMED = {"at": "timestamp", "word": "text"}


@pytest.mark.parametrize("on", ["SCHEMA doc", "TABLE doc.{}"])
async def test_check_sees_the_rights_of_a_cratedb_user_who_is_no_superuser(crate, sink, name, on):
    await sink(crate, TIMED, key=("at",)).store([("2020-01-01", "a")])
    await crate.execute(f"CREATE USER {name}")
    try:
        await crate.execute(f"GRANT DQL, DML ON {on.format(crate.table)} TO {name}")
        table, report = sink(crate, TIMED, url=crate.url.replace("crate@", f"{name}@")), Report()
        assert (await table.store([("2020-01-01", "a"), ("2020-01-02", "b")])).inserted == 1
        spec = table.table.spec
        upkeep = Upkeep(table.database, spec.name, spec.columns, keep=60)
        async with table.database, upkeep.around(table.run):
            await check_table(report, table.database, spec, ["INSERT", "SELECT"])
            await upkeep.check(report)
        assert (report.failures, table.run.concerns, await crate.count()) == (0, {}, 0)
    finally:
        await crate.execute(f"DROP USER {name}")

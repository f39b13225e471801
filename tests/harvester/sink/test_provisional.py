"""A record that grows never leaves its shorter row behind, whatever the table forbids."""

import pytest

from headrace_harvester.sink.provisional import FOR_GOOD, STUCK
from tests.harvester.support import messages, once

SECURE = (
    "ALTER TABLE {t} ENABLE ROW LEVEL SECURITY;CREATE POLICY i ON {t} FOR INSERT WITH CHECK (true);"
)
TRIGGER = (
    "CREATE FUNCTION {t}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; END $$;"
    "CREATE TRIGGER keep BEFORE DELETE ON {t} FOR EACH ROW EXECUTE FUNCTION {t}()"
)
NO_DELETE = {
    "policy": SECURE + "CREATE POLICY s ON {t} FOR SELECT USING (true)",
    "blind policy": SECURE,
    "right": "REVOKE DELETE ON {t} FROM {t}",
    "silent trigger": TRIGGER % "RETURN NULL",
    "loud trigger": TRIGGER % "RAISE 'append only'",
    "rule": "CREATE RULE keep AS ON DELETE TO {t} DO INSTEAD NOTHING",
}


@pytest.fixture
async def follower(harvester, pg, postgres):
    """As a user who doesn't own the table."""
    url = postgres.add_role(pg.table, "secret")
    await pg.execute(
        f"""
        CREATE TABLE {pg.table} (message text, source_host text, source_path text,
                                 source_file text, source_offset bigint);
        GRANT SELECT, INSERT, DELETE ON {pg.table} TO {pg.table}"""
    )
    return harvester(pg, db_url=url, retry_budget="2s")


async def grow(follower, pg, sshd, text):
    with (sshd.root / "pay.log").open("a") as log:
        log.write(text)
    await once(follower)
    rejects = await pg.rows(f"{pg.table}_rejects")
    return await messages(pg), [(each["payload"], each["detail"]) for each in rejects]


@pytest.mark.parametrize("cause", NO_DELETE)
async def test_a_row_that_could_not_be_taken_back_waits_as_a_reject(follower, pg, sshd, cause):
    await pg.execute(NO_DELETE[cause].format(t=pg.table))
    assert await grow(follower, pg, sshd, "open\npaid 12") == (["open"], [("paid 12", FOR_GOOD)])
    assert await grow(follower, pg, sshd, "34 EUR\n") == (["open", "paid 1234 EUR"], [])


async def test_a_delete_that_outlasts_its_time_holds_up_nothing(follower, pg, sshd):
    await pg.execute((TRIGGER % "PERFORM pg_sleep(60); RETURN OLD").format(t=pg.table))
    follower.settings["db_timeout"] = "3s"
    assert await grow(follower, pg, sshd, "open\npaid 12") == (["open"], [("paid 12", FOR_GOOD)])


async def test_row_security_that_allows_delete_keeps_provisional_rows(follower, pg, sshd):
    await pg.execute((SECURE + "CREATE POLICY a ON {t} USING (true)").format(t=pg.table))
    assert await grow(follower, pg, sshd, "paid 12") == (["paid 12"], [])
    assert await grow(follower, pg, sshd, "34 EUR\n") == (["paid 1234 EUR"], [])


@pytest.mark.parametrize("cause", ["blind policy", "loud trigger"])
async def test_a_row_that_can_no_longer_be_deleted_is_reported(follower, pg, sshd, cause):
    await grow(follower, pg, sshd, "paid 12")
    await pg.execute(NO_DELETE[cause].format(t=pg.table))
    assert await grow(follower, pg, sshd, "34") == (["paid 12"], [("paid 1234", STUCK)])
    found = await grow(follower, pg, sshd, " EUR\nnext\n")
    assert found == (["next", "paid 12"], [("paid 1234 EUR", STUCK)])


async def test_a_provisional_row_that_a_person_deleted_is_no_obstacle(follower, pg, sshd):
    await grow(follower, pg, sshd, "paid 12")
    await pg.execute(f"DELETE FROM {pg.table}")
    assert await grow(follower, pg, sshd, "34 EUR\n") == (["paid 1234 EUR"], [])

"""`check`: the spool, the broker, the tables, and the guarantee that they give together."""

from contextlib import closing, suppress

from headrace.cli.checks import Report
from headrace.errors import TryAgain
from headrace.runtime.lifecycle import Run
from headrace.sql.checks import CONNECTION_REMEDY, check_connection, check_table
from headrace.sql.database import Database
from headrace.sql.upkeep import Upkeep
from headrace_writer.broker.client import DEADLINE
from headrace_writer.broker.connection import Connection, ask_for_terms
from headrace_writer.broker.drops import QUEUE_SETTING
from headrace_writer.claim.choice import find_claim
from headrace_writer.claim.claim import Claim
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.tables import births_of, find_layout, rejects_of


async def check_all(settings: WriterSettings, run: Run, report: Report) -> None:
    async with Database(settings.db, run) as database:
        claim = None
        async with report.step("spool", "change WRITER_STATE_DIR"):
            claim = await find_claim(settings, run, database)
            await _check_spools(claim, report)
        client_id = settings.client_id or settings.spelling.client_id
        async with report.step("mqtt", "check MQTT_URL, and that the broker is up", 2 * DEADLINE):
            await _check_broker(settings, claim.client_id if claim else client_id, report)
        if await check_connection(report, database):
            async with report.step("tables", CONNECTION_REMEDY, None):
                await _check_tables(settings, database, claim, report)


async def _check_spools(claim: Claim, report: Report) -> None:
    if not claim.path.exists():
        report.ok("spool", f"{claim.path} will be created")
    elif claim.contents:
        waiting = claim.contents.messages
        report.ok("spool", f"{claim.path} can be used, and holds {waiting:,} messages")
    else:
        report.ok("spool", f"{claim.path} is in use by a running writer")
    if claim.is_lost:
        report.fail("spool", claim.lost_spool)
    if claim.group_warning:
        report.warn("share group", claim.group_warning)
    for orphan in await claim.orphans():
        (report.fail if orphan.is_urgent else report.warn)("other spool", orphan.description)


async def _check_broker(settings: WriterSettings, client_id: str, report: Report) -> None:
    mqtt, terms = settings.mqtt, await ask_for_terms(settings, client_id)
    # Under the writer's id, or in its share group, we would take messages that are meant for it.
    with closing(await Connection(settings, client_id, "passing").open()) as connection:
        report.ok("mqtt", f"{mqtt.address}, MQTT {mqtt.version}")
        if obstacles := list(terms.obstacles(mqtt)):
            for each in obstacles:
                report.fail("session", each)
            return
        report.ok("session", f"{client_id}: {terms.session_life}")
        if weak := await connection.subscribe(mqtt.topics):
            report.warn("topics", f"{', '.join(weak)}: QoS 0 only, so the broker keeps nothing")
        else:
            report.ok("topics", f"{', '.join(mqtt.topics)}: granted at QoS 1")
        if settings.format == "sparkplug":
            _report_sparkplug(settings, report)
        with suppress(TryAgain):  # some brokers hang up on a forbidden filter
            await connection.follow_drop_counter()
        _report_queue(connection.drop_counter, report)
        await connection.leave()


def _report_sparkplug(settings: WriterSettings, report: Report) -> None:
    limit = "nodes publish at QoS 0, so what they send while the writer is away is lost"
    if settings.sparkplug_rebirth:
        report.ok("sparkplug", f"{limit}. It asks for births, so let it publish to NCMD topics")
    else:
        report.warn(
            "sparkplug",
            f"{limit}. It publishes nothing, so a running node's data that has only aliases is "
            "rejected until its next birth: SPARKPLUG_REBIRTH=true asks for one",
        )


def _report_queue(dropped: int | None, report: Report) -> None:
    """No broker tells its limit over MQTT, so we name the setting and its default."""
    if dropped is None:
        report.warn(
            "queue",
            "this broker reports no drops, and may limit what it queues for a writer that is "
            f"away: see Mosquitto's {QUEUE_SETTING} or HiveMQ's max-queue-size (the same)",
        )
        return
    finding = (
        f"for a writer that is away or slow, Mosquitto queues up to {QUEUE_SETTING} and drops "
        f"the rest; it has dropped {dropped:,} for all its clients since it started"
    )
    (report.warn if dropped else report.ok)("queue", finding)


async def _check_tables(
    settings: WriterSettings, database: Database, claim: Claim | None, report: Report
) -> None:
    async with database.session() as session:
        layout = await find_layout(session, settings)
        location = await session.locate(settings.table)
    if claim and (why := claim.why_foreign(location)):
        report.fail("spool", why)
    elif claim and claim.contents:  # the next session asks the server for them
        database.on_lost_commits = lambda message: report.fail("commits", message)
        database.confirmed.extend(claim.commits_to_expect(claim.contents.commits, location))
    # A row that comes twice is looked up, to tell a repeat from a conflict.
    privileges = ["INSERT", "SELECT"] if layout.key else ["INSERT"]
    await check_table(report, database, layout.spec, privileges)
    await check_table(report, database, rejects_of(settings.table).table.spec, ["INSERT", "SELECT"])
    if births := births_of(settings):
        rights = ["INSERT", "SELECT", *["DELETE"] * bool(settings.keep)]
        await check_table(report, database, births.table.spec, rights)
    await Upkeep(database, settings.table, settings.columns, settings.keep).check(report)
    report.ok("guarantee", layout.guarantee)

"""`check`: the broker, the spool, the tables, and the guarantee that they give together."""

import secrets
from contextlib import closing

from headrace.cli.checks import Report
from headrace.runtime.lifecycle import Run
from headrace.sql.checks import CONNECTION_REMEDY, check_connection, check_table
from headrace.sql.database import Database
from headrace_writer.broker.client import DEADLINE
from headrace_writer.broker.connection import Connection
from headrace_writer.settings import WriterSettings
from headrace_writer.sink.tables import find_layout, rejects_of
from headrace_writer.spool.file import describe_spool


async def check_all(settings: WriterSettings, run: Run, report: Report) -> None:
    async with report.step("mqtt", "check MQTT_URL, and that the broker is up", 2 * DEADLINE):
        await _check_broker(settings, report)
    async with report.step("spool", "change WRITER_STATE_DIR"):
        report.ok("spool", describe_spool(settings.spool_path))
    async with Database(settings.db, run) as database:
        if await check_connection(report, database):
            async with report.step("tables", CONNECTION_REMEDY, None):
                await _check_tables(settings, database, report)


async def _check_broker(settings: WriterSettings, report: Report) -> None:
    # Under the writer's id, or in its share group, we would take messages that are meant for it.
    mqtt, probe_id = settings.mqtt, f"{settings.client_id}-check-{secrets.token_hex(2)}"
    with closing(await Connection(settings, probe_id=probe_id).open()) as connection:
        report.ok("mqtt", f"{mqtt.address}, MQTT {mqtt.version}")
        if weak := await connection.subscribe(mqtt.topics):
            report.warn("topics", f"{', '.join(weak)}: QoS 0 only, so the broker keeps nothing")
        else:
            report.ok("topics", f"{', '.join(mqtt.topics)}: granted at QoS 1")
        await connection.leave()


async def _check_tables(settings: WriterSettings, database: Database, report: Report) -> None:
    async with database.session() as session:
        layout = await find_layout(session, settings)
    # A row that comes twice is looked up, to tell a repeat from a conflict.
    privileges = ["INSERT", "SELECT"] if layout.key else ["INSERT"]
    await check_table(report, database, layout.spec, privileges)
    await check_table(report, database, rejects_of(settings.table).table.spec, ["INSERT", "SELECT"])
    report.ok("guarantee", layout.guarantee)

"""How many copies a write has when CrateDB confirms it. By default that can be one."""

import asyncpg

from headrace.sql.schema import Shape
from headrace.sql.session import Session

SETTING = '"write.wait_for_active_shards"'
ONE_REPLICA = "number_of_replicas = 1"  # with the default, 0-1, no new partition could wait for two
_OF_TABLE = """
    SELECT settings['write']['wait_for_active_shards'], number_of_replicas
    FROM information_schema.tables WHERE table_schema = $1 AND table_name = $2
"""


async def for_new_table(session: Session) -> str:
    if await _data_nodes(session) > 1:
        return f"{ONE_REPLICA}, {SETTING} = 2"
    # A table gains a replica as soon as there is a node for it. So where a second node is not
    # known of, `all` works today, and means two once the cluster has grown.
    return f"{SETTING} = 'all'"


async def weakness(session: Session, shape: Shape) -> str | None:
    if await _data_nodes(session) < 2:
        return None
    [(waits_for, replicas)] = await session.fetch(_OF_TABLE, shape.name.schema, shape.name.name)
    if replicas != "0" and waits_for not in ("0", "1"):
        return None
    settings = f"{ONE_REPLICA}, " * replicas.startswith("0") + f"{SETTING} = 2"
    return (
        "confirms a write that has only one copy, which is lost with that disk: "
        f"ALTER TABLE {shape.name.sql} SET ({settings})"
    )


async def _data_nodes(session: Session) -> int:
    """0 if this user may not know."""
    for which in ("WHERE 'data' = ANY(roles)", ""):  # before version 6, nodes show no roles
        try:
            return int((await session.fetch(f"SELECT count(*) FROM sys.nodes {which}"))[0][0])
        except asyncpg.PostgresError:
            continue
    return 0

"""A table that Headrace creates is quick to query."""

import json


async def test_a_query_by_time_reads_few_blocks(pg, sink):
    table = sink(pg, {"at": "timestamp"})
    await table.store([("2024-01-01",)])
    await pg.execute(f"""
        INSERT INTO {pg.table}
        SELECT '2024-01-01'::timestamptz + n * interval '1s' FROM generate_series(1, 400000) n
    """)
    await pg.execute(f"VACUUM ANALYZE {pg.table}")  # as autovacuum soon would
    query = f"SELECT * FROM {pg.table} WHERE at < '2024-01-01 01:00'"
    [plan] = await pg.fetch(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
    # Of 1,770 blocks: the range that has the hour, and the last one, which is not yet full.
    assert json.loads(plan["QUERY PLAN"])[0]["Plan"]["Lossy Heap Blocks"] < 2 * 64

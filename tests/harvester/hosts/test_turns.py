from pathlib import Path

from headrace_harvester.hosts import turns
from tests.harvester.support import assert_exact, harvest_here, numbered, settings_for, write


async def test_a_backlog_makes_way_for_other_logs_and_hosts(pg, sshd_pair, monkeypatch):
    monkeypatch.setattr(turns, "LONGEST_TURN", 0)
    monkeypatch.setattr(turns, "LONGEST_RUN", 3 * 2**20)
    lines = []
    for host in sshd_pair:
        for age in (3, 2, 1):
            lines += write(host.root / f"big.log.{age}", numbered(len(lines), 2500, "x" * 1000))
        lines += write(host.root / "small.log", [f"small {host.port}"])
    settings = settings_for(sshd_pair, pg.url, table=pg.table, max_hosts="1")
    await harvest_here(settings)
    await assert_exact(pg, lines)
    runs = await pg.fetch(f"""
        SELECT source_host AS host, source_path AS path FROM {pg.table}
        GROUP BY 1, 2 ORDER BY max(xmin::text::bigint), max(ctid)
    """)
    for host in sshd_pair:
        names = [Path(run["path"]).name for run in runs if run["host"].endswith(f":{host.port}")]
        assert names.index("small.log") < names.index("big.log.1")
        assert [name for name in names if "big" in name] == ["big.log.3", "big.log.2", "big.log.1"]
    assert len({run["host"] for run in runs[:4]}) == 2

"""Trouble in the parser costs one record, and is never taken for trouble in the database."""

import os
import signal
from contextlib import aclosing

import psutil
import pytest

from headrace.errors import Stop
from headrace_harvester.parse import workers
from headrace_harvester.parse.formats.lines import Lines
from tests.harvester.support import messages, once, write
from tests.support import eventually

RUNAWAY = "a" * 60 + "!"
SYSTEM_COLUMN = 'PostgreSQL has a system column of this name: rename it, and use "from"'


def test_a_parser_that_raises_on_one_record_rejects_only_that(parse, monkeypatch):
    real = Lines.parse

    def flawed(self, texts, context):
        return real(self, texts, context) if "700" not in texts else 1 / 0

    monkeypatch.setattr(Lines, "parse", flawed)
    result = parse("".join(f"{number}\n" for number in range(1000)))
    assert [int(row["message"]) for row in result.rows] == [*range(700), *range(701, 1000)]
    assert result.rejects == [
        "reject at byte 2690 (parser_failed): the parser failed on it, "
        "with ZeroDivisionError: 'division by zero': '700'"
    ]


async def test_a_record_that_cannot_be_encoded_for_the_database_is_a_reject(harvester, db, sshd):
    write(sshd.root / "app.log", ["before", "+2AA-", "after"])  # half a surrogate pair
    follower = harvester(db, encoding="utf-7", retry_budget="2s")
    await once(follower)
    assert await messages(db) == ["after", "before"]
    assert (await follower.run("replay")).code == 0
    rejects = await db.rows(f"{db.table}_rejects")
    assert [(each["reason"], each["payload"]) for each in rejects] == [("bad_encoding", "+2AA-")]


def test_a_line_on_which_record_start_runs_out_of_time_is_a_reject(parse):
    result = parse(f"a\n one\n{RUNAWAY}\n two\naa\n three\n", record_start="(a+)+$")
    assert result.rows == [{"message": "a\n one"}, {"message": "aa\n three"}]
    assert result.rejects == [
        "reject at byte 7 (too_slow): RECORD_START backtracks too long: simplify its repeats: "
        f"'{RUNAWAY}\\n two'"
    ]


@pytest.mark.parametrize(
    ("given", "variable"),
    [
        ({"format": "json", "columns": {"xmin": "int"}}, "COLUMNS"),
        ({"format": "regex", "pattern": "(?<xmin>.)"}, "PATTERN"),
    ],
)
def test_a_system_columns_name_is_refused_at_the_start(parse, given, variable):
    result = parse("x", **given)
    assert result.exit_code == 78
    assert result.stderr.endswith(f"HARVESTER_{variable}: column 'xmin': {SYSTEM_COLUMN}\n")


async def test_a_csv_field_with_a_system_columns_name_goes_to_extra(harvester, pg, sshd):
    write(sshd.root / "boxes.csv", ["label,xmin,ymin", "cat,1,2"])
    await once(harvester(pg, format="csv", retry_budget="2s"))
    [row] = await pg.rows()
    assert (row["label"], row["ymin"], row["extra"]) == ("cat", "2", '{"xmin": "1"}')


async def test_a_killed_worker_is_replaced_and_the_database_is_not_blamed(harvester, pg, sshd):
    follower = harvester(pg)
    await follower.start()
    await follower.wait_ready()
    [worker] = psutil.Process(follower.pid).children()
    worker.kill()
    write(sshd.root / "app.log", ["one"])
    await eventually(pg.count, 1)
    assert await follower.metric("headrace_errors_total", backend="database") == 0


async def test_work_that_kills_every_worker_stops_with_its_true_cause(monkeypatch):
    monkeypatch.setattr(workers, "MOST_DEATHS", 2)
    async with aclosing(workers.Workers(1)) as pool:
        with pytest.raises(Stop) as stop:
            await pool.call(signal.raise_signal, signal.SIGKILL)
        assert str(stop.value) == (
            "2 parsing workers in a row failed, and the last was ended by signal 9: "
            "give the harvester more memory, or lower WORKERS or MAX_RECORD"
        )
        worker = await pool.call(os.getpid)
        with pytest.raises(Stop, match=r"^parsing failed, with ValueError: negative count$"):
            await pool.call(bytes, -1)
        assert await pool.call(os.getpid) == worker

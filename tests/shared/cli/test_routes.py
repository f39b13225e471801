"""The routes file and the life of routes, on a small program of the test's own."""

import asyncio
import textwrap
from typing import Annotated, ClassVar

import pytest
from click.testing import CliRunner
from pydantic import BeforeValidator

from headrace.cli.output import print_records
from headrace.cli.program import Program
from headrace.errors import Stop
from headrace.runtime import metrics
from headrace.settings import DaemonSettings, Duration, FromJson, Secret, items_of, setting


class Sample(DaemonSettings):
    prefix = "T_"
    named_after_route: ClassVar = ("TABLE",)

    table: str = setting("rows", "A table")
    topics: Annotated[list[str], BeforeValidator(items_of)] = setting("", "A list")
    columns: Annotated[dict[str, int], FromJson] = setting("{}", "An object")
    wait: Duration = setting("1s", "A wait")
    password: Secret | None = setting(None, "A secret")

    def claims(self):
        return {self.table: ("TABLE", f"the table {self.table}")}


@pytest.fixture
def call(tmp_path):
    program = Program("sample", f"{__name__}:Sample", "A sample.")

    async def fail():
        raise Stop("the table does not fit")

    @program.run
    async def run(settings, run):
        if settings.table.startswith("broken"):
            async with asyncio.TaskGroup() as tasks:  # as in a pipeline, which it cancels
                tasks.create_task(fail())
        metrics.RECEIVED.inc(len(settings.topics))

    @program.job()
    async def show(settings, run):
        row = settings.table, settings.topics, settings.columns, settings.wait
        print_records(("table", "topics", "columns", "wait"), [row], "csv")

    def call(routes, *words, **variables):
        (tmp_path / "routes.toml").write_text(textwrap.dedent(routes))
        given = {"routes_file": str(tmp_path / "routes.toml")} | variables
        environment = {f"T_{name.upper()}": value for name, value in given.items()}
        return CliRunner().invoke(program._group, words, env=environment)

    return call


def test_keys_lie_over_the_variables_and_a_table_is_named_after_its_route(call):
    routes = """
        [a]
        topics = ["x,y", "z"]
        columns.n = 1
        [b]
        table = "other"
        topics = "x,y"
        columns = '{"m": 2}'
        wait = "3s"
    """
    assert call(routes, "show", wait="2s", table="ignored").stdout.splitlines() == [
        "route,table,topics,columns,wait",
        'a,a,"[""x,y"",""z""]","{""n"":1}",2.0',
        'b,other,"[""x"",""y""]","{""m"":2}",3.0',
    ]
    assert len(call(routes, "show", "--route", "b").stdout.splitlines()) == 2
    unknown = call(routes, "show", "--route", "c")
    assert unknown.exit_code == 2
    assert unknown.stderr.splitlines()[-1] == "Error: there is no route 'c', only a, b"


@pytest.mark.parametrize(
    ("routes", "line"),
    [
        ("[a]\ntopic = 'x'", "route a: topic: is not a setting: did you mean topics?"),
        ("[a]\nT_WAIT = '1s'", "route a: T_WAIT: is not a setting: did you mean wait?"),
        (
            "[a]\nhttp_port = 1",
            "route a: http_port: is a setting of the whole process: give it as T_HTTP_PORT",
        ),
        ("[a]\ntable = ['x']", "route a: table: takes one value, not an array or a table"),
        ("[a]\ntopics = [1]", "route a: topics: must be a list of texts"),
        (
            "[a]\nwait = 5",
            "route a: wait: '5' needs a number and a unit, such as 500ms, 10s, 5m, 2h or 7d",
        ),
        ("[a]\n[b]\ntable = 'a'", "route b: table: would share the table a with the route a"),
        ("", "T_ROUTES: has no route: each starts with a line such as [sensors]"),
        ("[a]\n[a]", "T_ROUTES: is not TOML: Cannot declare ('a',) twice (at line 2, column 3)"),
        (
            '["a/b"]',
            "T_ROUTES: the route 'a/b' needs a name of up to 100 letters, digits, _, - and .",
        ),
    ],
)
def test_a_mistake_in_the_file_names_its_route_and_its_key(call, routes, line):
    result = call(routes, "run", "--once")
    assert (result.exit_code, result.stderr) == (78, f"error: {line}\n")


def test_settings_shows_where_each_value_comes_from_and_no_secret(call, tmp_path):
    (tmp_path / "secret").write_text("from-a-file\n")
    routes = f"[a]\npassword = 'in-the-route'\n[b]\npassword_file = '{tmp_path}/secret'"
    result = call(routes, "settings", wait="2s", password="in-a-variable")
    assert result.exit_code == 0
    assert result.stdout.partition("[b]\n")[2].splitlines() == [
        "retry_budget = 60s  # from the default",
        "table = b  # from the route's name",
        "topics =   # from the default",
        "columns = {}  # from the default",
        "wait = 2s  # from T_WAIT",
        "password = ********  # from the route",
    ]
    assert "in-the-route" not in result.output


def test_a_route_that_fails_lets_the_others_finish_and_each_counts_for_itself(call, name):
    result = call(f"[broken_{name}]\n[{name}]\ntopics = 'x,y'", "run", "--once")
    assert sorted(line.rpartition(" in ")[0] for line in result.stdout.splitlines()) == [
        f"route broken_{name}: 0 received, 0 written, 0 rejected, 0 skipped",
        f"route {name}: 2 received, 0 written, 0 rejected, 0 skipped",
    ]
    assert result.exit_code == 1
    assert result.stderr == f"error: route broken_{name}: the table does not fit\n"

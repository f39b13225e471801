"""The manual's recipes, as the page has them: its routes, its messages and its queries."""

import asyncio
import json
import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from headrace_sandbox.servers import Mosquitto
from headrace_sandbox.traffic.publisher import publish
from tests.support import eventually

PAGE = (Path(__file__).parents[2] / "docs/writer-recipes.md").read_text()


class Recipe(NamedTuple):
    name: str
    route: str
    messages: list
    query: str
    result: list

    @classmethod
    def of(cls, section):
        blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
        [name] = tomllib.loads(blocks["toml"])
        kind, read = ("text", str.encode) if "text" in blocks else ("hex", bytes.fromhex)
        lines = (line.split(" ", 1) for line in blocks[kind].splitlines())
        table = re.search(r"```sql.*?```\n\n((?:\|[^\n]*\n)+)", section, re.DOTALL)[1].splitlines()
        result = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table]
        messages = [(topic, read(payload)) for topic, payload in lines]
        return cls(name, blocks["toml"], messages, blocks["sql"], [result[0], *result[2:]])


RECIPES = {part.partition("\n")[0]: Recipe.of(part) for part in PAGE.split("\n## ")[1:]}


def values_in(payload):
    def count(value):
        inner = value.values() if type(value) is dict else value
        return sum(map(count, inner)) if type(value) in (dict, list) else 1

    return count(json.loads(payload)) if payload[:1] in b"{[" else 1


def rows_of(recipe):
    """A row for each value that was sent, so that nothing is left out."""
    if 'columns = "readings"' in recipe.route:
        return sum(values_in(payload) for _, payload in recipe.messages)
    return {"kepware": 5, "telegraf": 6, "plant": 6}[recipe.name]


def shown(value):
    if type(value) is bool:
        return json.dumps(value)
    return "" if value is None else f"{value:g}" if type(value) is float else str(value)


async def test_each_recipe_stores_all_and_its_query_gives_the_result(db, daemon, serve):
    broker = serve(Mosquitto())  # of its own, for the topics are not the test's to choose
    tables = {each.name: f"{db.table}_{each.name}" for each in RECIPES.values()}
    routes = "\n".join(f'{each.route}table = "{tables[each.name]}"' for each in RECIPES.values())
    writer = daemon("writer", mqtt_url=broker.url, db_url=db.url, routes=routes)
    await writer.start()
    await writer.wait_ready()
    for recipe in RECIPES.values():
        await asyncio.to_thread(publish, broker.url, recipe.messages)

    for recipe in RECIPES.values():
        table = tables[recipe.name]
        await eventually(lambda table=table: db.count(table), rows_of(recipe), interval=0.2)
        rows = await db.fetch(recipe.query.replace(f"FROM {recipe.name}", f"FROM {table}"))
        assert [list(rows[0]), *([*map(shown, row.values())] for row in rows)] == recipe.result
    assert await writer.metric("headrace_records_rejected_total") == 0

    host = "tags['host']" if db.is_crate else "tags->>'host'"
    assert f"`{host} = 'web1'`" in PAGE
    assert len(await db.fetch(f"SELECT 1 FROM {tables['telegraf']} WHERE {host} = 'web1'")) == 6

"""The examples of the enricher's pages, with the pages' own data, settings and commands."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.enricher.site import once, settings

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, heading):
    """The fenced blocks between this heading and the next."""
    text = re.split(rf"\n#+ {re.escape(heading)}\n", (DOCS / page).read_text())[1]
    return re.findall(r"```\w*\n(.*?)```", re.split(r"\n##+ ", text)[0], re.DOTALL)


def own(site, routes):
    """The routes with this test's database, and with indices whose names start with its name."""
    routes = re.sub(r'^(\[|es_index = ")', rf"\g<1>{site.name}-", routes, flags=re.MULTILINE)
    return routes.replace('"shop"', f'"{site.name}"')


def as_on_the_page(site, output):
    """With the page's names, and without documents, times and the lines that show progress."""
    output = output.replace(f"{site.name}-", "").replace(site.name, "shop")
    output = re.sub(r"(^  .*\n)+", "  { … }\n", output, flags=re.MULTILINE)
    return re.sub(r"^.*%.*\n|-\d{8}-\d{6}", "", output, flags=re.MULTILINE).splitlines()


async def run_commands(daemon, script):
    lines = [shlex.split(line, comments=True) for line in script.splitlines()]
    commands = [words[1:] for words in lines if words[0] == "headrace-enricher"]
    assert commands
    for command in commands:
        result = await daemon.run(*command)
        assert result.code == 0, result.output


async def run_transcript(site, daemon, transcript):
    """What the command prints, and what the page says that it prints."""
    command, *shown = as_on_the_page(site, transcript)
    result = await daemon.run(*shlex.split(command)[2:])
    return as_on_the_page(site, result.stdout), shown


@pytest.fixture
def shop(site):
    documents = json.loads(blocks("enricher.md", "Example: a shop")[0])
    site.save(*documents)
    return {each["_id"]: each for each in documents}


async def test_the_shop_and_what_verify_and_explain_say_of_it(site, shop, enricher):
    _, routes, script, indexed = blocks("enricher.md", "Example: a shop")
    daemon = enricher(routes=own(site, routes), es_index=None)

    await run_commands(daemon, script)
    assert site.documents("-orders") == json.loads(indexed)

    site.save(shop["salt"] | {"name": "Rock salt"})
    printed, shown = await run_transcript(site, daemon, *blocks("indices.md", "Explain"))
    assert printed == shown

    stamped = site.es("GET", "-orders/_doc/order:1")["_source"]
    stamped["headrace"]["id"] = "order:3"
    site.es("PUT", "-orders/_doc/order:3", stamped)
    site.es("DELETE", "-orders/_doc/order:1")
    printed, shown = await run_transcript(site, daemon, *blocks("enricher.md", "Verify"))
    assert printed == shown


async def test_each_route_of_the_common_tasks(site, shop, enricher):
    tasks = {
        "products": blocks("enricher.md", "Choosing documents"),
        "customers": blocks("enricher.md", "Choosing fields and ids"),
        "deliveries": blocks("enricher.md", "Joins"),
    }
    routes = [route for route, _ in tasks.values()] + blocks("enricher.md", "Routes")

    await once(enricher(routes=own(site, "\n".join(routes)), es_index=None))

    for index, (_, indexed) in tasks.items():
        assert site.documents(f"-{index}") == json.loads(indexed)
    assert set(site.documents("-everything")) == set(shop)
    assert set(site.documents("-products-v2")) == {"flour", "salt"}


async def test_changing_the_mapping(site, enricher):
    [route] = blocks("indices.md", "The mapping")
    daemon = enricher(routes=own(site, route), es_index=None)
    site.save({"_id": "order:1", "type": "order", "status": "new"})
    unmapped = own(site, route.partition("mapping.")[0])
    assert (await daemon.run("rebuild", routes=unmapped)).code == 0
    await once(daemon, routes=unmapped)

    [transcript] = blocks("indices.md", "Changing the mapping")
    (*printed, _totals), shown = await run_transcript(site, daemon, transcript)

    assert printed == shown


async def test_the_company_register(site, enricher):
    database, loaded, script, filled = blocks("sweep.md", "Example: a company register")
    site.save(*json.loads(database))
    site.index(*json.loads(loaded).values())

    await run_commands(enricher(), script)

    assert site.documents() == json.loads(filled)


async def test_keys_and_markers_of_ones_own(site, enricher):
    database, loaded, routes, filled = blocks("sweep.md", "Keys and markers")
    site.save(*json.loads(database))
    site.index(*({"_id": k} | each for k, each in json.loads(loaded).items()), suffix="-orders")

    await once(enricher(routes=own(site, routes), es_index=None))

    assert site.documents("-orders") == json.loads(filled)


def test_the_marker_null_as_json_text():
    fill = re.search(r"`fill = '(.*?)'`", (DOCS / "sweep.md").read_text())[1]
    assert settings(key_field="customer_id", fill=fill).fill["buyer.name"].markers == [None]

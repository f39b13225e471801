"""The two examples at the top of docs/enricher.md, with the page's data, settings and commands."""

import json
import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/enricher.md").read_text()


def blocks(title):
    section = PAGE.partition(f"\n## Example: {title}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


async def run_commands(daemon, script):
    lines = [shlex.split(line, comments=True) for line in script.splitlines()]
    commands = [words[1:] for words in lines if words[0] == "headrace-enricher"]
    assert commands
    for command in commands:
        result = await daemon.run(*command)
        assert result.code == 0, result.output


async def test_the_shop(site, enricher, tmp_path):
    database, routes, script, indexed = blocks("a shop")
    site.save(*json.loads(database))
    routes = routes.replace("[orders]", f"[{site.name}]").replace('"shop"', f'"{site.name}"')
    (tmp_path / "shop.toml").write_text(routes)

    await run_commands(enricher(routes_file=tmp_path / "shop.toml"), script)

    assert site.documents() == json.loads(indexed)


async def test_the_company_register(site, enricher):
    database, loaded, script, filled = blocks("a company register")
    site.save(*json.loads(database))
    site.index(*json.loads(loaded).values())

    await run_commands(enricher(), script)

    assert site.documents() == json.loads(filled)

import json

import pytest

from headrace_harvester.hosts.globs import parse_glob
from headrace_harvester.hosts.sources import Labelled
from headrace_harvester.parse.labels import Labels
from tests.harvester.support import once, write

COLUMNS = {
    "site": {"type": "text", "from": "@labels.site"},
    "rack": {"type": "int", "from": "@labels.rack"},
}


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("/a/app.log", "a"),
        ("/b/app.log.1", "b"),
        ("/b/app-2024-03-01.log.gz", "b"),
        ("/b/old/app.log.2.gz", "b"),
        ("/b/other.log", "any"),
        ("/c/unknown.txt", None),
    ],
)
def test_a_file_has_the_labels_of_the_source_that_leads_to_it(path, role):
    globs = {"/a/app.log": "a", "/b/app.log": "b", "/b/o*.log": "any"}
    sources = [Labelled("web", parse_glob(g), {"site": "x", "role": r}) for g, r in globs.items()]
    labels = Labels([Labelled("db", parse_glob("/**"), {"site": "y"}), *sources])
    assert labels.of("web", path) == {"site": "x"} | ({"role": role} if role else {})


def test_parse_shows_labels_and_refuses_one_that_no_source_has(parse):
    sources = [
        {"url": "sftp://a/x.log", "labels": {"site": "berlin"}},
        {"url": "sftp://b/logs/sample*", "labels": {"site": "paris", "rack": 7}},
    ]
    assert parse("a\n", columns=COLUMNS, sources=sources).rows == [
        {"message": "a", "site": "paris", "rack": 7}
    ]
    assert parse("a\n", sources=sources, skip={"@labels.site": "paris"}).rows == []
    assert parse("a\n", columns=COLUMNS).rows == [{"message": "a", "site": None, "rack": None}]
    refused = parse("a\n", columns=COLUMNS, sources=sources[:1])
    assert (refused.exit_code, refused.stderr) == (
        78,
        "error: HARVESTER_SOURCES: no source has the label 'rack' that @labels.rack reads: "
        "there are site\n",
    )


async def test_run_and_replay_give_each_source_its_labels(harvester, pg, sshd):
    write(sshd.root / "shop.log", ["n=1", "m=2"])
    write(sshd.root / "api.log", ["n=3"])
    sources = [
        {"url": sshd.source("shop.log"), "labels": {"site": "berlin", "rack": 7}},
        {"url": sshd.source("api.log"), "labels": {"site": "paris"}},
    ]
    follower = harvester(
        pg, sources=json.dumps(sources), format="regex", pattern="n=(?<n>.)", columns=COLUMNS
    )
    assert (await follower.run("check", sources=sshd.source())).code == 78
    await once(follower)
    elsewhere = json.dumps([sources[0] | {"url": "sftp://127.0.0.1:1/shop.log"}])
    await follower.run("replay", pattern="=(?<n>.)", sources=elsewhere)
    assert await pg.count() == 2
    await follower.run("replay", pattern="=(?<n>.)")
    assert sorted((row["n"], row["site"], row["rack"]) for row in await pg.rows()) == [
        ("1", "berlin", 7),
        ("2", "berlin", 7),
        ("3", "paris", None),
    ]

"""MAPPING, and the limit on an index's fields."""

import pytest

from headrace.errors import BadSettings
from headrace_enricher.search import Shape
from headrace_enricher.search.room import Room
from tests.enricher.site import findings, logged, once, rejects, settings

MAPPING = {
    "settings": {
        "number_of_shards": 2,
        "analysis": {"normalizer": {"folded": {"type": "custom", "filter": ["lowercase"]}}},
    },
    "mappings": {
        "dynamic": "strict",
        "_meta": {"team": "shop"},
        "properties": {
            "code": {"type": "keyword", "normalizer": "folded", "index": True},
            "size.width": {"type": "float"},
        },
    },
}


def remedy(path, example):
    return (
        f"the keys of '{path}' look like ids, such as '{example}', and would use up the index's"
        f" limit of 1,000 fields: leave '{path}' out with ENRICHER_OMIT, or map it as"
        ' {"enabled": false} in ENRICHER_MAPPING and run `rebuild`. If they are real fields, raise'
        " index.mapping.total_fields.limit"
    )


async def test_a_created_index_has_the_mapping_and_our_stamp(site, copier):
    site.save({"_id": "a", "code": "AB", "size": {"width": 1.5}}, {"_id": "b", "code": "x"})
    await once(copier, mapping=MAPPING)
    site.remove("b")
    result = await once(copier, mapping=MAPPING)

    assert not [line for line in result.stderr.splitlines() if "ENRICHER_MAPPING" in line]
    assert site.es("POST", "/_count", {"query": {"term": {"code": "ab"}}})["count"] == 1
    assert set(site.documents()) == {"a"}
    created = site.es("GET")[site.name]
    assert created["settings"]["index"]["number_of_shards"] == "2"
    assert created["mappings"]["_meta"]["team"] == "shop"

    fields = MAPPING["mappings"]["properties"] | {"size.width": {"type": "double"}}
    changed = {
        "settings": MAPPING["settings"] | {"number_of_shards": 3},
        "mappings": MAPPING["mappings"] | {"properties": fields},
    }
    difference = (
        f"{site.name} differs from ENRICHER_MAPPING, which shapes only a new index"
        " (size.width.type is float, not double; index.number_of_shards is 2, not 3):"
        " `rebuild --replace` applies it"
    )
    assert findings(await copier.run("check", mapping=changed), "warn") == [
        f"mapping: {difference}"
    ]
    assert logged(await once(copier, mapping=changed), difference)


async def test_a_bad_mapping_fails_check_with_the_reason_and_creates_nothing(site, copier):
    site.save({"_id": "a", "code": "x"})
    unknown = {"mappings": {"properties": {"code": {"type": "txet"}}}}
    [finding] = findings(await copier.run("check", mapping=unknown))
    assert "type [txet]" in finding
    assert finding.startswith("mapping: ENRICHER_MAPPING: the search cluster refuses it (")
    lossy = {"mappings": {"_source": {"excludes": ["code"]}}}
    assert (await copier.run("run", "--once", mapping=lossy)).code == 78
    strict = {"mappings": {"dynamic": "strict"}}
    assert findings(await copier.run("check", mapping=strict)) == [
        f"mapping: the strict mapping of {site.name} lacks code, so documents would be rejected:"
        " map those fields, or leave them out of ENRICHER_FIELDS"
    ]
    assert site.es("GET", "*") == {}

    await once(copier)
    [finding] = findings(await copier.run("check", mapping=unknown))
    assert "type [txet]" in finding


@pytest.mark.parametrize(
    ("mappings", "problem"),
    [
        ('{"properties": {"headrace.id": {}}}', "the field headrace is reserved, and sync maps it"),
        ('{"properties": {"a": "text"}}', "properties must give each field an object"),
        ('{"dynamic_templates": 1}', "dynamic_templates must be a list of objects"),
    ],
)
def test_a_mapping_that_ours_cannot_be_added_to_is_refused(mappings, problem):
    with pytest.raises(BadSettings, match=problem):
        settings(mode="sync", mapping=f'{{"mappings": {mappings}}}')
    with pytest.raises(BadSettings, match="must lie inside `settings` or `mappings`"):
        settings(mode="sync", mapping=mappings)


async def test_keys_that_are_ids_leave_room_for_the_other_documents(site, copier):
    site.save({"_id": "wide", "votes": {f"u{n}": 1 for n in range(990)}})
    assert findings(await copier.run("check")) == [
        f"fields: 'wide' is rejected, since {remedy('votes', 'votes.u989')}"
    ]
    few = [{"_id": f"few{n}", "seen": {f"u{n}-{i}": "x" for i in range(20)}} for n in range(40)]
    site.save(*few)
    result = await once(copier)
    assert set(rejects(result).values()) == {"too_many_fields"}
    details = {each["id"]: each["detail"] for each in logged(result, "document rejected")}
    assert details["wide"] == remedy("votes", "votes.u989")

    site.save({"_id": "plain", "address2": {"zip": 1}, **{f"new_{n}": "x" for n in "abcdefghij"}})
    assert rejects(await once(copier)) == {}
    assert site.get("plain")

    closed = {"mappings": {"properties": {name: {"enabled": False} for name in ("votes", "seen")}}}
    assert (await copier.run("rebuild", "--replace", mapping=closed)).code == 0
    assert len(site.documents()) == 42


@pytest.mark.parametrize(
    ("document", "path", "end"),
    [
        (lambda n: {"by": {f"user{n}": {"at": 1, "note": "x"}}}, "of 'by'", 750),
        (lambda n: {"by": [{chr(0x4E00 + n): 1}]}, "of 'by'", 950),
        (lambda n: {f"a.{n}.b": 1}, "of 'a'", 750),
        (lambda n: {f"2024-{n}": 1}, "at the top of the document", 950),
        (lambda n: {chr(0x4E00 + 60 * n + i): 1 for i in range(60)}, "at the top", 950),
    ],
)
def test_a_crowd_of_keys_ends_where_the_reserve_begins(document, path, end):
    room, used = Room(Shape("index", {"settings": {"index.uuid": ""}})), 0
    for number in range(1000):
        if objection := room.objection(fields := room.newcomers(document(number))):
            break
        room.add(fields)
        used += sum(fields.values())

    assert objection.startswith(f"the keys {path} ")
    assert end - 60 <= used <= end
    assert room.objection(room.newcomers({"ordinary": {"street1": "x", "street2": "y"}})) is None


def texts(name, count):
    return {name(number): "x" for number in range(count)}


def word(number):
    return chr(0x4E00 + number)


async def test_real_fields_may_fill_most_of_the_limit(site, copier):
    numbered = "f{}".format
    keywords = [{"all": {"match_mapping_type": "string", "mapping": {"type": "keyword"}}}]
    answers = {"properties": {numbered(n): {"type": "keyword"} for n in range(800)}}
    cases = {
        "wide": ({}, texts(numbered, 450)),
        "words": ({}, {"specs": texts(word, 450)}),
        "mixed": ({}, {"specs": texts(word, 300), "sizes": texts(numbered, 100)}),
        "keywords": ({"dynamic_templates": keywords}, texts(word, 900)),
        "filled": ({"properties": {"answers": answers}}, {"answers": texts(numbered, 850)}),
    }
    for name, (mappings, document) in cases.items():
        site.es("PUT", f"-{name}", {"mappings": mappings})
        site.save({"_id": name, "case": name, **document})
    routes = "".join(f'[{site.name}-{name}]\nselect.case = "{name}"\n' for name in cases)

    assert rejects(await once(copier, routes=routes, es_index=None)) == {}
    assert [list(site.documents(f"-{name}")) for name in cases] == [[name] for name in cases]


def test_an_index_that_ignores_fields_beyond_its_limit_rejects_none():
    lenient = {"index.uuid": "", "index.mapping.total_fields.ignore_dynamic_beyond_limit": "true"}
    room = Room(Shape("index", {"settings": lenient}))
    assert room.objection(room.newcomers({"votes": texts(str, 2000)})) is None


async def test_check_adds_up_the_keys_of_many_documents_and_of_the_index(site, copier):
    site.save(*({"_id": f"d{n:03}", "seen": {f"u{n:03}": "x"}} for n in range(400)))
    [finding] = findings(await copier.run("check"))
    assert finding.partition(" since ")[2].startswith("the keys of 'seen' look like ids")

    full = {f"u{n:03}": {"type": "double"} for n in range(900)}
    site.es("PUT", "", {"mappings": {"properties": {"votes": {"properties": full}}}})
    assert findings(await copier.run("check", omit="seen"), "warn") == [
        f"fields: in {site.name}, {remedy('votes', 'votes.u000')}"
    ]

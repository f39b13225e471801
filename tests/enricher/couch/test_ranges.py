import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.runtime.lifecycle import Run
from headrace.settings import Environment
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Couch
from headrace_enricher.settings import EnricherSettings

chance = random.Random(1)
IDS = {
    "hex": [f"{chance.getrandbits(128):032x}" for _ in range(1200)],
    "one long prefix": [f"{'org.example/' * 40}{number:09}" for number in range(1200)],
    "skewed": ["!", "Z", "\U0010ffff", *(f"m:{number**3}" for number in range(1200))],
    "other scripts": [f"{word}{n}" for word in ("会社", "я", "🙂", "\uffee") for n in range(300)],
}


@given(st.lists(st.text(), min_size=2, max_size=2, unique=True).map(sorted))
def test_the_middle_of_two_ids_parts_them(ids):
    middle = ranges.between(*ids)
    assert ids[0] < middle <= ids[1]
    assert middle.encode()


@pytest.mark.parametrize("kind", IDS)
async def test_ranges_are_even_and_cover_each_id_once(couchdb, name, kind):
    database = f"{name}/a+b"
    path = f"/{name}%2Fa%2Bb"
    couchdb.request("PUT", path)
    couchdb.request("POST", f"{path}/_bulk_docs", {"docs": [{"_id": each} for each in IDS[kind]]})
    variables = {"COUCH_URL": couchdb.url, "COUCH_DB": database, "ES_URL": couchdb.url}
    environment = Environment({f"ENRICHER_{key}": value for key, value in variables.items()})
    run = Run(once=True, retry_budget=10)

    async with run.process.cleanup:
        couch = Couch(environment.load(EnricherSettings), run)
        parts = [
            [each["_id"] async for page in ranges.pages(couch, part) for each in page.documents]
            for part in await ranges.split(couch, len(IDS[kind]), 4)
        ]

    assert [each for part in parts for each in part] == sorted(IDS[kind])
    assert [len(part) for part in parts] == pytest.approx([300] * 4, abs=15)

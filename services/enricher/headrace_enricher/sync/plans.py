"""What the index should hold for a document, and why. For commands that only look.

The mirror takes the same three steps: `Projection.read`, `Parents.of` and `Projection.source`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.errors import SetAside
from headrace_enricher.couch.client import Couch
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.rules.joins import listed
from headrace_enricher.rules.parents import Parents
from headrace_enricher.sync.projection import Indexable, Projection, Reading


class Joined(NamedTuple):
    name: str  # FILL for the join of KEY_* and FILL
    key: str  # the path or template that it reads
    parent_ids: list[str]  # in the keys' order; empty if the document has no key
    missing: list[str]


class Plan(NamedTuple):
    couch_id: str
    reading: Reading
    joins: Sequence[Joined] = ()
    source: Document | None = None  # our fields, stamped; None unless `reading` is an `Indexable`


async def plans(projection: Projection, couch: Couch, documents: Sequence[Document]) -> list[Plan]:
    """One for each document, in their order. It waits while CouchDB is away, and logs nothing."""
    readings = await projection.read(documents)
    indexables = [each for each in readings.values() if isinstance(each, Indexable)]
    made = await _joined(projection, Parents(couch, projection.joins), indexables)
    return [made.get(each["_id"]) or Plan(each["_id"], readings[each["_id"]]) for each in documents]


async def _joined(
    projection: Projection, parents: Parents, indexables: Sequence[Indexable]
) -> dict[str, Plan]:
    try:
        inherited = await parents.of(projection.wanted(indexables))
    except TooLarge as error:
        if not (middle := len(indexables) // 2):
            return {each.couch_id: Plan(each.couch_id, error) for each in indexables}
        first = await _joined(projection, parents, indexables[:middle])
        return first | await _joined(projection, parents, indexables[middle:])
    made = {}
    for each in indexables:
        joins = [
            Joined(join.name, join.key, [*listed(ids)], [i for i in listed(ids) if i not in found])
            for join, ids, found in zip(projection.joins, each.parent_ids, inherited, strict=True)
        ]
        source = projection.source(each, inherited)
        if isinstance(source, SetAside):
            made[each.couch_id] = Plan(each.couch_id, source, joins)
        else:
            made[each.couch_id] = Plan(each.couch_id, each, joins, source)
    return made

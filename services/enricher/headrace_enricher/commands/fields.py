"""What `check` learns of the field limit: whether a sample's keys would use it up."""

from contextlib import aclosing

from headrace.cli.checks import Report
from headrace.errors import quote
from headrace_enricher.commands.database_pages import DatabasePages
from headrace_enricher.couch.client import Couch
from headrace_enricher.search import Shape
from headrace_enricher.search.room import Room
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync.plans import plans
from headrace_enricher.sync.projection import Projection

MOST_READ = 20_000


async def room_for_fields(
    settings: EnricherSettings, couch: Couch, shape: Shape, report: Report
) -> None:
    """It adds up the fields of the documents as `sync` would, in the index that is or will be."""
    room, projection, read = Room(shape), Projection(settings), 0
    if complaint := room.complaint():
        report.warn("fields", f"in {shape.name}, {complaint}")
    async with aclosing(DatabasePages(couch).read()) as pages:
        async for documents in pages:
            for plan in await plans(projection, couch, documents):
                if not (fields := room.newcomers(plan.source or {})):
                    continue
                if objection := room.objection(fields):
                    report.fail("fields", f"{quote(plan.couch_id)} is rejected, since {objection}")
                    return
                room.add(fields)
            if (read := read + len(documents)) >= MOST_READ:
                return

"""`suggest`: from a database or from files to a routes file that was tried on the sample."""

import asyncio
from collections.abc import Sequence
from typing import IO

from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace.settings import Environment
from headrace.suggest import Suggestion, sampled, say
from headrace_enricher.settings import SourceSettings
from headrace_enricher.suggest.database import Database
from headrace_enricher.suggest.files import Files
from headrace_enricher.suggest.routes import routes_for
from headrace_enricher.suggest.sample import Sample, Source
from headrace_enricher.suggest.trial import try_out


def suggest(environment: Environment, files: Sequence[IO[bytes]]) -> Suggestion:
    async def from_database(settings: SourceSettings, run: Run) -> Suggestion:
        database = Database(settings, run)
        await database.list_ids()
        return await _suggest(database, settings.couch_db, environment)

    if not files:
        return sampled(environment, SourceSettings, from_database)
    name = environment.variables.get(f"{SourceSettings.prefix}COUCH_DB")
    return asyncio.run(_suggest(Files(files), name, environment))


async def _suggest(source: Source, database: str | None, environment: Environment) -> Suggestion:
    if not source.ids:
        raise Stop(f"{source.name} has no documents, so there is nothing to suggest")
    say(f"sampling the {source.total:,} documents in {source.name}")
    sample = Sample(source)
    await sample.take()
    if not sample.documents:
        raise Stop("\n".join([f"no document of {source.name} could be read", *source.notes]))
    say(f"looking for types and joins in {len(sample.documents):,} of them")
    suggestion = await routes_for(sample, database)
    await try_out(suggestion, sample, environment)
    return suggestion

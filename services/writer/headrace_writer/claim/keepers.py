"""Which routes a spool may belong to. Each route asks on its own, and gets the same answer."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

from headrace.errors import HeadraceError
from headrace.runtime.lifecycle import Run
from headrace.sql.database import Database
from headrace.sql.table import inspect
from headrace_writer import topics
from headrace_writer.settings import WriterSettings
from headrace_writer.spool.file import peek
from headrace_writer.spool.folder import Found

BRIEFLY = 3.0  # seconds for the database, which must not keep a route from spooling


class Keepers:
    def __init__(self, settings: WriterSettings, run: Run, database: Database) -> None:
        self._settings, self._database = settings, database
        routes = cast(Sequence[WriterSettings], run.process.routes)
        self.routes = [each for each in routes if each.spool_folder == settings.spool_folder]

    async def of(self, found: Found) -> list[str]:
        """The routes' names. There are several if nothing shows which of them it is."""
        routes = [each for each in self.routes if _is_plainly_of(found, each)]
        routes = routes or await self._heirs(found)
        return [each.route for each in routes]

    async def _heirs(self, found: Found) -> list[WriterSettings]:
        """Of a spool that a lone writer left, or that was made under other settings."""
        routes = [each for each in self.routes if _may_inherit(found, each)]
        if owner := found.owner:
            if same := [each for each in routes if each.route and each.route == owner.route]:
                return same
            routes = [each for each in routes if found.table in spellings(each)]
            routes = _prefer(routes, lambda each: each.spelling == owner.spelling)
            return _prefer(routes, lambda each: sorted(each.mqtt.topics) == owner.topics)
        # With no note, a spool that a user named has only its filters to show whose it was.
        filters = await asyncio.to_thread(_filters_of, found) if routes else set()
        routes = [each for each in routes if not each.client_id or {*each.mqtt.topics} == filters]
        routes = _prefer(routes, lambda each: {*each.mqtt.topics} == filters)
        return await self._whose_table_exists(routes) if len(routes) > 1 else routes

    async def _whose_table_exists(self, routes: list[WriterSettings]) -> list[WriterSettings]:
        if all(each.db == self._settings.db for each in routes):
            with suppress(Exception):  # the pipeline, or `check`, reports why it is away
                async with asyncio.timeout(BRIEFLY), self._database.session() as session:
                    return [each for each in routes if await inspect(session, each.table)] or routes
        return routes


def spellings(route: WriterSettings) -> list[str]:
    """The ways to write a route's table, best first."""
    short = route.spelling.table
    return [str(route.table), short, f"public.{short}", f"doc.{short}"]


def _is_plainly_of(found: Found, route: WriterSettings) -> bool:
    if route.client_id:
        return found.client_id == route.client_id
    return bool(found.owner and not found.owner.is_named and found.owner.spelling == route.spelling)


def _may_inherit(found: Found, route: WriterSettings) -> bool:
    if route.client_id:
        return found.client_id == route.mqtt.client_id
    return not (found.owner and found.owner.is_named) and found.table in spellings(route)


def _prefer(
    routes: list[WriterSettings], is_better: Callable[[WriterSettings], bool]
) -> list[WriterSettings]:
    return list(filter(is_better, routes)) or routes


def _filters_of(found: Found) -> set[str]:
    with suppress(HeadraceError):  # it is reported as an orphan
        if contents := peek(found.path):
            return set(map(topics.unshared, contents.subscriptions))
    return set()

"""Spools that no route will empty, and sessions that go on queueing for nobody."""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from headrace.errors import HeadraceError
from headrace.runtime.lifecycle import Run
from headrace_writer import topics
from headrace_writer.claim.keepers import Keepers
from headrace_writer.settings import WriterSettings
from headrace_writer.spool.file import Contents, peek
from headrace_writer.spool.folder import Found, spools_in
from headrace_writer.spool.owner import Owner, owner_path


@dataclass(frozen=True)
class Orphan:
    description: str  # with the remedy
    is_urgent: bool  # or else it may well belong to a writer that runs now and then


async def find_orphans(ours: Path, run: Run, keepers: Keepers) -> list[Orphan]:
    """Those that this route is to report, so that each is reported once.

    Only a route itself knows whether it passed over a spool that seems to be its own. A spool that
    seems to be nobody's falls to the first route that asks.
    """
    first = run.process.shared((find_orphans, ours.parent), lambda: run.route)
    orphans = []
    for found in spools_in(ours.parent):
        if found.path != ours and next(iter(await keepers.of(found)), first) == run.route:
            orphans.append(await asyncio.to_thread(_as_orphan, found, keepers.routes))
    return [each for each in orphans if each]


def _as_orphan(found: Found, routes: Sequence[WriterSettings]) -> Orphan | None:
    try:
        contents = peek(found.path)
    except HeadraceError as error:
        return Orphan(str(error), is_urgent=False)
    if contents is None:
        return None
    owner = found.owner
    has_left = bool(owner and owner.route and all(owner.route != each.route for each in routes))
    was_replaced = any(_was_replaced(found, contents, Owner.of(each)) for each in routes)
    if not (contents.messages or was_replaced or has_left):
        return None
    is_foreign = owner.is_named if owner else not found.table
    is_foreign &= all(found.client_id != each.mqtt.client_id for each in routes)
    may_return = is_foreign or bool(owner and owner.is_drained)
    is_urgent = bool(contents.messages) or (was_replaced and not may_return)
    return Orphan(_describe(found, contents, has_left=has_left), is_urgent)


def _was_replaced(found: Found, contents: Contents, wanted: Owner) -> bool:
    """Whether its session is on topics that a route now takes to the same database."""
    if owner := found.owner:
        ours, theirs = (
            (each.broker, each.spelling.servers, each.spelling.database) for each in (wanted, owner)
        )
        if ours != theirs:
            return False
    filters = map(topics.unshared, contents.subscriptions)
    return any(topics.overlap(*pair) for pair in product(filters, wanted.topics))


def _describe(found: Found, contents: Contents, *, has_left: bool) -> str:
    target = found.owner.spelling if found.owner else found.table and f"the table {found.table}"
    if found.owner and has_left:
        route = found.owner.route
        remedy = (
            f"put the route {route} back in the routes file, and run "
            f"`headrace-writer run --once --route {route}`"
        )
    else:
        variables = {"WRITER_TABLE": found.table, "WRITER_MQTT_CLIENT_ID": found.client_id}
        given = " ".join(f"{name}={shlex.quote(text)}" for name, text in variables.items() if text)
        remedy = f"run `{given} headrace-writer run --once` with that writer's other settings"
    return (
        f"no writer uses the spool {found.path}, which holds {contents.messages:,} messages for "
        f"{target or 'a table that it does not name'}, and its session at the broker may hold "
        f"more. To write them, {remedy}. To give them up, delete the spool and "
        f"{owner_path(found.path).name}"
    )

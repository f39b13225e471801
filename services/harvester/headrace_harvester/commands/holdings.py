"""Which loaded files have certain paths now, and whether their host still has all of their bytes.

Files may have been rotated since the last poll. So they are identified as a poll would do it, in
a catalog that is never stored.
"""

import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from headrace_harvester.commands.check import require_loadable
from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.hosts.globs import Glob, matches_any
from headrace_harvester.hosts.sources import Host
from headrace_harvester.identity import backlog, outcome
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.departures import Departures
from headrace_harvester.identity.digests import Excerpts
from headrace_harvester.identity.evidence import Measure, Opened, may_hold
from headrace_harvester.identity.history import History
from headrace_harvester.identity.verdict import MOST_PUT_OFF, Later
from headrace_harvester.parse.formats import Format
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.records.source import SourceFiles
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.files import ReadAhead
from headrace_harvester.sftp.listing import Listed, Listing, list_files
from headrace_harvester.sftp.sftp import Changed, Missing, Sftp, Unreadable
from headrace_harvester.sink.stored import LedgerRow

CHUNKS_AHEAD = 4
GONE = "no longer has the bytes that were loaded from it"
MOVING = "is being rotated: try again"


@dataclass
class Holdings:
    """Of one host."""

    files: list[LedgerRow] = field(default_factory=list)  # each with the path that it has now
    has_new: bool = False  # a file that matches has not been loaded yet
    problems: list[str] = field(default_factory=list)
    departed: list[str] = field(default_factory=list)  # had such a path, and are known to be gone


async def find_holdings(
    settings: HarvesterSettings,
    form: Format,
    host: Host,
    sftp: Sftp,
    entries: Sequence[LedgerRow],
    glob: Glob,
) -> Holdings:
    """It reads each of those files whole, and raises only `HostAway`."""
    catalog = Catalog(each.content for each in entries)
    also, _ = Departures().folders_to_search(catalog, Listing(host.globs))
    listing = await list_files(sftp, host.globs, settings.exclude, also, included=host.included)
    history = History(catalog, listing, Excerpts())
    sources = SourceFiles(sftp, listing, ReadAhead(CHUNKS_AHEAD, BusyRoutes()))
    changed = backlog.unread(history)
    for listed in backlog.without_stale(changed, catalog, settings.ignore_older, time.time()):
        with suppress(Missing, Changed, Unreadable, Undecodable):  # the proof meets these again
            await _identify(sources, listed, history)
    found = Holdings(has_new=any(matches_any([glob], path) for path in listing.files))
    for entry in (each for each in entries if each.content.is_tracked):
        before, now = entry.content, catalog.contents[entry.content.slot]
        names = sorted(now.names, key=lambda path: -now.names[path].length)
        holders = list(filter(None, map(listing.get, names)))
        if path := next((each.path for each in holders if matches_any([glob], each.path)), None):
            if problem := await _lack(settings, form, sources, holders[0], before, catalog):
                found.problems.append(f"{host.name}{path} {problem}")
            found.files.append(entry._replace(content=before._replace(path=path)))
        elif not holders and any(matches_any([glob], e) for e in (before.path, *before.names)):
            lines = found.problems if before.names else found.departed
            lines.append(f"{host.name}{before.path} {GONE}")
    return found


async def _identify(sources: SourceFiles, listed: Listed, history: History) -> None:
    async with aclosing(await sources.open(listed)) as file:
        opened = Opened(
            *(file.path, file.size, file.modified, file.head_marks, file.is_compressed),
            fingerprint=await file.fingerprint() if file.is_compressed else "",
            is_quiet=True,
            put_off=MOST_PUT_OFF,
        )
        verdict = await sources.identify(opened, file, history)
    if not isinstance(verdict, Later):
        outcome.enter(listed, opened, verdict, history)
        history.decided(listed.path)


async def _lack(
    settings: HarvesterSettings,
    form: Format,
    sources: SourceFiles,
    listed: Listed,
    content: Content,
    catalog: Catalog,
) -> str | None:
    """Why this file could not replace the content's rows."""
    end = content.known
    try:
        async with aclosing(await sources.open(listed)) as file:
            measured = await file.measure(Measure(listed.path, content.marks, [end]))
            digest = measured.digests.get(end)
            if not may_hold(measured, content, end) or content.digests.get(end, digest) != digest:
                return GONE
            require_loadable(settings, form, file, catalog)
    except (Missing, Changed):
        return MOVING
    except Unreadable as error:
        return f"cannot be read ({error})"
    except Undecodable as error:
        return str(error)
    return None

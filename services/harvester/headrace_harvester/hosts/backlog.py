"""What a listing and the ledger say is waiting, before any file is opened."""

from collections.abc import Iterable, Sequence

from headrace_harvester.hosts.globs import age_order
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.sftp.listing import Listed

# Times have whole seconds, so a file may change again without a trace for about this long.
CLOCK_STEP = 2.0


def unread(files: Iterable[Listed], catalog: Catalog) -> list[Listed]:
    """The files that are new, changed or unfinished, oldest first."""

    def is_done(file: Listed) -> bool:
        content = catalog.at(file.path)
        if content is None:
            return not file.size
        seen = content.sightings[file.path]
        return seen.done and (seen.size, seen.modified) == (file.size, file.modified)

    waiting = [file for file in files if not is_done(file)]
    return sorted(waiting, key=lambda file: age_order(file.path, file.modified))


def bytes_behind(files: Sequence[Listed], catalog: Catalog) -> list[int]:
    """An estimate until they are opened. The size and time of a finished file suggest a rename."""
    contents = catalog.contents.values() if files else ()
    finished = {seen[:2] for each in contents for seen in each.sightings.values() if seen.done}
    return [0 if (f.size, f.modified) in finished else _behind(f, catalog) for f in files]


def _behind(file: Listed, catalog: Catalog) -> int:
    content = catalog.at(file.path)
    if content is None or file.size < (seen := content.sightings[file.path]).size:
        return file.size
    return max(seen.length - content.position.loaded, 0) + file.size - seen.size


def is_stale(file: Listed, catalog: Catalog, age: float | None, now: float) -> bool:
    return age is not None and file.modified < now - age and catalog.at(file.path) is None


def without_stale(
    files: list[Listed], catalog: Catalog, age: float | None, now: float
) -> list[Listed]:
    """An old file stays in if it may be a tracked one under a new name, which only a read tells."""
    if age is None:
        return files
    oldest = min((content.modified for content in catalog.contents.values()), default=now)
    return [f for f in files if f.modified >= oldest or not is_stale(f, catalog, age, now)]

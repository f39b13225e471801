"""What a listing and the ledger say is waiting, before any file is opened."""

from collections.abc import Sequence

from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import (
    age_order,
    family,
    generation,
    has_inserted_number,
    uncompressed,
    with_number,
)
from headrace_harvester.sftp.listing import Listed

# Times have whole seconds, so a file may change again without a trace for about this long.
CLOCK_STEP = 2.0
MOST_EQUAL = 16  # generations in a row


def unread(history: History) -> list[Listed]:
    """The files that are new, changed or unfinished, in the order in which to identify them."""
    listing = history.listing
    files = [file for file in listing.files.values() if not _is_done(file, history)]
    others = (file for file in listing.beside.values() if not _is_done(file, history))
    files += [file for file in others if _is_followed(file, history)]
    history.doubted = _equal_generations(files, history)
    files = list({*files, *filter(None, map(listing.get, history.doubted))})
    written = _times_written(files)
    return sorted(files, key=lambda file: _order(file, written[file.path], history))


def _is_followed(file: Listed, history: History) -> bool:
    log = history.log_of(file.path)
    if log is None or not file.size:
        return False
    if uncompressed(file.path) == file.path or history.catalog.at(file.path):
        return True
    # An old plain copy is noted, since compressing may renew its time. A compressed one keeps it.
    live = history.listing.get(log)
    since = history.tracked_since(log) or (live.modified if live else 0)
    return file.modified >= since


def _is_done(file: Listed, history: History) -> bool:
    content = history.catalog.at(file.path)
    if content is None or (content.is_left_out and file.path in history.listing.files):
        return False
    seen = content.names[file.path]
    return seen.done and (seen.size, seen.modified) == (file.size, file.modified)


def _equal_generations(files: Sequence[Listed], history: History) -> set[str]:
    """Where two generations have one size and time, a listing does not show that they moved up."""
    found = set()
    for file in files:
        counted = generation(file.path)
        if counted is None or (counted.is_inserted and not history.is_copy(file.path)):
            continue
        last = file
        if uncompressed(file.path) != file.path:  # compressing hides the size and time that it had
            plain = history.listing.get(with_number(uncompressed(file.path), counted.number - 1))
            last = plain or file
        for number in range(counted.number - 1, max(counted.number - MOST_EQUAL, -1), -1):
            path = with_number(last.path, number)
            known = history.catalog.at(path) and history.catalog.seen(path)
            if not known or (known.size, known.modified) != (last.size, last.modified):
                break
            found.add(path)
    return found


def _times_written(files: Sequence[Listed]) -> dict[str, int]:
    """Compressing may renew a file's time. It is still no newer than the generation after it."""
    times = {file.path: file.modified for file in files}
    if all(uncompressed(path) == path for path in times):
        return times
    earliest: dict[str, int] = {}
    for path in sorted(times, key=lambda each: age_order(uncompressed(each), 0), reverse=True):
        if (log := family(path)) != path and not has_inserted_number(
            path
        ):  # such may count up or down
            if uncompressed(path) != path:
                times[path] = min(times[path], earliest.get(log, times[path]))
            earliest[log] = times[path]
    return times


def _order(file: Listed, written: int, history: History) -> tuple[object, ...]:
    """Oldest first, but rotated copies before all others.

    A copy has the best claim to a content that has left its name, and shows that its log is new.
    """
    is_copy = file.path in history.listing.beside or history.is_copy(file.path)
    return not is_copy, *age_order(file.path, written, is_copy=is_copy)


def bytes_behind(files: Sequence[Listed], history: History) -> list[int]:
    """An estimate until they are opened. The size and time of a finished file suggest a rename."""
    catalog = history.catalog
    contents = catalog.contents.values() if files else ()
    moved = {
        seen[:2]
        for each in contents
        for path, seen in each.names.items()
        if seen.done and not history.stays(each, path)
    }

    def is_behind(file: Listed) -> bool:
        is_wanted = file.path in history.listing.files or history.is_missed_generation(file)
        return is_wanted and (file.size, file.modified) not in moved

    return [_behind(file, catalog) if is_behind(file) else 0 for file in files]


def _behind(file: Listed, catalog: Catalog) -> int:
    content = catalog.at(file.path)
    if content is None or file.size < (seen := content.names[file.path]).size or seen.refusal:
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

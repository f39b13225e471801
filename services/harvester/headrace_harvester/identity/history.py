"""The catalog beside one listing: which known files stay where they were, and which have left."""

from collections.abc import Iterable
from functools import cached_property

from headrace_harvester.identity.candidates import Candidates
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.digests import Excerpts
from headrace_harvester.identity.marks import Marks
from headrace_harvester.identity.names import (
    Place,
    folder_of,
    generation,
    has_inserted_number,
    log_name,
    name_of,
    originals,
    place_in_rotation,
)
from headrace_harvester.sftp.listing import Listed, Listing


class History:
    """It serves one poll, and follows the catalog as the poll's files are decided."""

    def __init__(self, catalog: Catalog, listing: Listing, excerpts: Excerpts) -> None:
        self.catalog = catalog
        self.listing = listing
        self.excerpts = excerpts
        self.doubted: set[str] = set()  # names whose size and time do not show what they hold
        self._decided: set[str] = set()
        self._index: Candidates | None = None
        self._before = list(catalog.contents.values())

    def stays(self, content: Content, path: str) -> bool:
        """Whether this name is known to hold the content still, without another look."""
        seen, listed = content.names.get(path), self.listing.get(path)
        if seen is None or listed is None:
            return False
        is_as_seen = (seen.size, seen.modified) == (listed.size, listed.modified)
        return path in self._decided or (is_as_seen and path not in self.doubted)

    def is_read(self, path: str) -> bool:
        """Whether nothing more of this file is to be read."""
        content = self.catalog.at(path)
        if content is None or not self.stays(content, path):
            return False
        seen = content.names[path]
        return not seen.refusal and (content.is_left_out or content.position.loaded >= seen.length)

    def is_unsure(self, content: Content, path: str) -> bool:
        """It seems to stay, but was seen so fresh that another file may have its size and time."""
        is_fresh = not (content.names[path].done or path in self._decided)
        return is_fresh and self.stays(content, path)

    def starting_like(self, path: str, head: Marks) -> list[Content]:
        found = self._candidates().by_start(path, self.listing.real(path), head)
        here = self.catalog.at(path)
        linked = (self.catalog.at(each) for each in self.hard_links(path))
        return self._contents([*found, *(each.slot for each in (here, *linked) if each)])

    def ending_like(self, path: str, end: int, modified: int) -> list[Content]:
        return self._contents(self._candidates().by_end(path, end, modified))

    def has_equal(self, end: int, modified: int) -> bool:
        return self._candidates().has_equal(end, modified)

    def decided(self, path: str) -> None:
        """Call it once the catalog has what became of this file."""
        self._decided.add(path)
        if self._index and (content := self.catalog.at(path)) and content.known:
            seen = content.names[path]
            self._index.take_moved(content.slot, content.marks.get(seen.length, 0), seen.modified)
            self._index.add(content, may_have_moved=False)

    def hard_links(self, path: str) -> list[str]:
        """The other names that may be this very file. SFTP shows only how many names a file has."""
        listed = self.listing.get(path)
        if listed is None or listed.links < 2:
            return []
        steps = (self._by_links.get((listed.links, listed.modified + s), []) for s in (-1, 0, 1))
        alike = [each for step in steps for each in step[:64] if each.path != path]
        return [each.path for each in sorted(alike, key=lambda e: abs(e.size - listed.size))[:8]]

    def log_of(self, path: str) -> str | None:
        """The log that a file outside the glob may be a rotated copy of."""
        if content := self.catalog.at(path):
            return content.log
        logs, folder = self._logs, folder_of(path)
        sources = [
            at for each in {path, self.listing.real(path)} for at in (each, *originals(each))
        ]
        sources.sort(key=len, reverse=True)
        if log := next((logs[each] for each in sources if each in logs), None):
            return log
        sources = [each for each in sources if name_of(each) != name_of(path)]
        if any(each in self.listing.beside for each in sources):
            return None  # its folder has a log of that name, which nobody asked for
        above = folder_of(folder.rstrip("/"))
        return next((logs[at] for each in sources if (at := above + name_of(each)) in logs), None)

    def is_copy(self, path: str) -> bool:
        """Whether it is named as a rotated copy of a file that is listed too."""
        return any(self.listing.get(each) for each in originals(path))

    def is_generation(self, path: str) -> bool:
        """Whether the next rotation counts its number up.

        Without `orders.csv` beside them, `orders-1.csv` and `orders-2.csv` are just two files.
        """
        if (counted := generation(path)) is None:
            return False
        is_a_log = counted.log in self._generations or self.listing.get(counted.log) is not None
        return is_a_log or not counted.is_inserted

    def tracked_since(self, log: str) -> int | None:
        """The modification time that the log had when an earlier poll first listed it."""
        return min((each.since for each in self._generations.get(log, ())), default=None)

    def is_missed_generation(self, file: Listed) -> bool:
        """Whether a new file outside the glob held its log for a while between two polls."""
        log = self.log_of(file.path) or ""
        since = self.tracked_since(log)
        if since is None or file.modified < since:
            return False
        folder, is_doubtful = folder_of(file.path), has_inserted_number(file.path)
        if not is_doubtful and folder == folder_of(log):
            return True
        # Any other name is believed only if this log is known to be rotated in that way.
        latest = self.generations(log)
        copies = (name for each in latest for name in each.names if name != log)
        alike = (has_inserted_number(n) == is_doubtful and folder_of(n) == folder for n in copies)
        return any(alike) or not (is_doubtful or all(each.known for each in latest))

    def may_hold_unread(self, path: str) -> bool:
        """Outside the glob, only if its log has lost a content that was never found again."""
        if path in self.listing.files:
            return True
        log = self.log_of(path) or ""
        return any(c.known and not c.names and c.path == log for c in self.generations(log))

    def generations(self, log: str) -> list[Content]:
        return [self.catalog.contents[each.slot] for each in self._generations.get(log, ())]

    def generation_before(self, path: str) -> tuple[list[str], bool]:
        """The listed names of the one that was rotated before this, and whether none is missing.

        Rotation deletes the oldest first, so between two dates no gap is to be expected.
        """
        places = self._rotations.get(log_name(real := self.listing.real(path)), {})
        own = place_in_rotation(real)

        def written(place: Place) -> int:
            return min(each.modified for each in places[place])

        def is_earlier(place: Place) -> bool:
            """Where numbers have given way to dates, or dates to numbers, only the times tell."""
            if own.kind in (place.kind, "unrotated"):
                return place < own
            return place.kind != "unrotated" and written(place) < written(own)

        latest = {place.kind: place for place in sorted(filter(is_earlier, places))}
        if not (before := max(latest.values(), key=written, default=None)):
            return [], False
        is_alike = own.kind in (before.kind, "unrotated")
        return [each.path for each in places[before]], is_alike and before.number + 1 >= own.number

    @cached_property
    def _generations(self) -> dict[str, list[Content]]:
        """By log, as they were before this poll."""
        found: dict[str, list[Content]] = {}
        for content in self._before:
            if not content.is_left_out:
                found.setdefault(content.log, []).append(content)
        return found

    @cached_property
    def _rotations(self) -> dict[str, dict[Place, list[Listed]]]:
        found: dict[str, dict[Place, list[Listed]]] = {}
        for file in (*self.listing.files.values(), *self.listing.beside.values()):
            real = self.listing.real(file.path)
            places = found.setdefault(log_name(real), {})
            places.setdefault(place_in_rotation(real), []).append(file)
        return found

    @cached_property
    def _logs(self) -> dict[str, str]:
        """Each tracked log, by its name and by the files that it is or was a link to."""
        listing, known = self.listing, self._generations
        logs = {log: log for log in known if log not in listing.files and listing.wants(log)}
        logs |= {path: path for path in listing.files}
        logs |= {c.target: log for log in logs for c in known.get(log, ()) if c.target}
        return logs | {target: log for log, target in listing.targets.items()}

    @cached_property
    def _by_links(self) -> dict[tuple[int, int], list[Listed]]:
        found: dict[tuple[int, int], list[Listed]] = {}
        for file in (*self.listing.files.values(), *self.listing.beside.values()):
            if file.links > 1:
                found.setdefault((file.links, file.modified), []).append(file)
        return found

    def _candidates(self) -> Candidates:
        """Built on demand, since most polls see no new name."""
        if self._index is None:
            self._index = Candidates()
            for content in sorted(self.catalog.contents.values(), key=lambda each: each.modified):
                if content.known:
                    self._index.add(content, may_have_moved=self._may_have_moved(content))
        return self._index

    def _may_have_moved(self, content: Content) -> bool:
        return not content.names or any(
            not self.stays(content, name)
            or (self.is_unsure(content, name) and self.is_generation(name))
            for name in content.names
        )

    def _contents(self, slots: Iterable[int]) -> list[Content]:
        return [
            each for slot in dict.fromkeys(slots) if (each := self.catalog.contents[slot]).known
        ]

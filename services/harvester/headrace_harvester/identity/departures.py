"""Files that have left their names. One listing is too little to call a file gone.

It may have moved between two folders while they were listed, or into a folder that was not.
"""

from collections.abc import Collection

from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import folder_of
from headrace_harvester.sftp.listing import Listing


class Departures:
    def __init__(self) -> None:
        self._missing: set[str] = set()  # names that one listing has lacked
        self._rotated: set[str] = set()  # logs whose last content no listed file holds

    @property
    def are_unconfirmed(self) -> bool:
        return bool(self._missing or self._rotated)

    def folders_to_search(self, catalog: Catalog, wanted: Listing) -> tuple[set[str], set[str]]:
        """The other folders that hold rotated copies, and those whose subfolders may."""
        also = {
            folder_of(path)
            for content in catalog.contents.values()
            for path in content.names
            if path != content.log
            and folder_of(path) != folder_of(content.log)
            and wanted.wants(content.log)
        }
        return also, {folder_of(path) for path in self._rotated}

    def note(
        self, history: History, rotated: Collection[str], now: float, is_complete: bool
    ) -> list[Content]:
        """After a poll's files. Give the contents that are now known to be gone.

        A poll that left files for the next confirms nothing: any of them may hold what is missed.
        """
        if not is_complete:
            self._rotated |= {*rotated}
            return []
        catalog, listing = history.catalog, history.listing
        unlisted = [path for path in catalog.paths if not listing.get(path)]
        missing = {p for p in unlisted if listing.is_gone(p) or catalog.seen(p).refusal}
        for path in missing & self._missing:
            catalog.drop_name(path)
        homeless = [c for c in catalog.contents.values() if not c.names and c.absent_since is None]
        lost = [each for each in homeless if each.path in self._missing]
        for content in lost:
            catalog.mark_absent(content, now)
        self._missing = (missing | {each.path for each in homeless}) - self._missing
        left = (catalog.at(path) for path in (*self._missing, *rotated))
        sought = [c for c in (*left, *homeless) if c and c.known and len(c.names) < 2]
        self._rotated = {c.log for c in sought if c.log in self._missing or c.log in rotated}
        return lost

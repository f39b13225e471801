"""The contents that are known on one host, and the changes that the ledger has yet to get."""

import secrets
from collections.abc import Collection, Iterable

from headrace_harvester.identity.content import Content, Seen

FORGET_AFTER = 30 * 86400


def new_id() -> str:
    return secrets.token_hex(8)


class Catalog:
    """It runs ahead of the ledger, and is thrown away whenever a commit fails."""

    def __init__(self, contents: Iterable[Content] = ()) -> None:
        self.contents: dict[int, Content] = {}
        self._changed: dict[int, Content] = {}
        self._last_slot = 0
        self._by_path: dict[str, int] = {}
        self._by_archive: dict[str, int] = {}
        for content in contents:
            self.put(content)
        self._changed.clear()

    @property
    def paths(self) -> Collection[str]:
        return self._by_path.keys()

    def at(self, path: str) -> Content | None:
        return self.contents.get(self._by_path.get(path, 0))

    def seen(self, path: str) -> Seen:
        return self.contents[self._by_path[path]].names[path]

    def in_archive(self, fingerprint: str) -> Content | None:
        return self.contents.get(self._by_archive.get(fingerprint, 0))

    def new(self, path: str, log: str, since: int, target: str = "") -> Content:
        """It joins the catalog when it is `put`."""
        return Content(self._last_slot + 1, new_id(), path, log, target, since)

    def put(self, content: Content, *, even_if_same: bool = False) -> None:
        """A path that it gains is taken from the content that had it."""
        old = self.contents.get(content.slot)
        if not even_if_same and content == old:
            return
        before = old.names if old else {}
        for path in before.keys() - content.names.keys():
            del self._by_path[path]
        for path in content.names.keys() - before.keys():
            self.drop_name(path)
            self._by_path[path] = content.slot
        for fingerprint in old.archives if old else ():
            self._by_archive.pop(fingerprint, None)
        self._by_archive |= dict.fromkeys(content.archives, content.slot)
        self.contents[content.slot] = self._changed[content.slot] = content
        self._last_slot = max(self._last_slot, content.slot)

    def note(self, content: Content, path: str, seen: Seen) -> None:
        """The file at this path holds the content."""
        is_shorter = 0 < seen.length < content.length  # and says nothing of the later bytes' time
        noted = content._replace(
            path=content.path if content.names else path,
            length=max(content.length, seen.length),
            modified=max(seen.modified, content.modified) if is_shorter else seen.modified,
            names={**content.names, path: seen},
            absent_since=None,
        )
        self.put(noted)

    def drop_name(self, path: str) -> None:
        if content := self.at(path):
            self.put(content.without(path))

    def mark_absent(self, content: Content, now: float) -> None:
        self.put(content._replace(absent_since=now))

    def expired(self, now: float) -> list[Content]:
        """The last slot stays, or its number would be given out twice."""
        return [
            each
            for each in self.contents.values()
            if now - (each.absent_since or now) > FORGET_AFTER and each.slot != self._last_slot
        ]

    @property
    def change_count(self) -> int:
        return len(self._changed)

    def take_changes(self) -> list[Content]:
        changed, self._changed = self._changed, {}
        return list(changed.values())

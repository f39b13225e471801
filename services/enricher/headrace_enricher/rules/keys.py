"""Whose child a document is, and so which replica's."""

import asyncio
import re
from collections.abc import Sequence

from headrace.documents.paths import Blocked, Document, Path
from headrace.errors import SetAside, quote
from headrace.runtime.deadline import match_each
from headrace_enricher.flow.batches import batches
from headrace_enricher.settings import EnricherSettings, path_of

KEYS_AT_ONCE = 200
PAUSE_AFTER_A_RUNAWAY = 0.05

# A parent's CouchDB id, None for a document without a key, or why its key is no use.
ParentId = str | SetAside | None


def as_key(value: object) -> str | None:
    """A text or a whole number as an id. Nothing else names a document."""
    if isinstance(value, str):
        is_unicode = value.isascii() or not re.search("[\ud800-\udfff]", value)
        return value if value and is_unicode else None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if type(value) is int else None


def key_at(document: Document, path: Path) -> object:
    """What stands at the path, or a `SetAside` if something other than an object is in the way."""
    if (value := path.get(document)) is None and isinstance(way := path.find(document), Blocked):
        return SetAside("bad_key", f"{path} leads into {quote(way.value)}, which is no object")
    return value


class Keys:
    def __init__(self, settings: EnricherSettings) -> None:
        self.path, self.field = path_of(settings.key_text), settings.key_name
        self._pattern = re.compile(settings.parent_pattern) if settings.parent_pattern else None
        self._strip = str.maketrans("", "", settings.key_strip)
        self._template = settings.key_template
        self.share = settings.share
        self._key_is_id = settings.mapped_fields.get(self.field, settings.key_text) == "_id"

    async def parent_ids(self, values: Sequence[object]) -> list[ParentId]:
        """Where these values of KEY_FIELD lead. One deadline for many costs less than one each."""
        texts = [as_key(value) or "" for value in values]
        keys, runaways = await _groups(self._pattern, texts) if self._pattern else (texts, [])
        if self._strip:
            keys = [key.translate(self._strip) for key in keys]
        found: list[ParentId] = [
            (self._template.replace("{key}", key) if key else None) if text else self._fault(value)
            for value, text, key in zip(values, texts, keys, strict=True)
        ]
        for position in runaways:
            detail = f"KEY_PATTERN runs out of time on {quote(texts[position])}: simplify it"
            found[position] = SetAside("bad_key", detail)
        return found

    def is_ours(self, key: str) -> bool:
        return self.share.total == 1 or self.share.holds(key)

    @property
    def splits_ids(self) -> bool:
        """Whether a CouchDB id shows, without the body, that it is another replica's."""
        return self.share.total > 1 and self._key_is_id

    async def maybe_ours(self, couch_ids: Sequence[str]) -> Sequence[str]:
        """Those that this replica may have to index, skip or reject."""
        if not self.splits_ids:
            return couch_ids
        return [
            couch_id
            for couch_id, parent_id in zip(couch_ids, await self.parent_ids(couch_ids), strict=True)
            if self.is_ours(parent_id if isinstance(parent_id, str) else couch_id)
        ]

    def is_ours_to_count(self, couch_id: str) -> bool:
        """For one of `maybe_ours` that is skipped or rejected. Just one replica says yes."""
        return self.splits_ids or self.is_ours(couch_id)

    def _fault(self, value: object) -> SetAside | None:
        if value is None or value == "":
            return None
        if isinstance(value, SetAside):
            return value
        return SetAside("bad_key", f"{self.field} is {quote(value)}, not a text or a whole number")


async def _groups(pattern: re.Pattern[str], texts: list[str]) -> tuple[list[str], list[int]]:
    """What the pattern's group takes of each text, and the positions that ran out of time."""
    groups: list[str] = []
    runaways: list[int] = []
    for some in batches(texts, KEYS_AT_ONCE):
        matches, late = match_each(pattern.search, some)
        runaways += [len(groups) + position for position in late]
        groups += [(match and match[1]) or "" for match in matches]
        if late:  # matching blocks the event loop, so signals and probes get their turn here
            await asyncio.sleep(PAUSE_AFTER_A_RUNAWAY)
    return groups, runaways

"""Local files as the source of a sample: JSON lines, arrays, and CouchDB's own replies."""

import io
import json
import re
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from itertools import islice
from typing import IO, Any

from headrace.documents.paths import Document
from headrace.errors import Stop
from headrace.suggest import shown
from headrace_enricher.couch.survey import stem
from headrace_enricher.flow.batches import batches
from headrace_enricher.flow.wire import LARGEST_REPLY, dumps, loads
from headrace_enricher.rules.keys import as_key
from headrace_enricher.suggest.sample import LARGE, Source, abridged

SECONDS = 60.0
MOST_HELD = 48 * 2**20
ENTRY_OVERHEAD = 200
CHUNK = 2**20

_BESIDE = "total_rows|offset|update_seq|new_edits|bookmark|warning|last_seq|pending|execution_stats"
_OPENING = re.compile(
    rf'\{{(?:\s*"(?:{_BESIDE})"\s*:\s*(?:"[^"]*"|\w+)\s*,)*\s*"(rows|docs|results)"\s*:\s*\['
)
_PAUSE = re.compile(r"[\s,]*")


class Files(Source):
    """It holds the documents as JSON, so that a join's parents can be looked up among them."""

    def __init__(self, files: Sequence[IO[bytes]]) -> None:
        super().__init__()
        self.name, self.total = ", ".join(each.name for each in files), 0
        self._groups: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
        self._size = self._nameless = self._dropped = 0
        deadline = time.monotonic() + SECONDS
        for document in (each for file in files for each in _documents(file)):
            self._add(document)
            if time.monotonic() > deadline:
                self.notes.append(
                    f"Reading ended after {SECONDS:g} s, before the end of the files."
                )
                break
        self._held = {key: each for group in self._groups.values() for key, each in group.items()}
        self._groups.clear()
        self.ids, self.lists_all = list(self._held), not (self._dropped or self.notes)
        self.total = len(self.ids) + self._dropped
        if self._dropped:
            self.notes.append(
                "The files are too large to hold, so a join may have more parents than were found."
            )
        if self._nameless:
            self.notes.append(f"{self._nameless:,} documents have no _id, so no join finds them.")

    async def read(
        self, ids: Sequence[str]
    ) -> AsyncGenerator[tuple[Sequence[str], list[Document]], None]:
        for some in batches(ids, 20):
            yield some, [loads(self._held[each]) for each in some if each in self._held]

    def _add(self, document: Document) -> None:
        if not (couch_id := as_key(document.get("_id"))):
            self._nameless += 1
            couch_id = f"{self._nameless:012}"  # as CouchDB would give it one
        if couch_id.startswith("_") or document.get("_deleted"):
            return
        document["_id"] = couch_id
        if len(packed := dumps(document)) > LARGE:
            packed = dumps(abridged(document)[0])
        group = self._groups[hash((stem(couch_id), *islice(document, 12)))]
        group[couch_id] = bytes(memoryview(packed))  # without the slack of orjson's buffer
        self._size += len(packed) + ENTRY_OVERHEAD
        while self._size > MOST_HELD:
            self._thin_out()

    def _thin_out(self) -> None:
        """Halve the largest groups of like documents, so that a rare type stays whole."""
        for key in sorted(self._groups, key=lambda each: -len(self._groups[each])):
            group = self._groups[key]
            for couch_id in list(group)[::2]:
                self._size -= len(group.pop(couch_id)) + ENTRY_OVERHEAD
                self._dropped += 1
            if not group:
                del self._groups[key]
            if self._size <= MOST_HELD * 0.9:
                return


def _documents(file: IO[bytes]) -> Iterator[Document]:
    text = _Text(file)
    try:
        while start := text.peek():
            if start == "[":
                text.skip(1)
                yield from map(text.as_document, text.items())
            elif holder := text.open_reply():
                for item in map(text.as_document, text.items()):
                    if holder == "docs" or item.get("doc"):
                        yield item if holder == "docs" else text.as_document(item["doc"])
                    elif item.keys().isdisjoint(("doc", "error", "deleted")):
                        raise text.fault("lists ids alone: ask CouchDB with include_docs=true")
                text.close_reply()
            else:
                value = text.as_document(text.value())
                if value.keys() == {"error", "reason"}:
                    raise text.fault(f"holds an error from CouchDB: {shown('', value['reason'])}")
                if value.keys() == {"last_seq", "pending"}:  # the end of a continuous feed
                    continue
                is_row = "_id" not in value and "id" in value and isinstance(value.get("doc"), dict)
                yield value["doc"] if is_row else value
    except UnicodeDecodeError:
        raise Stop(f"{file.name} is not UTF-8 text") from None


class _Text:
    """Reads one value at a time, since a dump of a whole database is a single JSON value."""

    def __init__(self, file: IO[bytes]) -> None:
        self._name, self._file = file.name, io.TextIOWrapper(file, "utf-8-sig")
        self._text, self._at, self._line = "", 0, 1
        self._decode = json.JSONDecoder().raw_decode

    def peek(self) -> str:
        """The next character that is no space or comma, or nothing at the end."""
        while True:
            self._at = pause.end() if (pause := _PAUSE.match(self._text, self._at)) else self._at
            if len(self._text) - self._at > LARGE or not self._read_on():
                return self._text[self._at : self._at + 1]

    def skip(self, length: int) -> None:
        self._at += length

    def value(self) -> Any:
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > LARGEST_REPLY:
                    limit = f"{LARGEST_REPLY >> 20} MiB"
                    raise self.fault(f"is not JSON, or has a document of over {limit}") from None
                if not self._read_on():
                    self._at = error.pos
                    raise self.fault(f"is not JSON: {error.msg.lower()}") from None
            except (RecursionError, ValueError):
                raise self.fault("is nested too deeply, or has too long a number") from None
            else:
                return value

    def items(self) -> Iterator[Any]:
        """Of the array that was just opened."""
        while self.peek() != "]":
            yield self.value()
        self.skip(1)

    def open_reply(self) -> str | None:
        """Step into the array of `{"rows": [` or the like, and give its name."""
        if not (opening := _OPENING.match(self._text, self._at)):
            return None
        try:  # a document may begin with a field of such a name
            whole, _ = self._decode(self._text[self._at : self._at + LARGE])
        except (ValueError, RecursionError):
            whole = {}
        if not all(re.fullmatch(f"{opening[1]}|{_BESIDE}", key) for key in whole):
            return None
        self._at = opening.end()
        return opening[1]

    def close_reply(self) -> None:
        self.peek()
        self._text = f"{self._text[: self._at]}{{{self._text[self._at :]}"
        self.value()

    def as_document(self, value: object) -> Document:
        if not isinstance(value, dict):
            raise self.fault("has a value that is no object, and so no document")
        return value

    def fault(self, what: str) -> Stop:
        line = self._line + self._text.count("\n", 0, self._at)
        return Stop(f"{self._name}, line {line}: the file {what}")

    def _read_on(self) -> bool:
        if more := self._file.read(max(CHUNK, len(self._text) - self._at)):
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

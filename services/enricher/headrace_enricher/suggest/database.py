"""A CouchDB database as the source of a sample. It needs no view and no index."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from headrace.documents.paths import Document
from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace_enricher.couch.client import Couch
from headrace_enricher.couch.survey import survey
from headrace_enricher.flow.errors import TooLarge
from headrace_enricher.flow.wire import LARGEST_REPLY
from headrace_enricher.settings import SourceSettings
from headrace_enricher.suggest.sample import SECONDS, Source

MOST_LISTED = 50_000  # a database with no more documents has all of its ids read
PAGE = 2000
PROBES = 150
OLDEST = 500
FIRST_IDS, MOST_IDS = 8, 1000
REPLY_BYTES = 2**20


class Database(Source):
    def __init__(self, settings: SourceSettings, run: Run) -> None:
        super().__init__()
        self.name = settings.couch_db
        self._couch, self._run = Couch(settings, run), run
        self._at_once = FIRST_IDS

    async def list_ids(self) -> None:
        self.total = (await self._couch.info()).documents
        # What others refer to, such as a catalogue, is often written first and seldom again.
        oldest = (await self._couch.changes("0", OLDEST, wait=False)).revisions
        ids = {each for each, revision in oldest.items() if revision}
        deadline = time.monotonic() + SECONDS
        is_large = self.total > MOST_LISTED
        pages = survey(self._couch, self.total, PROBES) if is_large else self._all()
        async with aclosing(pages):
            async for some in pages:
                self._heed_signals()
                ids.update(some)
                if time.monotonic() > deadline:
                    break
        self.ids = [each for each in ids if not each.startswith("_")]
        self.total -= len(ids) - len(self.ids)

    async def read(
        self, ids: Sequence[str]
    ) -> AsyncGenerator[tuple[Sequence[str], list[Document]], None]:
        done = 0
        while some := ids[done : done + self._at_once]:
            self._heed_signals()
            try:
                documents, _, size = await self._couch.find(some)
            except TooLarge:
                self._at_once = max(len(some) // 8, 1)
                if len(some) > 1:
                    continue
                documents = {}
                self._note_oversize()
            else:
                fitting = REPLY_BYTES * len(some) // max(size, 1)
                self._at_once = max(min(fitting, self._at_once * 2, MOST_IDS), 1)
            done += len(some)
            yield some, list(documents.values())

    async def _all(self) -> AsyncGenerator[list[str], None]:
        start, limit = "", PAGE
        while limit:
            try:
                ids = (await self._couch.rows(start, limit=limit)).ids
            except TooLarge:
                limit //= 8
                continue
            yield ids
            if len(ids) < limit:
                self.lists_all = True
                return
            start = f"{ids[-1]}\0"

    def _note_oversize(self) -> None:
        note = (
            f"A document is over {LARGEST_REPLY >> 20} MiB or nested too deeply. It is not in the"
            " sample, and `run` rejects it."
        )
        self.notes += [note] * (note not in self.notes)

    def _heed_signals(self) -> None:
        if self._run.stopping.is_set():
            raise Stop("interrupted before there was a suggestion")

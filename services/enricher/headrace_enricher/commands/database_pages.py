"""As much of a database as `check` has time for."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from headrace.documents.paths import Document
from headrace_enricher.couch import ranges
from headrace_enricher.couch.client import Couch

SEARCH_TIME = 8.0
SAMPLED_RANGES = 16


class DatabasePages:
    def __init__(self, couch: Couch) -> None:
        self._couch = couch
        self.is_whole = False  # only then does it prove that a document is absent

    async def read(self) -> AsyncGenerator[list[Document], None]:
        """Each document at most once. Like ones often lie together, so a sample comes first."""
        deadline = time.monotonic() + SEARCH_TIME
        sampled: set[str] = set()
        async with aclosing(ranges.sample(self._couch, SAMPLED_RANGES, ranges.FIRST_ROWS)) as some:
            async for documents in some:
                yield [each for each in documents if each["_id"] not in sampled]
                sampled.update(each["_id"] for each in documents)
                if time.monotonic() > deadline:
                    break
        async with aclosing(ranges.pages(self._couch, ranges.KeyRange("", None))) as pages:
            async for page in pages:
                self.is_whole = page.rest is None
                yield [each for each in page.documents if each["_id"] not in sampled]
                if time.monotonic() > deadline:
                    return

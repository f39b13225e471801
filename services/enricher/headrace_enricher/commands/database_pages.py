"""As much of a database as `check` has time for."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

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
            while (documents := await _next_before(deadline, some)) is not None:
                yield [each for each in documents if each["_id"] not in sampled]
                sampled.update(each["_id"] for each in documents)
        async with aclosing(ranges.pages(self._couch, ranges.KeyRange("", None))) as pages:
            async for page in pages:
                self.is_whole = page.rest is None
                yield [each for each in page.documents if each["_id"] not in sampled]
                if time.monotonic() > deadline:
                    return


async def _next_before(
    deadline: float, pages: AsyncGenerator[list[Document], None]
) -> list[Document] | None:
    """The sample's first page takes dozens of requests. Beside many other routes, those could
    outlast the whole step of `check`, which would then blame the server.
    """
    with suppress(TimeoutError):
        async with asyncio.timeout(deadline - time.monotonic()):
            return await anext(pages, None)
    return None

"""Reads one file past its content's offset, and hands the records to the loader."""

from contextlib import aclosing
from datetime import UTC, datetime

from headrace_harvester.following import Following
from headrace_harvester.hosts.globs import family
from headrace_harvester.hosts.turns import Allowance
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import (
    Content,
    Excerpt,
    Sampler,
    Sighting,
    Survey,
    agree,
    doublings,
)
from headrace_harvester.parse.formats.csv import HEADER_ADVICE, Csv
from headrace_harvester.parse.parsing import Origin
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.records.pieces import WINDOW, Cut, Cutter
from headrace_harvester.records.splitting import marked_encoding
from headrace_harvester.sftp.files import RemoteFile
from headrace_harvester.sftp.sftp import Changed
from headrace_harvester.sink.loader import Loader


class Reading:
    def __init__(
        self,
        following: Following,
        catalog: Catalog,
        loader: Loader,
        allowance: Allowance,
        path: str,
        file: RemoteFile,
    ) -> None:
        self._following, self._sink = following, following.sink
        self._catalog, self._loader, self._allowance = catalog, loader, allowance
        self._path, self._file = path, file
        self._splitter = following.settings.splitter(file.head, self._sink.tables.format)

    async def hand_over(
        self, content: Content, survey: Survey, seen: Sighting, *, with_tail: bool
    ) -> bool:
        """Say whether that was all of the records."""
        origin, cutter = self._origin(content), Cutter(self._splitter, content.position)
        expected = {**survey.marks, **content.marks}
        sampler = Sampler({*expected, *doublings(survey.length)}, cutter.start)

        async def add(cut: Cut) -> None:
            await self._require_header(cut)
            advanced = self._latest(content).advanced(
                self._path, cut.position, cut.window, sampler.marks
            )
            await self._add(origin, cut, advanced, seen)

        cuts: list[Cut] = []
        async with aclosing(self._file.chunks(cutter.start)) as chunks:
            async for chunk in chunks:
                sampler.feed(chunk)
                if not agree(sampler.marks, expected):
                    raise Changed
                for portion in cutter.portions(chunk):
                    cutter, cuts = await self._cut(cutter, portion)
                    for cut in cuts:
                        await add(cut)
                if cuts and sampler.position < survey.length and self._must_pause():
                    return False
        for cut in cutter.finish(with_tail):
            # A shorter record never replaces a longer one.
            is_longest = content.position.loaded < cut.position.loaded >= content.known
            if is_longest or not cut.piece.is_provisional:
                await add(cut)
        return with_tail or self._latest(content).position.loaded >= survey.length

    def _origin(self, content: Content) -> Origin:
        host, file = self._following.host, self._file
        was_level = content.modified and content.length - content.position.loaded <= WINDOW
        return Origin(
            host.name,
            self._path,
            content.id,
            host.zone or self._following.settings.timezone,
            datetime.fromtimestamp(file.modified or file.opened_at, UTC),
            self._splitter,
            has_own_zone=host.zone is not None,
            has_own_encoding=marked_encoding(file.head) is not None,
            not_before=datetime.fromtimestamp(content.modified, UTC) if was_level else None,
        )

    def _latest(self, content: Content) -> Content:
        return self._catalog.contents.get(content.slot, content)

    async def _cut(self, cutter: Cutter, portion: bytes) -> tuple[Cutter, list[Cut]]:
        if self._splitter.is_cheap:
            return cutter.feed(portion)
        return await self._sink.workers.call(cutter.feed, portion)

    async def _add(self, origin: Origin, cut: Cut, advanced: Content, seen: Sighting) -> None:
        await self._loader.add(origin, cut.piece, advanced)
        self._catalog.sight(advanced, self._path, seen)
        self._allowance.spend(self._path, len(cut.piece.data))
        if cut.position.loaded == advanced.known:
            excerpt = Excerpt(self._file.head, advanced.known, cut.window)
            self._following.recognizer.remember(advanced, excerpt)
        await self._loader.flush_if_full()

    def _must_pause(self) -> bool:
        """A gzip file is read to its end, since it can be resumed only from its start."""
        if self._file.is_gzip:
            return False
        return self._allowance.is_over() or not self._allowance.permits(self._path)

    async def _require_header(self, cut: Cut) -> None:
        """A CSV file without a header is left alone, since no replay could mend its rejects.

        But if its log had a header before, the settings are right and a truncation took it. Then
        rejects keep the records, which rotation would delete in the end.
        """
        form, header = self._sink.tables.format, cut.position.header
        if not isinstance(form, Csv) or (header and not form.needs_columns):
            return
        texts = [text for text in self._splitter.split(cut.piece.data).texts if text.strip()]
        first = form.first_header(texts)
        if header:
            await self._sink.open_tables(first or header)
        elif form.needs_columns or not (texts in ([], [first]) or self._had_header()):
            raise Undecodable(f"has no whole header line: {HEADER_ADVICE}")

    def _had_header(self) -> bool:
        headed = (each.path for each in self._catalog.contents.values() if each.position.header)
        return family(self._path) in map(family, headed)

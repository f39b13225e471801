"""Reads a file past its content's position, and hands the records to the loader."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime

from headrace.csv.reader import HEADER_ADVICE
from headrace.runtime.logs import log
from headrace_harvester.hosts.sources import Host
from headrace_harvester.hosts.turns import Allowance
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import Content
from headrace_harvester.identity.digests import Digester
from headrace_harvester.identity.evidence import Measured, Opened
from headrace_harvester.identity.history import History
from headrace_harvester.identity.marks import Sampler, agree, doublings
from headrace_harvester.identity.names import family
from headrace_harvester.identity.position import WINDOW, Stream
from headrace_harvester.parse.formats import Format
from headrace_harvester.parse.formats.csv import LACKING, Csv
from headrace_harvester.parse.formats.keyed import IN_ARRAY, NOT_AN_ARRAY, Json
from headrace_harvester.parse.parsing import Origin
from headrace_harvester.polls.unwrapping import Unwrapping, with_continuation
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.records.joining import NO_TAIL, Joined, Joiner
from headrace_harvester.records.pieces import Cut, Cutter, first_header, lacking
from headrace_harvester.records.source import SourceFile, SourceFiles
from headrace_harvester.records.splitting import Splitter, marked_encoding
from headrace_harvester.settings import HarvesterSettings
from headrace_harvester.sftp.sftp import Changed
from headrace_harvester.sink.loader import Loader

NO_HEADER = f"has no whole header line: {HEADER_ADVICE}"
NOT_WORTH_A_WORKER = 8 * 1024  # bytes, which are cut sooner than they are handed over


class Reader:
    """It serves one poll of one host."""

    def __init__(
        self,
        settings: HarvesterSettings,
        host: Host,
        files: SourceFiles,
        history: History,
        loader: Loader,
        allowance: Allowance,
    ) -> None:
        self._settings, self._host = settings, host
        self._files, self._history = files, history
        self._catalog, self._excerpts = history.catalog, history.excerpts
        self._loader, self._sink = loader, loader.sink
        self._allowance = allowance
        self._splitters: dict[tuple[str | None, Format], Splitter] = {}

    def splitter(self, file: SourceFile) -> Splitter:
        """Files share one, which is then handed to a worker once a batch."""
        key = marked_encoding(file.head), self._sink.tables.format
        if key not in self._splitters:
            self._splitters[key] = self._settings.splitter(file.head, key[1])
        return self._splitters[key]

    async def read(
        self,
        file: SourceFile,
        opened: Opened,
        content: Content,
        found: Measured,
        streams: tuple[Stream, ...],
        *,
        with_tail: bool,
    ) -> bool:
        """Say whether that was all of the records. It waits while the loader is full.

        It raises what the file raises. What was handed over until then is good.
        """
        has_more = found.length > content.position.loaded
        others = (seen for path, seen in content.names.items() if path != file.path)
        is_longest = all(seen.length <= found.length for seen in others)
        if content.is_left_out or not (has_more or (content.position.waiting and is_longest)):
            return True
        origin, name = self._origin(file, content), family(file.path)
        cutter = Cutter(origin.splitter.of_file, content.position)
        expected = {**found.marks, **content.marks}
        taken = found.marks if file.is_in_memory else None
        sampler = Sampler({*expected, *doublings(found.length)}, cutter.start, taken)
        digester = content.digest and Digester(content.digest, cutter.start)
        unwrapping = None
        if origin.splitter.unwrap:
            joiner, workers = Joiner(origin.splitter, content.slot, streams), self._sink.workers
            unwrapping = Unwrapping(
                joiner, file, self._files, self._history, workers, opened.put_off
            )

        async def add(cut: Cut, joined: Sequence[Joined] = ()) -> None:
            """The position goes with the last piece, so it is never committed before another."""
            read, position = len(cut.piece.data), cut.position
            if unwrapping:
                position = position._replace(streams=unwrapping.streams)
                for each in joined[:-1]:
                    await self._add_joined(origin, each)
                cut = cut._replace(piece=joined[-1].piece, headers=joined[-1].headers)
            latest, end, digest = self._catalog.contents[content.slot], position.loaded, None
            await self._prepare(origin, cut, latest)
            if digester and end > latest.known:
                digest = digester.at(end, cut.window)
                digester.forget_before(end)
            advanced = latest.advanced(file.path, position, cut.window, sampler.marks, digest)
            await self._loader.add(origin, cut.piece, advanced)
            self._allowance.spend(name, read)
            await self._loader.flush_if_full()

        cuts: list[Cut] = []
        unread = found.length - content.position.offset
        if has_more:
            async with aclosing(file.chunks(cutter.start)) as chunks:
                async for chunk in chunks:
                    sampler.feed(chunk)
                    if not agree(sampler.marks, expected):
                        raise Changed
                    if digester:
                        digester.feed(chunk)
                    for portion in self._portions(cutter, chunk):
                        cutter, cuts = await self._cut(cutter, portion, unread)
                        for cut in cuts:
                            await add(cut, await unwrapping.feed(cut.piece) if unwrapping else ())
                    if cuts and sampler.position < found.length and self._must_pause(file, name):
                        return False
        if file.lacks_its_end:
            raise Changed
        tail = None
        for cut in cutter.finish(with_tail):
            if not cut.piece.is_provisional:
                await add(cut, await unwrapping.feed(cut.piece) if unwrapping else ())
            # A shorter record never replaces a longer one.
            elif content.position.loaded < cut.position.loaded >= content.known:
                tail = cut
        if unwrapping and (tail or unwrapping.is_due(with_tail=with_tail)):
            tail = tail or Cut(NO_TAIL, self._catalog.contents[content.slot].position, b"")
            await add(tail, await unwrapping.finish(tail.piece, with_tail=with_tail))
        elif tail:
            await add(tail)
        if digester and has_more and not file.is_compressed:
            self._excerpts.add(content.id, digester.excerpt())
        position = self._catalog.contents[content.slot].position
        return with_tail or (position.loaded >= found.length and not position.waiting)

    async def _add_joined(self, origin: Origin, joined: Joined) -> None:
        """A piece that moves no position. It may be of the generation before."""
        content = self._catalog.contents[joined.slot]
        if content.id != origin.file:
            origin = replace(origin, path=content.path, file=content.id)
            content = with_continuation(content, joined)
        await self._prepare(
            origin, Cut(joined.piece, content.position, b"", joined.headers), content
        )
        await self._loader.add(origin, joined.piece, content)

    def _origin(self, file: SourceFile, content: Content) -> Origin:
        """`content` is as it was before this poll saw the file."""
        host = self._host
        was_level = content.known and content.modified and content.unread <= WINDOW
        was_level = was_level and not self._loader.is_reloading(content)
        return Origin(
            host.name,
            file.path,
            content.id,
            host.zone or self._settings.timezone,
            datetime.fromtimestamp(file.modified or file.opened_at, UTC),
            self.splitter(file),
            has_own_zone=host.zone is not None,
            has_own_encoding=marked_encoding(file.head) is not None,
            not_before=datetime.fromtimestamp(content.modified, UTC) if was_level else None,
            labels=tuple(self._settings.labels.of(host.name, file.path).items()),
        )

    def _portions(self, cutter: Cutter, chunk: bytes) -> Iterator[bytes]:
        """A piece is committed whole, so it must not have more lines than a commit may."""
        for portion in cutter.portions(chunk):
            rest = portion
            while rest:
                most = self._loader.most_lines
                parts = 2 * rest.count(b"\n") // most + 1 if most else 1
                size = -(-len(rest) // parts)
                yield rest[:size]
                rest = rest[size:]

    async def _cut(self, cutter: Cutter, portion: bytes, unread: int) -> tuple[Cutter, list[Cut]]:
        """A user's pattern may take any time, so it runs in a worker however short the text."""
        splitter = cutter.splitter
        has_pattern = splitter.record_start or splitter.mask
        if splitter.is_cheap or (unread <= NOT_WORTH_A_WORKER and not has_pattern):
            return cutter.feed(portion)
        return await self._sink.workers.call(cutter.feed, portion)

    def _must_pause(self, file: SourceFile, name: str) -> bool:
        """A compressed file is read to its end, since it can be resumed only from its start."""
        if file.is_compressed:
            return False
        return self._allowance.is_over() or not self._allowance.permits(name)

    async def _prepare(self, origin: Origin, cut: Cut, content: Content) -> None:
        """Without COLUMNS, the first CSV header decides the table's columns."""
        form = self._sink.tables.format
        if cut.piece.wrapping and not cut.piece.data:
            return
        require_records(form, origin.splitter, cut, origin.path, self._catalog)
        if isinstance(form, Csv) and form.needs_columns:
            await self._sink.open_tables(first_header(form, cut))
        for fields in lacking(origin.splitter.format, cut, after=content.position.loaded):
            log.warning(LACKING, host=origin.host, path=origin.path, fields=fields)


def require_records(
    form: Format, splitter: Splitter, cut: Cut, path: str, catalog: Catalog
) -> None:
    """A JSON array or a CSV file without a header is refused, since all of it would be rejects.

    But if its log had a header before, the settings are right and a truncation took it. Then
    rejects keep the records, which rotation would delete in the end.
    """
    piece = cut.piece
    if isinstance(form, Json) and piece.header == IN_ARRAY:
        raise Undecodable(f"is one JSON array: {NOT_AN_ARRAY}")
    if not isinstance(form, Csv) or first_header(form, cut):
        return
    if piece.wrapping and not form.needs_columns:  # one stream may be CSV, and the other not
        return
    if not piece.start and (cause := splitter.first_fault(piece.data, None)):
        raise Undecodable(cause.detail)
    texts = [text for text in splitter.split(piece.data).texts if text.strip()]
    headed = (family(each.path) for each in catalog.contents.values() if each.position.is_headed)
    if form.needs_columns or not (
        len(texts) == len(form.headers(texts, "")) or family(path) in headed
    ):
        raise Undecodable(NO_HEADER)

"""One commit: claim the bytes, clear what was provisional, store the records, move the offsets.

On PostgreSQL that is one transaction. CrateDB has none, so each step is safe to repeat there:
the claim ties the bytes to their identity before any row exists, and rows have a key.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from headrace.errors import SetAside, TryAgain
from headrace.rows.cells import pick
from headrace.sql.batches import Batch
from headrace.sql.rejects import ManyRejects
from headrace.sql.session import Session
from headrace.sql.storing import Stored, TakesNoRows
from headrace_harvester.identity.content import NOTHING, Content
from headrace_harvester.parse.parsing import Origin, Outcome, Parsed
from headrace_harvester.records.pieces import Piece
from headrace_harvester.sink import provisional, reloading
from headrace_harvester.sink.ledger import REJECT, ROW, UNKNOWN, Overtaken
from headrace_harvester.sink.places import Places
from headrace_harvester.sink.provisional import Key
from headrace_harvester.sink.refusals import FilesRefused
from headrace_harvester.sink.rejecting import rejects_in
from headrace_harvester.sink.stored import LedgerRow, Owner
from headrace_harvester.sink.tables import Tables

HEADER_BYTES = 2**21  # in one statement

Part = tuple[Origin, Piece, Outcome]


@dataclass
class Receipt:
    ledger_rows: list[LedgerRow] = field(default_factory=list)
    inserted: int = 0
    rejects: ManyRejects = field(default_factory=ManyRejects)


class Commit:
    def __init__(
        self,
        tables: Tables,
        session: Session,
        pieces: Sequence[tuple[Origin, Piece]],
        parsed: Parsed,
        places: Places,
    ) -> None:
        self._places = places
        self._tables = tables
        self._session = session
        self._parsed = parsed
        self._parts = [(*each, got) for each, got in zip(pieces, parsed.outcomes, strict=True)]
        self._final = [part for part in self._parts if not part[1].is_provisional]
        self._tails = [part for part in self._parts if part[1].is_provisional]
        self._receipt = Receipt()
        self._has_final_rows = False
        self._stuck: dict[Key, SetAside] = {}
        self._ready: tuple[ManyRejects, Batch] | None = None  # those of the final records

    async def store_early(self) -> None:
        """Before the commit ahead of this one is done. Only for rows that replace none."""
        await self._store_final({})
        # Rejects have a key, so they wait for their turn. But they can be ready for it.
        if not any(piece.header or outcome.headers for _, piece, outcome in self._final):
            rejects = _rejects(self._final)
            self._ready = rejects, self._tables.rejects.encode(self._session, rejects)

    async def run(
        self, owner: Owner, contents: Sequence[Content], stored: Mapping[int, LedgerRow]
    ) -> Receipt:
        if stored and any(each.slot not in stored for each in contents):
            await self._tables.ledger.require(self._session, stored[max(stored)])
        entries = {each.id: _before(owner, each, stored.get(each.slot)) for each in contents}
        stale = self._replaced(entries)
        pins = await provisional.pin(self._tables, self._session, stale)
        entries |= await self._claim(entries, contents)
        # A unique key needs the old rows gone first. Without a transaction, a kill would lose them.
        if self._session.dialect.has_transactions:
            entries |= await self._remove_reloaded(entries, contents)
        self._stuck = await provisional.clear(self._tables, self._session, stale, pins)
        fates = await self._store(stale)
        await self._store_rejects()
        if not self._session.dialect.has_transactions:
            entries |= await self._remove_reloaded(entries, contents)
        advanced = self._advanced(entries, contents, stale, fates)
        self._receipt.ledger_rows = await self._tables.ledger.write(self._session, advanced)
        return self._receipt

    async def _remove_reloaded(
        self, entries: Mapping[str, LedgerRow], contents: Sequence[Content]
    ) -> dict[str, LedgerRow]:
        moves = ((entries[each.id], each) for each in contents)
        return await reloading.remove_replaced(self._tables, self._session, self._places, moves)

    def _replaced(self, entries: Mapping[str, LedgerRow]) -> dict[Key, str]:
        """The provisional records that these pieces bring again."""
        return {
            (origin.file, offset): what
            for origin, piece, _ in self._parts
            for offset, what in entries[origin.file].provisional.items()
            if piece.brings(offset)
        }

    async def _claim(
        self, entries: Mapping[str, LedgerRow], contents: Sequence[Content]
    ) -> dict[str, LedgerRow]:
        # In a heap, a new content's rows and rejects wait for no other process's. So the write
        # that ends the transaction is claim enough, which halves the ledger's work for small files.
        coming: dict[str, dict[int, str]] = {origin.file: {} for origin, _, _ in self._parts}
        if self._tables.is_heap and not any(entries[file].revision for file in coming):
            return {}
        for origin, piece, outcome in self._tails:
            for record in (*outcome.kept, *outcome.faults):
                coming[origin.file][piece.offset(outcome.bounds, record)] = UNKNOWN
        claims = [
            (entry := entries[each.id])._replace(
                content=_claimed(each, entry.content),
                provisional={**coming.get(each.id, {}), **entry.provisional},
            )
            for each in contents
            if each.id in coming
            or (coming and not entries[each.id].revision)  # slots stay in order
        ]
        return {e.content.id: e for e in await self._tables.ledger.write(self._session, claims)}

    async def _store(self, stale: Mapping[Key, str]) -> dict[Key, str]:
        """Store the rows, turn the refused ones into faults, and say what each tail became."""
        await self._store_final(stale)
        try:
            stored = await self._insert(self._parsed.provisional, stale, locate=True)
        except TryAgain as error:
            # Alone in their batch, these rows cannot show that the table works. Ours may have.
            is_proved = self._receipt.inserted and self._session.dialect.has_transactions
            if isinstance(error, Overtaken) or not is_proved:
                raise
            fault = SetAside("refused", str(error))
            stored = Stored(refused=dict.fromkeys(range(self._parsed.provisional.count), fault))
        _refuse(self._tails, stored.refused)
        fates = {
            (origin.file, piece.offset(outcome.bounds, record)): stored.places.get(position, ROW)
            for position, ((origin, piece, outcome), record) in enumerate(_rows(self._tails))
        }
        for origin, piece, outcome in self._tails:
            fates |= {
                (origin.file, piece.offset(outcome.bounds, at)): REJECT for at in outcome.faults
            }
        return fates

    async def _store_final(self, stale: Mapping[Key, str]) -> None:
        if not self._has_final_rows:
            _refuse(self._final, (await self._insert(self._parsed.final, stale)).refused)
            self._has_final_rows = True

    async def _store_rejects(self) -> None:
        table, session = self._tables.rejects, self._session
        if self._ready:
            await table.store(session, *self._ready)
            self._receipt.rejects = self._ready[0]
        rejects = _rejects(self._tails if self._ready else self._parts)
        self._receipt.rejects.extend(rejects)
        # Each carries its header, so together they may be far larger than their batch.
        widest = max(map(len, filter(None, rejects.context.get("header", ()))), default=0)
        step = HEADER_BYTES // (widest + 1)
        for start in range(0, len(rejects), step):
            some = rejects.only(range(start, start + step))
            await table.store(session, some, table.encode(session, some))

    async def _insert(self, batch: Batch, stale: Mapping[Key, str], locate: bool = False) -> Stored:
        table, session = self._tables.rows, self._session
        if session.dialect.has_transactions or not (stale and batch.count):
            try:
                stored = await provisional.store(
                    self._tables, session, batch, self._stuck, is_tail=locate
                )
            except TakesNoRows as error:
                parts = self._tails if locate else self._final
                raise FilesRefused(error, (o.path for o, _, got in parts if got.kept)) from None
            self._receipt.inserted += stored.inserted
            return stored
        # A row that replaces another must be our own insert: one that is found there already
        # may be the shorter record, from a harvester that was overtaken.
        cells, stored = batch.cells(), Stored()
        replaces = [(f, int(o or 0)) in stale for f, o in zip(cells[-2], cells[-1], strict=True)]
        for wanted in (False, True):
            if positions := [at for at, each in enumerate(replaces) if each == wanted]:
                part = await table.store(session, table.encode(session, pick(cells, positions)))
                if wanted and part.inserted + len(part.refused) < len(positions):
                    raise Overtaken("another process stored a record that we were replacing")
                self._receipt.inserted += part.inserted
                stored.refused |= {positions[at]: fault for at, fault in part.refused.items()}
        return stored

    def _advanced(
        self,
        entries: Mapping[str, LedgerRow],
        contents: Sequence[Content],
        stale: Mapping[Key, str],
        fates: Mapping[Key, str],
    ) -> list[LedgerRow]:
        rows, rejects = Counter[str](), Counter[str]()
        tails = {file: dict(entry.provisional) for file, entry in entries.items()}
        trails = {file: entry.trail for file, entry in entries.items()}
        for (file, offset), what in stale.items():
            del tails[file][offset]
            if what != UNKNOWN:  # which was never counted
                (rejects if what == REJECT else rows)[file] -= 1
        for (file, offset), what in fates.items():
            tails[file][offset] = what
        for origin, _, outcome in self._parts:
            refused = len(outcome.faults.keys() & outcome.kept) if outcome.faults else 0
            rows[origin.file] += len(outcome.kept) - refused
            rejects[origin.file] += len(outcome.faults)
            trails[origin.file] = trails[origin.file].joined(outcome.trail)
        return [
            (entry := entries[each.id])._replace(
                content=each,
                rows=entry.rows + rows[each.id],
                rejects=entry.rejects + rejects[each.id],
                provisional=tails[each.id] or NOTHING,
                trail=trails[each.id],
            )
            for each in contents
        ]


def _before(owner: Owner, content: Content, stored: LedgerRow | None) -> LedgerRow:
    if stored is None:
        return LedgerRow(owner, Content(content.slot, content.id, content.path))
    return stored if stored.owner == owner else stored._replace(owner=owner)


def _claimed(content: Content, stored: Content) -> Content:
    """With the hashes and the names that it will have, but with no more of it loaded."""
    names = {path: seen._replace(done=False) for path, seen in content.names.items()}
    return content._replace(
        names=names,
        modified=stored.modified,
        position=stored.position,
        archives=stored.archives,
    )


def _rows(parts: Sequence[Part]) -> Iterator[tuple[Part, int]]:
    """The record behind each row of a batch."""
    return ((part, record) for part in parts for record in part[2].kept)


def _refuse(parts: Sequence[Part], refused: Mapping[int, SetAside]) -> None:
    for position, ((_, _, outcome), record) in enumerate(_rows(parts) if refused else ()):
        if position in refused:
            outcome.faults[record] = refused[position]


def _rejects(parts: Sequence[Part]) -> ManyRejects:
    rejects = ManyRejects()
    for origin, piece, outcome in parts:
        if outcome.faults:
            rejects.extend(rejects_in(origin, piece, outcome))
    return rejects

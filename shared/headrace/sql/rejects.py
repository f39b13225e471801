"""The table of records that were set aside, each with its reason and its original bytes."""

import base64
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from operator import attrgetter
from typing import Any, Self

from headrace.documents.records import at_positions
from headrace.errors import SetAside, TryAgain
from headrace.rows import Cells, Clock, Column, convert
from headrace.sql.batches import Batch, join
from headrace.sql.escapes import (
    Holds,
    all_escaped,
    all_readable,
    escaped,
    is_ascii,
    is_text,
    readable,
    unescaped,
)
from headrace.sql.schema import TableName, TableSpec, quote_name
from headrace.sql.session import Session
from headrace.sql.table import Table

PAGE_ROWS = 5000
PAGE_BYTES = 8 * 2**20
AT_ONCE = 1000  # rejects whose values stay in the processor's cache while they are encoded

COLUMNS = (
    Column("id", "text", key=True),
    Column("rejected_at", "timestamp"),
    Column("origin", "text"),
    Column("reason", "text", index=True),
    Column("detail", "text"),
    Column("size", "int"),
    Column("encoding", "text"),
    Column("payload", "text"),
)


@dataclass(frozen=True)
class Reject:
    id: str  # the record's identity, without a comma: the same after a crash, so never doubled
    origin: str
    reason: str
    detail: str
    payload: bytes
    size: int  # of the whole record; more than the payload's if only its start was kept
    context: Mapping[str, Any] = field(default_factory=dict)  # the daemon's own columns

    @property
    def is_whole(self) -> bool:
        return len(self.payload) >= self.size


@dataclass(frozen=True)
class ManyRejects:
    """A list for each part of `Reject`. A wrong pattern makes as many rejects as there are rows."""

    ids: list[str] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    context: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, rejects: Sequence[Reject]) -> Self:
        names = {name for each in rejects for name in each.context}
        many = cls(context={name: [each.context.get(name) for each in rejects] for name in names})
        parts = "id", "origin", "reason", "detail", "payload", "size"
        for values, part in zip(many._parts, parts, strict=True):
            values.extend(map(attrgetter(part), rejects))
        return many

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def _parts(self) -> tuple[list[Any], ...]:
        return self.ids, self.origins, self.reasons, self.details, self.payloads, self.sizes

    def extend(self, more: "ManyRejects") -> None:
        for name in self.context.keys() | more.context.keys():
            values = self.context.setdefault(name, [None] * len(self))
            values.extend(more.context.get(name) or [None] * len(more))
        for ours, theirs in zip(self._parts, more._parts, strict=True):
            ours.extend(theirs)

    def only(self, positions: Sequence[int]) -> "ManyRejects":
        some = ManyRejects(
            context={n: [*at_positions(v, positions)] for n, v in self.context.items()}
        )
        for theirs, ours in zip(some._parts, self._parts, strict=True):
            theirs.extend(at_positions(ours, positions))
        return some


class Rejects:
    def __init__(
        self,
        table: TableName,
        context: Sequence[Column] = (),
        without: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`context` has the columns that a daemon needs for a replay: text, int or timestamp.

        `without` gives, by column, the texts of the rejects that are not to be read.
        """
        self.name = table.suffixed("_rejects")
        self.table = Table(TableSpec(self.name, (*COLUMNS, *context), key=("id",), is_ours=True))
        self._context = [column.name for column in context]
        self._ours = "".join(
            f" AND {quote_name(name)} <> {_literal(text)}"
            for name, texts in (without or {}).items()
            for text in texts
        )

    async def add(self, session: Session, rejects: Sequence[Reject]) -> None:
        many = ManyRejects.of(rejects)
        await self.store(session, many, self.encode(session, many))

    def encode(self, session: Session, rejects: ManyRejects, holds: Holds = is_text) -> Batch:
        """It asks nothing of the server, so it may be done while that is busy."""
        now, starts = datetime.now(UTC).isoformat(), range(0, len(rejects), AT_ONCE)
        parts = (rejects.only(range(start, start + AT_ONCE)) for start in starts)
        batches = [self.table.encode(session, self._cells(each, now, holds)) for each in parts]
        return join(session.dialect.text_form, self.table.spec.columns, batches)

    async def store(self, session: Session, rejects: ManyRejects, encoded: Batch) -> None:
        if refused := (await self.table.store(session, encoded)).refused:
            # The database's encoding may lack a character, which is why the row was refused too.
            again = self.encode(session, rejects.only(list(refused)), is_ascii)
            for fault in (await self.table.store(session, again)).refused.values():
                raise TryAgain(f"the table {self.name} refused a reject: {fault}")

    def _cells(self, rejects: ManyRejects, now: str, holds: Holds) -> Cells:
        nulls = [None] * len(rejects)
        raw: list[Sequence[Any]] = [
            *(rejects.ids, [now] * len(rejects), all_readable(rejects.origins, holds)),
            *(rejects.reasons, all_readable(rejects.details, holds), rejects.sizes),
            *_as_texts(rejects.payloads, holds),
            *(all_escaped(rejects.context.get(name, nulls), holds) for name in self._context),
        ]
        rows = convert(self.table.spec.columns, raw, Clock())
        for fault in rows.refused.values():
            raise TryAgain(f"the table {self.name} refused a reject: {fault}")
        return rows.cells

    async def remove(self, session: Session, ids: Sequence[str]) -> int:
        """Remove those that exist, and say how many did."""
        if not ids:
            return 0
        await session.refresh(self.name)
        statement = f"DELETE FROM {self._sql(session)} WHERE id = ANY(string_to_array($1, ','))"
        return await session.execute(statement, ",".join(ids))

    async def restate(self, session: Session, reject: Reject, fault: SetAside) -> None:
        """Record why a replay failed, if that is news."""
        why = fault.reason, readable(fault.detail, is_text if session.is_unicode else is_ascii)
        if why != (reject.reason, reject.detail):
            statement = f"UPDATE {self._sql(session)} SET reason = $2, detail = $3 WHERE id = $1"
            await session.execute(statement, reject.id, *why)

    async def rewrite(self, session: Session, reject: Reject, context: Sequence[str]) -> None:
        """Replace a stored reject's payload, size and detail, and these columns of its context."""
        holds = is_text if session.is_unicode else is_ascii
        encoding, payload = _as_text(reject.payload, holds)
        values = {"payload": payload, "encoding": encoding, "size": reject.size}
        values["detail"] = readable(reject.detail, holds)
        values |= {name: escaped(reject.context[name], holds) for name in context}
        changes = ", ".join(f"{quote_name(name)} = ${at}" for at, name in enumerate(values, 2))
        statement = f"UPDATE {self._sql(session)} SET {changes} WHERE id = $1"
        await session.execute(statement, reject.id, *values.values())

    async def payload_of(self, session: Session, name: str) -> bytes:
        """Empty if no reject has this id."""
        query = f"SELECT encoding, payload FROM {self._sql(session)} WHERE id = $1"
        return b"".join(_as_bytes(*row) for row in await session.fetch(query, name))

    async def set_payload(self, session: Session, name: str, payload: bytes) -> None:
        spelt = _as_text(payload, is_text if session.is_unicode else is_ascii)
        changes = "size = $2, encoding = $3, payload = $4"
        statement = f"UPDATE {self._sql(session)} SET {changes} WHERE id = $1"
        if not await session.execute(statement, name, len(payload), *spelt):
            raise TryAgain(f"the table {self.name} did not take a reject's payload")

    async def counts(self, session: Session) -> dict[str, int]:
        await session.refresh(self.name)
        query = (
            f"SELECT reason, count(*) FROM {self._sql(session)} WHERE true{self._ours} "
            "GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        return {row[0]: row[1] for row in await session.fetch(query)}

    async def newest(self, session: Session, limit: int, reason: str | None) -> list[Any]:
        return list(
            await session.fetch(
                "SELECT rejected_at, origin, reason, detail, encoding, payload "
                f"FROM {self._sql(session)} WHERE reason = coalesce($2::text, reason)"
                f"{self._ours} ORDER BY rejected_at DESC, id LIMIT $1",
                limit,
                reason,
            )
        )

    async def page(self, session: Session, after: str, reason: str | None = None) -> list[Reject]:
        """The next rejects by id. On PostgreSQL they stay locked, so two replays cannot overlap."""
        table = self._sql(session)
        lock = "FOR UPDATE" * (session.dialect.has_transactions and not session.rehearses)
        wanted = f"id > $1 AND reason = coalesce($2::text, reason){self._ours}"
        while sizes := await session.fetch(
            f"SELECT id, size FROM {table} WHERE {wanted} ORDER BY id LIMIT {PAGE_ROWS}",
            after,
            reason,
        ):
            fitting = sum(total <= PAGE_BYTES for total in accumulate(size for _, size in sizes))
            last = sizes[max(fitting, 1) - 1][0]
            names = "".join(f", {quote_name(name)}" for name in self._context)
            found = await session.fetch(
                f"SELECT id, origin, reason, detail, size, encoding, payload{names} FROM {table} "
                f"WHERE {wanted} AND id <= $3 ORDER BY id {lock}",
                after,
                reason,
                last,
            )
            if found:
                return [self._reject(row) for row in found]
            after = last
        return []

    def _reject(self, row: Any) -> Reject:
        payload = _as_bytes(row["encoding"], row["payload"])
        context = {name: unescaped(row[name]) for name in self._context}
        return Reject(
            row["id"], row["origin"], row["reason"], row["detail"], payload, row["size"], context
        )

    def _sql(self, session: Session) -> str:
        return session.qualified(self.name).sql


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _as_text(payload: bytes, holds: Holds) -> tuple[str, str]:
    """Readable where it can be. CrateDB has no type for bytes."""
    text = payload.decode(errors="replace")
    if not holds(text) or text.encode() != payload:
        return "base64", base64.b64encode(payload).decode()
    return "utf-8", text


def _as_texts(payloads: Sequence[bytes], holds: Holds) -> Sequence[Sequence[str]]:
    """The encodings, and the texts."""
    with suppress(UnicodeDecodeError):
        if holds("".join(texts := list(map(bytes.decode, payloads)))):
            return ["utf-8"] * len(texts), texts
    return list(zip(*(_as_text(each, holds) for each in payloads), strict=True))


def _as_bytes(encoding: str, text: str) -> bytes:
    return base64.b64decode(text) if encoding == "base64" else text.encode()

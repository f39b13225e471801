"""The database: the table of rows, and the table of rejects beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from headrace.errors import SetAside, Stop
from headrace.rows import Cells, Column
from headrace.rows.timestamps import PLAUSIBLE, moment_of
from headrace.sql.batches import Batch, Form, join
from headrace.sql.rejects import Reject, Rejects
from headrace.sql.schema import TableName
from headrace.sql.session import Session
from headrace.sql.storing import REFUSAL_REASONS
from headrace.sql.table import Table, inspect
from headrace_writer.decode.decoded import Decoded, Refusal
from headrace_writer.decode.mapping import Mapping
from headrace_writer.decode.times import Month
from headrace_writer.messages import Message, arrival_id
from headrace_writer.settings import TableSettings
from headrace_writer.sink.layout import READINGS_KEY, Layout

if TYPE_CHECKING:
    from headrace_writer.sink.births import Births

AT_ONCE = 5000  # one array can give ten times as many, and each takes kilobytes to send
# The reasons of the rejects whose other readings were stored.
PARTLY_STORED = (*REFUSAL_REASONS, "unknown_alias")

# All that a replay needs to give the row and the id that the message would have had.
CONTEXT = (
    Column("topic", "text"),
    Column("received_us", "int"),  # not a timestamp, which CrateDB would cut to milliseconds
    Column("token", "text"),
    Column("element", "int"),
    Column("array_digest", "text"),
)


def rejects_of(table: TableName) -> Rejects:
    return Rejects(table, CONTEXT)


def births_of(settings: TableSettings) -> "Births | None":
    if settings.format != "sparkplug":
        return None
    from headrace_writer.sink.births import Births  # protobuf takes time to load

    return Births(settings)


async def find_layout(session: Session, settings: TableSettings) -> Layout:
    """Raises `Stop` for a table whose key would drop all but one of a message's readings."""
    layout = Layout.of(settings.table, settings.columns, await inspect(session, settings.table))
    if settings.takes_readings and layout.has_id and not set(READINGS_KEY) <= set(layout.key):
        raise Stop(
            f"the table {settings.table} has the key ({', '.join(layout.key)}), and "
            f"COLUMNS=readings needs ({', '.join(READINGS_KEY)}): name another TABLE"
        )
    return replace(
        layout, may_be_undated=settings.may_be_undated, has_readings=settings.takes_readings
    )


class Sink:
    """A call that takes a session is one try: it may block for DB_TIMEOUT, and raises for a fault
    of the table or the server. `Database.call` then repeats it. A row's fault is a `Refusal`.
    """

    def __init__(
        self, layout: Layout, form: Form, partitions: frozenset[Month], births: "Births | None"
    ) -> None:
        self.layout, self.partitions, self.births = layout, partitions, births
        self._form = form
        # A user's own table is waited for: we could not create it as it was.
        self._table = Table(layout.spec, recreate=layout.has_id)
        self._rejects = rejects_of(layout.spec.name)

    @classmethod
    async def find(cls, session: Session, settings: TableSettings) -> Self:
        layout = await find_layout(session, settings)
        times = await session.dialect.partition_times(session, settings.table)
        moments = [moment_of(each) for each in times if abs(each) < PLAUSIBLE.stop]
        months = frozenset((each.year, each.month) for each in moments)
        return cls(layout, session.dialect.text_form, months, births_of(settings))

    @classmethod
    async def open(cls, session: Session, settings: TableSettings) -> Self:
        """Create what is missing, and raise `Stop` unless both tables fit."""
        sink = await cls.find(session, settings)
        sink._form = session.dialect.fastest_form(await sink._table.open(session))
        await sink._rejects.table.open(session)
        if sink.births:
            await sink.births.table.open(session)
        return sink

    def encode(self, rows: Decoded) -> Batch:
        cells: Cells = [*rows.cells, rows.ids] if self.layout.has_id else rows.cells
        return self._form.of(self.layout.spec.columns, cells)

    def join(self, parts: Sequence[Batch]) -> Batch:
        return join(self._form, self.layout.spec.columns, parts)

    async def store(
        self, session: Session, rows: Decoded, batch: Batch, *, in_parts: bool = False
    ) -> tuple[int, list[Refusal]]:
        """Give the number of new rows, and the refused ones. The rest were there already."""
        stored = await self._table.store(session, batch, in_parts=in_parts)
        refused = zip(stored.refused.items(), rows.sources(list(stored.refused)), strict=True)
        return stored.inserted, [Refusal(rows.ids[at], each, why) for (at, why), each in refused]

    async def set_aside(self, session: Session, refusals: Sequence[Refusal]) -> None:
        for start in range(0, len(refusals), AT_ONCE):
            some = refusals[start : start + AT_ONCE]
            await self._rejects.add(session, list(map(_as_reject, some)))

    async def load_again(
        self, mapping: Mapping, session: Session, rejects: Sequence[Reject]
    ) -> dict[int, SetAside]:
        """Store these rejects' rows. Give the positions of the rejects that have to stay."""
        messages = list(map(as_message, rejects))
        if self.births:
            messages = await self.births.with_standings(session, messages)
        known, handled = set(map(arrival_id, messages)), set[str]()
        faults: dict[str, SetAside] = {}
        for rows in mapping.decode_in_parts(messages, AT_ONCE):
            missing = await self._missing(session, rows, rejects)
            _, refused = await self.store(session, missing, self.encode(missing))
            refusals = rows.refusals + refused
            # An array that was rejected whole gives way to its rows and its elements' rejects.
            news = [each for each in refusals if arrival_id(each.message) not in known]
            await self.set_aside(session, mapping.to_keep(news))
            faults |= {name: e.fault for e in refusals if (name := arrival_id(e.message)) in known}
            for each in (
                *{id(e): e for e in rows.messages}.values(),
                *(each.message for each in refusals),
            ):
                handled.add(name if (name := arrival_id(each)) in known else name.partition("-")[0])
        staying = {}
        for at, (reject, name) in enumerate(zip(rejects, map(arrival_id, messages), strict=True)):
            if name in faults or name not in handled:  # a skip is no row, so it stays as it is
                staying[at] = faults.get(name, SetAside(reject.reason, reject.detail))
        return staying

    async def _missing(self, session: Session, rows: Decoded, rejects: Sequence[Reject]) -> Decoded:
        """With no key, the table would take a message's other readings again at each replay."""
        if self.layout.key or not self.layout.has_readings:
            return rows
        partly = {each.context["received_us"] for each in rejects if each.reason in PARTLY_STORED}
        suspects = [at for at, each in enumerate(rows.messages) if each.received in partly]
        there = await self._table.find(session, self.encode(rows), suspects)
        return rows.only([at for at in range(len(rows.ids)) if at not in there])


def _as_reject(refusal: Refusal) -> Reject:
    name, message, fault = refusal
    values = message.topic, message.received, message.token, message.element, message.array_digest
    context = {column.name: value for column, value in zip(CONTEXT, values, strict=True)}
    return Reject(
        name, message.origin, fault.reason, fault.detail, message.payload, message.size, context
    )


def as_message(reject: Reject) -> Message:
    topic, *rest = (reject.context[column.name] for column in CONTEXT)
    return Message(topic, reject.payload, reject.size, False, *rest)

"""CrateDB: a batch drops rows without an error, so only its count says what was stored."""

import json
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from headrace.rows import Column
from headrace.rows.columns import NUMBER_ARRAYS
from headrace.sql.batches import Batch, Form
from headrace.sql.crate.catalog import OVERFLOW, TYPES, may_overflow
from headrace.sql.crate.errors import distrusting_nul
from headrace.sql.crate.joined_text import JoinedText
from headrace.sql.dialect import Inserted
from headrace.sql.schema import Target, quote_name
from headrace.sql.session import Session
from headrace.sql.spelling import Text, Texts

LONGEST_TERM = 32_766  # bytes in an index
KEPT_START = LONGEST_TERM // 4 - 1  # characters that are sure to fit, with the … after them


def fastest_form(target: Target) -> Form:
    return JoinedText


async def insert(session: Session, target: Target, batch: Batch, locate: bool) -> Inserted:
    assert isinstance(batch, JoinedText)
    with distrusting_nul(batch.texts):
        return await _insert(session, target, batch)


async def try_no_rows(session: Session, target: Target) -> None:
    """This shows a write block, a closed table, a read-only node and a missing privilege."""
    names = ", ".join(map(quote_name, target.names))
    nothing = ", ".join(f"NULL::{target.shape.columns[name].declared}" for name in target.names)
    await session.execute(
        f"INSERT INTO {target.shape.name.sql} ({names}) SELECT {nothing} WHERE false"
    )


async def _insert(session: Session, target: Target, batch: JoinedText) -> Inserted:
    columns, long = target.spec.columns, _with_long_texts(target, batch)
    names = [*map(quote_name, target.names), *[OVERFLOW] * bool(long)]
    into = f"INSERT INTO {target.shape.name.sql} ({', '.join(names)})"
    if batch.count == 1:  # only this form says why a row fails
        # Without coalesce, the driver would be told to send each parameter as its final type.
        given = [f"coalesce(${number}::text, NULL)" for number in range(1, len(columns) + 1)]
        parameters = [None if text == batch.null else text for text in batch.texts]
        values = _row(target, given, long)
        count = await session.execute(f"{into} VALUES ({values})", *parameters)
    else:
        values = _row(target, _aliases(columns), long)
        statement = f"{into} SELECT {values} FROM {_unnest(columns)}"
        if not target.key:
            return await _insert_without_key(session, target, batch, statement)
        count = await session.execute(statement, *_parameters(batch))
    return Inserted(count, [] if count == batch.count else list(range(batch.count)))


async def _insert_without_key(
    session: Session, target: Target, batch: JoinedText, statement: str
) -> Inserted:
    """Sending a row again would double it, so the server has to name those that it stored."""
    returning = _document([quote_name(name) for name in target.names])
    stored = await session.fetch(f"{statement} RETURNING {returning}", *_parameters(batch))
    if len(stored) == batch.count:
        return Inserted(batch.count, [])
    confirmed = Counter(_canonical(document) for (document,) in stored)
    unconfirmed = []
    for position, row in enumerate(await _as_stored(session, target, target.spec.columns, batch)):
        confirmed[row] -= 1
        if confirmed[row] < 0:
            unconfirmed.append(position)
    return Inserted(len(stored), unconfirmed)


async def find(session: Session, target: Target, cells: Texts) -> set[int]:
    columns = [target.spec.columns[place] for place in target.identity]
    # The first row comes twice: a lone empty text would split into no value at all.
    padded = [[*cells[place], cells[place][0]] for place in target.identity]
    wanted = await _as_stored(session, target, columns, JoinedText.of(columns, padded))
    key, key_cells, tests = [], [], []
    documents = [json.loads(row) for row in wanted]
    for place, column in enumerate(columns):
        if column.name in target.key:
            key.append(column)
            key_cells.append([_cell(document[f"v{place}"]) for document in documents])
    for number, column in enumerate(key, 1):
        declared = target.shape.columns[column.name].declared
        tests.append(f"{quote_name(column.name)} = ANY({_split(number, key)}::array({declared}))")
    await session.refresh(target.shape.name)
    stored = await session.fetch(
        f"SELECT {_document([quote_name(column.name) for column in columns])} "
        f"FROM {target.shape.name.sql} WHERE {' AND '.join(tests)}",
        *_parameters(JoinedText.of(key, key_cells)),
    )
    present = {_canonical(document) for (document,) in stored}
    return {position for position, row in enumerate(wanted[:-1]) if row in present}


async def _as_stored(
    session: Session, target: Target, columns: Sequence[Column], batch: JoinedText
) -> list[str]:
    """Each row as the table's own types would hold it: a `real` rounds, a time loses digits."""
    values = [
        _cut(value)
        if _can_overflow(target, column)
        else f"try_cast({value} AS {target.shape.columns[column.name].declared})"
        for column, value in zip(columns, _values(target, columns, _aliases(columns)), strict=True)
    ]
    query = f"SELECT {_document(values)} FROM {_unnest(columns)}"
    with distrusting_nul(batch.texts):
        return [_canonical(row) for (row,) in await session.fetch(query, *_parameters(batch))]


def _can_overflow(target: Target, column: Column) -> bool:
    return target.shape.has_overflow and may_overflow(target.spec, column)


def _with_long_texts(target: Target, batch: JoinedText) -> list[int]:
    """The positions of the columns in which this batch may have a text that an index refuses."""
    return [
        at
        for at, (column, text) in enumerate(zip(target.spec.columns, batch.texts, strict=True))
        if _can_overflow(target, column) and max(map(len, text.split(batch.separator))) > KEPT_START
    ]


def _row(target: Target, texts: Sequence[str], long: Sequence[int]) -> str:
    values, is_long, members = _values(target, target.spec.columns, texts), [], []
    for at in long:
        is_long.append(f"octet_length({texts[at]}) > {LONGEST_TERM}")
        members.append(f"{quote_name(target.names[at])} = if({is_long[-1]}, {texts[at]})")
        values[at] = _cut(texts[at])
    if long:
        values.append(f"if({' OR '.join(is_long)}, {{{', '.join(members)}}})")
    return ", ".join(values)


def _cut(text: str) -> str:
    # Not left(), which counts UTF-16 units, and would cut an emoji in two.
    start = f"substring({text} FROM '(?s)^.{{{KEPT_START}}}')"
    return f"if(octet_length({text}) > {LONGEST_TERM}, {start} || '…', {text})"


def _values(target: Target, columns: Sequence[Column], texts: Sequence[str]) -> list[str]:
    values = []
    for column, text in zip(columns, texts, strict=True):
        existing = target.shape.columns[column.name].type
        if column.kind in NUMBER_ARRAYS:
            values.append(f"string_to_array({text}, ',', 'null')::{TYPES[column.kind]}")
        elif column.kind == "text" or existing in ("text", "character"):
            values.append(text)
        elif column.kind == "decimal":  # a user's column may have more digits than ours
            values.append(f"{text}::numeric")
        elif column.kind == "json":  # an object column holds nothing but objects
            wrapped = f"""'{{"value":' || {text} || '}}'"""
            chosen = (
                f"CASE WHEN {text} IS NULL OR left({text}, 1) = '{{' THEN {text} ELSE {wrapped} END"
            )
            values.append(f"({chosen})::{TYPES['json']}")
        else:
            values.append(f"{text}::{TYPES[column.kind]}")
    return values


def _cell(value: object) -> Text:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _aliases(columns: Sequence[Column]) -> list[str]:
    return [f"c{number}" for number in range(1, len(columns) + 1)]


def _split(number: int, columns: Sequence[Column]) -> str:
    return f"string_to_array(${number}::text, ${len(columns) + 1}::text, ${len(columns) + 2}::text)"


def _unnest(columns: Sequence[Column]) -> str:
    arrays = ", ".join(_split(number, columns) for number in range(1, len(columns) + 1))
    return f"unnest({arrays}) AS given ({', '.join(_aliases(columns))})"


def _parameters(batch: JoinedText) -> list[str]:
    return [*batch.texts, batch.separator, batch.null]


def _document(values: Sequence[str]) -> str:
    """One JSON text for a row, since the driver cannot read an array from CrateDB."""
    return "{" + ", ".join(f"v{place} = {value}" for place, value in enumerate(values)) + "}::text"


def _canonical(document: str) -> str:
    def number(text: str) -> float | str:
        """A `numeric` has more digits than a float, and the table pads them with zeros."""
        if (exact := Decimal(text)) == exact.to_integral_value():
            return int(exact)
        return float(text) if Decimal(repr(float(text))) == exact else f"{exact:f}".rstrip("0")

    return json.dumps(json.loads(document, parse_float=number), sort_keys=True)

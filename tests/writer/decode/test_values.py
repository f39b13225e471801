"""Times and numbers as devices send them, from the broker to the table."""

import json
from datetime import UTC, datetime

from tests.support import eventually, values


async def settled(writer, received):
    await eventually(lambda: writer.metric("headrace_records_received_total"), received)
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0)


async def test_each_value_is_read_as_a_person_would_or_refused_with_its_remedy(db, writer_for):
    columns = values.COLUMNS | {"stamp": {"type": "timestamp", "key": True}}
    writer = await writer_for(db, **values.SETTINGS | {"columns": columns}).up()
    sent = values.records(f'"stamp": "{datetime.now(UTC).isoformat()}", ')
    sent.append('{"id": -1, "stamp": "1970-01-01T00:00:12"}')
    await writer.send(*map(str.encode, sent))
    await settled(writer, len(sent))
    never_set = (
        "column stamp: '1970-01-01T00:00:12' is not between 1980 and 2199, as a key must be: "
        "the clock may never have been set"
    )
    await values.assert_read(db, [never_set])
    assert await writer.metric("headrace_values_nulled_total", column="lenient") == 1


async def test_digits_are_as_sent_in_any_kind_of_payload_and_decimal_decides_text(db, writer_for):
    columns = {"words": "text", "reading": "float"}
    writer = await writer_for(db, columns=columns, decimal=",", nulls="ERR").up()
    payloads = [
        b'{"words": 1.10, "reading": "2.500"}',
        b'[{"words": 1.20, "reading": 2.500}, {"words": 1.30, "reading": "err"}]',
        b'{"words": 1.40, "reading": NaN}',
        b'{"words": 1.50, "reading": "2,500", "sim": 89490200001234567890123}',
    ]
    for count, payload in enumerate(payloads, 1):
        await writer.send(payload)
        await settled(writer, count)
    stored = {row["words"]: row["reading"] for row in await db.rows()}
    assert stored == {"1.10": 2500, "1.20": 2.5, "1.30": None, "1.40": None, "1.50": 2.5}


async def test_long_integers_keep_their_digits_or_are_refused(db, writer_for):
    long = 2**64 + 1
    columns = {"sim": "text", "amount": "decimal", "level": "float", "inner": "json", "n": "int"}
    writer = await writer_for(db, columns=columns).up()
    sent = [{"sim": long, "amount": -long, "level": long}, {"n": long}, {"inner": {"id": long}}]
    await writer.send(*(json.dumps(each).encode() for each in sent))
    await settled(writer, 3)
    row, *others = await db.rows(order_by="sim")
    assert (row["sim"], int(row["amount"]), row["level"]) == (str(long), -long, float(long))
    assert [str(long) in str(each["inner"]) for each in others] == ([] if db.is_crate else [True])
    reasons = sorted(each["reason"] for each in await db.rows(f"{db.table}_rejects"))
    assert reasons == (["bad_value", "refused"] if db.is_crate else ["bad_value"])

"""Past each limit a payload is a reject, in a process whose memory is capped."""

import resource

from headrace_writer.decode.format import MOST_PARTS
from tests.support import eventually

CAP = 384 * 2**20  # of data segments, which count more than what is resident


def array(element, count):
    return b"[%b]" % b",".join([element] * count)


async def test_payloads_past_the_limits_are_rejects_under_a_cap_on_memory(pg, writer_for, size):
    writer = await writer_for(pg, columns={"n": {"type": "json", "required": True}}).up()
    resource.prlimit(writer.pid, resource.RLIMIT_DATA, (CAP, CAP))
    arrays = size(1, 12)
    await writer.send(
        b"x" * size(20 * 2**20, 250 * 2**20),
        array(b"{}", MOST_PARTS + 1),
        b"[" * 2**20,
        b'{"n": %b}' % (b"[" * 300 + b"]" * 300),
        b'{"n": %b}' % (b"9" * 1_000_000),
        b'"' + b"\\" * 1_000_000,
        *[array(b"{}", MOST_PARTS)] * arrays,  # the most rejects that the fewest bytes can give
        {"n": 1},
    )
    await eventually(lambda: writer.metric("headrace_records_received_total"), arrays + 7)
    await eventually(lambda: writer.metric("headrace_spool_messages"), 0, timeout=300)
    counts = await pg.fetch(f"SELECT reason, count(*) FROM {pg.table}_rejects GROUP BY 1")
    assert {row["reason"]: row["count"] for row in counts} == {
        "too_large": 2,
        "too_deep": 2,
        "not_json": 2,
        "missing_value": arrays * MOST_PARTS,
    }
    assert (await pg.count(), await writer.metric("headrace_errors_total", backend="database")) == (
        1,
        0,
    )

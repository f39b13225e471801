"""Line protocol, SenML and CSV through a broker to the tables, and from a real Telegraf."""

import asyncio
import gzip
import json
import subprocess
from datetime import UTC, datetime

import pytest

from headrace_sandbox.ports import HOST
from tests.bench import telegraf
from tests.support import eventually

NOW = datetime.now(UTC).replace(microsecond=0)
SECONDS = int(NOW.timestamp())
OLD = SECONDS - 86400 * 3


async def test_a_rejected_part_is_replayed_alone_under_gzip(db, writer_for, routes):
    """Each format with readings and with columns. The middle part is too old, or in doubt."""
    lines = [f"m v=1 {SECONDS}", f"m v=2500 {OLD}", f"m v=3 {SECONDS}", "m v=oops"]
    pack = [
        {"bn": "a", "bt": SECONDS, "v": 1},
        {"t": OLD - SECONDS, "v": 2500},
        {"v": 3},
        {"u": "V"},
    ]
    payloads = {
        "influx": "\r\n".join(lines),
        "senml": json.dumps(pack),
        "csv": "v;unused\n1;\n2.500;\n3;\n4;5;6",
    }
    time = {"type": "timestamp", "key": True}
    columns = {
        "influx": {"timestamp": time, "value": {"type": "float", "from": "fields.v"}},
        "senml": {"t": time | {"format": "s"}, "value": {"type": "float", "from": "v"}},
        "csv": {"value": {"type": "float", "from": "v"}},
    }
    tables = {}
    for name in payloads:
        own = {"format": name} | ({"influx_precision": "s"} if name == "influx" else {})
        tables |= {
            name: own | {"columns": "readings"},
            f"{name}_own": own | {"columns": columns[name]},
        }
    writer = writer_for(
        db, routes=routes(db, **tables), compression="gzip", max_age="1d", table=None
    )
    await writer.up()
    for name in tables:
        await writer.send(gzip.compress(payloads[name.removesuffix("_own")].encode()), topic=name)

    async def contents():
        found = {}
        for name in tables:
            values = sorted(row["value"] for row in await db.rows(f"{db.table}_{name}"))
            found[name] = values, await db.count(f"{db.table}_{name}_rejects")
        return found

    await eventually(contents, dict.fromkeys(tables, ([1, 3], 2)), interval=0.5)
    await writer.terminate()
    await writer.run("replay", max_age="9d", decimal=",")
    assert await contents() == dict.fromkeys(tables, ([1, 3, 2500], 1))


@pytest.mark.skipif(not telegraf.binary(), reason=telegraf.UNSET)
async def test_a_real_telegraf_feeds_exact_rows(db, writer_for, mosquitto, name, tmp_path):
    """It reads JSON, so that each escape in the lines is of its own making."""
    awkward = 'a b,c=d "e" \\\\host\\f é'
    documents = [
        {"name": "disk, io", "at": f"{SECONDS}00000000{n}", "site a=b": site, "load, avg": n + 0.25}
        | {"note": f"{awkward}\nsecond line\\", "tiny": 1e-9, "up": "true", "whole": "-7"}
        | {"bytes": str(2**64 - 1)}
        for n, site in enumerate([awkward, awkward, "north"])
    ]
    (sample := tmp_path / "sample.json").write_text(json.dumps(documents))
    outputs = (
        telegraf.section(
            "[[outputs.mqtt]]",
            servers=[f"tcp://{HOST}:{mosquitto.port}"],
            topic=f"{name}/{layout}",
            qos=1,
            layout=layout,
            data_format="influx",
            influx_uint_support=True,
            name_suffix=f" {layout}",
        )
        for layout in ("batch", "non-batch")
    )
    source = telegraf.section(
        "[[inputs.file]]",
        files=[sample],
        data_format="json",
        json_name_key="name",
        json_time_key="at",
        json_time_format="unix_ns",
        tag_keys=["site a=b"],
        json_string_fields=["note", "up", "whole", "bytes"],
    )
    types = {"boolean": ["up"], "integer": ["whole"], "unsigned": ["bytes"]}
    converter = (
        "[[processors.converter]]",
        telegraf.section("[processors.converter.fields]", **types),
    )
    command = telegraf.command(tmp_path, telegraf.agent(100), source, *converter, *outputs)

    await writer_for(db, format="influx").up()
    await asyncio.to_thread(subprocess.run, command.arguments, check=True, timeout=60)

    def values(document):
        numbers = {"load, avg": document["load, avg"], "tiny": 1e-9, "up": 1.0, "whole": -7.0}
        yield from ((metric, number, None) for metric, number in numbers.items())
        yield from ((metric, None, document[metric]) for metric in ("note", "bytes"))

    expected = [
        (NOW, f"disk, io {layout}", *value, {"site a=b": document["site a=b"]})
        for layout in ("batch", "non-batch")
        for document in documents
        for value in values(document)
    ]
    await eventually(db.count, len(expected))
    found = [(*list(row.values())[:5], json.loads(row["tags"])) for row in await db.rows()]
    assert sorted(map(repr, found)) == sorted(map(repr, expected))
    assert await db.count(f"{db.table}_rejects") == 0


@pytest.mark.parametrize(
    ("format_", "sample", "compression"),
    [
        ("influx", b"m v=1\r\n# note\r\nm v=2\r\n", "gzip"),
        ("senml", b'[{"n": "v", "v": 1}]\n[{"n": "v", "v": 2}]\n', "none"),
        ("csv", b"v,w\r\n1,\r\n2,\r\n", "gzip"),
    ],
)
async def test_parse_reads_a_sample(daemon, tmp_path, format_, sample, compression):
    (file := tmp_path / "sample").write_bytes(
        gzip.compress(sample) if compression == "gzip" else sample
    )
    writer = daemon("writer", format=format_, columns="readings", compression=compression)
    rows = map(json.loads, (await writer.run("parse", file)).stdout.splitlines())
    assert [(row["metric"], row["value"]) for row in rows] == [("v", 1), ("v", 2)]

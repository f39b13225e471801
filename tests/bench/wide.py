"""What was not tuned: Headrace alone, at a size and at ten times that size."""

import shutil
from functools import partial

import orjson

from headrace_sandbox.proxy import Proxy
from headrace_sandbox.servers import Sshd
from headrace_sandbox.traffic import boxes, logs
from tests.bench import enricher, harvester, log_kinds, writer, writer_window
from tests.bench.checksum import checksum
from tests.bench.lab import new_name
from tests.bench.tables import Table
from tests.bench.trial import Printed, Trial, headrace, require, run

ONCE = ("run", "--once")
LINES_A_FILE = 20
LINES_A_CSV_FILE = 2
LINES_A_HOST = 2_000


def harvest_log(kind, lab, size, database="postgres"):
    path, expected = harvester.one_log(lab, kind, size)
    table = Table(lab, database, expected, rejects=size - expected.count)
    source = harvester.source(lab.sshd, path)
    return Trial(size, harvester.command(lab, table, source, *ONCE, **kind.settings), table)


def _gzip(lab, size):
    path = lab.sshd.root / new_name() / logs.NAME
    table = Table(lab, "postgres", checksum(harvester.write_log(path, log_kinds.LINES, size)))
    source = harvester.source(lab.sshd, logs.compress(path))
    return Trial(size, harvester.command(lab, table, source, *ONCE), table)


def _write_logs(paths, lines, kind=log_kinds.LINES):
    """The checksum of their rows. No two are alike."""
    return checksum(
        row
        for number, path in enumerate(paths)
        for row in harvester.write_log(path, kind, lines, number * lines)
    )


def small_files(lab, size):
    folder = lab.sshd.root / new_name()
    paths = [folder / f"{number}.log" for number in range(max(1, size // LINES_A_FILE))]
    table = Table(lab, "postgres", _write_logs(paths, LINES_A_FILE))
    source = harvester.source(lab.sshd, folder / "*.log")
    return Trial(table.expected.count, harvester.command(lab, table, source, *ONCE), table)


def _small_csv_files(lab, size):
    """They start alike, and their names differ only in numbers, as those of rotated logs do."""
    folder, kind = lab.sshd.root / new_name(), log_kinds.ORDERS
    paths = [folder / f"orders-{number}.csv" for number in range(size)]
    table = Table(lab, "postgres", _write_logs(paths, LINES_A_CSV_FILE, kind))
    source = harvester.source(lab.sshd, folder / "*.csv")
    return Trial(size, harvester.command(lab, table, source, *ONCE, **kind.settings), table)


def _equal_files(lab, size):
    """Equal bytes under unrelated names are so many files, and each loads."""
    folder = lab.sshd.root / new_name()
    rows = list(harvester.write_log(folder / "0.log", log_kinds.LINES, LINES_A_FILE))
    table = Table(lab, "postgres", checksum(rows * size))
    for number in range(1, size):
        shutil.copy(folder / "0.log", folder / f"{number}.log")
    source = harvester.source(lab.sshd, folder / "*.log")
    return Trial(size, harvester.command(lab, table, source, *ONCE), table)


def _many_hosts(lab, size):
    count = max(1, size // LINES_A_HOST)
    hosts = [lab.enter_context(Sshd(client_key=lab.sshd.client_key)) for _ in range(count)]
    paths = [host.root / logs.NAME for host in hosts]
    table = Table(lab, "postgres", _write_logs(paths, size // count))
    sources = " ".join(host.source(logs.NAME) for host in hosts)
    known = "".join(host.known_hosts for host in hosts)
    harvest = harvester.command(lab, table, sources, *ONCE, ssh_known_hosts=known)
    return Trial(table.expected.count, harvest, table)


def _distant_host(lab, size):
    kind, link = log_kinds.REGEX, lab.enter_context(Proxy(lab.sshd.port, latency=0.05))
    path, expected = harvester.one_log(lab, kind, size)
    table, source = Table(lab, "postgres", expected), link.url_for(harvester.source(lab.sshd, path))
    settings = kind.settings | {"ssh_known_hosts": lab.sshd.known_hosts_at(link.port)}
    return Trial(size, harvester.command(lab, table, source, *ONCE, **settings), table)


def _replay(table, size, load, replay):
    run(load)
    require("rejects to replay", table.count("_rejects"), size)
    return Trial(size, replay, table)


def _harvester_replay(lab, size):
    kind = log_kinds.JSON
    path, expected = harvester.one_log(lab, kind, size)
    table = Table(lab, "postgres", expected)
    command = partial(harvester.command, lab, table, harvester.source(lab.sshd, path))
    wrong = kind.settings["columns"] | {"timestamp": {"type": "timestamp", "format": "%d.%m.%Y"}}
    load = command(*ONCE, **kind.settings | {"columns": wrong})
    return _replay(table, size, load, command("replay", **kind.settings))


def _printed_rows(expected_values, field):
    def read(stdout):
        return checksum({field: orjson.loads(line)[field]} for line in stdout.splitlines())

    return Printed(read, checksum({field: value} for value in expected_values))


def _harvester_parse(lab, size):
    kind = log_kinds.COMBINED
    path, _ = harvester.one_log(lab, kind, size)
    printed = _printed_rows((row["path"] for _, row in kind.records(size, 0)), "path")
    parse = headrace("harvester", "parse", "--output=json", path, **kind.settings)
    return Trial(size, parse, printed)


def _sensor(number, padding):
    """A message of 50 bytes and its padding, and its row."""
    time = logs.START.timestamp() * 1_000 + number
    document = {"time": int(time), "values": {"rpm": 100_000 + number}, "x": "x" * padding}
    row = {"site": f"hall{number % 5}", "rpm": 100_000 + number, "note": document["x"]}
    return (f"messbox/{row['site']}", orjson.dumps(document)), row


SENSOR_COLUMNS = {
    "time": {"type": "timestamp", "format": "ms", "key": True},
    "site": {"type": "text", "from": "@topic.1", "key": True},
    "rpm": {"type": "int", "from": "values.rpm"},
    "note": {"type": "text", "from": "x"},
}


def _queue_sensors(lab, size, padding):
    writer.queue(lab, lambda count: (_sensor(n, padding)[0] for n in range(count)), size)
    return Table(lab, "postgres", checksum(_sensor(n, padding)[1] for n in range(size)))


def _sensors(padding, lab, size):
    table = _queue_sensors(lab, size, padding)
    return Trial(size, writer.command(lab, table, *ONCE, columns=SENSOR_COLUMNS), table)


def _writer_replay(lab, size):
    table = _queue_sensors(lab, size, 1)
    wrong = SENSOR_COLUMNS | {"time": SENSOR_COLUMNS["time"] | {"format": "s"}}
    load = writer.command(lab, table, *ONCE, columns=wrong)
    return _replay(table, size, load, writer.command(lab, table, "replay", columns=SENSOR_COLUMNS))


def _custom_columns(lab, size):
    columns = {
        "taken": {"type": "timestamp", "from": "TS", "format": "filetime"},
        "received": {"type": "timestamp", "from": "@received"},
        "box": {"type": "text", "from": "@topic.1"},
        "volts": {"type": "float", "from": "V_RMS.0"},
        "watts": {"type": "float[]", "from": "P"},
        "original": {"type": "json", "from": "@payload"},
    }
    expected = checksum(
        {"taken": boxes.time_of(r["TS"]), "box": r["ID"], "volts": r["V_RMS"][0], "watts": r["P"]}
        for r in boxes.readings(size)
    )
    table = Table(lab, "postgres", expected)
    writer.queue(lab, boxes.messages, size)
    return Trial(size, writer.command(lab, table, *ONCE, columns=columns), table)


def _tls(lab, size):
    return writer.ours(lab, size, mqtt_url=lab.broker.tls_url, mqtt_tls_ca=lab.certificates.ca)


def _half_broken_messages(count):
    for number, (topic, payload) in enumerate(boxes.messages(count)):
        yield topic, payload if number % 2 else payload[:-9]


def _writer_half_rejects(lab, size):
    good = (reading for number, reading in enumerate(boxes.readings(size)) if number % 2)
    table = Table(lab, "postgres", checksum(writer.box_rows(good)), rejects=size // 2)
    writer.queue(lab, _half_broken_messages, size)
    return Trial(size, writer.command(lab, table, *ONCE), table)


def _writer_parse(lab, size):
    path = lab.folder / new_name()
    logs.append(path, (payload + b"\n" for _, payload in boxes.messages(size)))
    printed = _printed_rows((reading["P"] for reading in boxes.readings(size)), "p")
    return Trial(size, headrace("writer", "parse", "--output=json", path), printed)


def _verify(lab, size):
    index = enricher.synced_index(lab, size)
    documents = size // enricher.BRANCHES + size
    clean = Printed(str, f"{documents:,} CouchDB documents read: 0 missing, 0 stale, 0 surplus\n")
    return Trial(size, enricher.command(lab, size, index, "verify", mode="sync"), clean)


CASES = {
    "format-lines": (30_000, partial(harvest_log, log_kinds.LINES)),
    "format-regex": (10_000, partial(harvest_log, log_kinds.REGEX)),
    "format-json": (20_000, partial(harvest_log, log_kinds.JSON)),
    "format-logfmt": (20_000, partial(harvest_log, log_kinds.LOGFMT)),
    "format-csv": (20_000, partial(harvest_log, log_kinds.CSV)),
    "format-combined": (20_000, partial(harvest_log, log_kinds.COMBINED)),
    "format-syslog": (20_000, partial(harvest_log, log_kinds.SYSLOG)),
    "format-w3c": (20_000, partial(harvest_log, log_kinds.W3C)),
    "logs-gzip": (30_000, _gzip),
    "logs-several-lines": (20_000, partial(harvest_log, log_kinds.SEVERAL_LINES)),
    "logs-5000-files": (500 * LINES_A_FILE, small_files),
    "logs-6000-csv-files": (600, _small_csv_files),
    "logs-equal-files": (1_000, _equal_files),
    "logs-50-hosts": (5 * LINES_A_HOST, _many_hosts),
    "logs-50-ms-link": (10_000, _distant_host),
    "logs-cratedb": (10_000, partial(harvest_log, log_kinds.COMBINED, database="cratedb")),
    "logs-half-rejects": (10_000, partial(harvest_log, log_kinds.HALF_REJECTS)),
    "logs-replay": (5_000, _harvester_replay),
    "logs-parse": (20_000, _harvester_parse),
    "mqtt-custom-columns": (10_000, _custom_columns),
    "mqtt-50-bytes": (20_000, partial(_sensors, 1)),
    "mqtt-50-kb": (500, partial(_sensors, 50_000)),
    "mqtt-tls": (10_000, _tls),
    "mqtt-window-of-20": (10_000, writer_window.ours),
    "mqtt-half-rejects": (10_000, _writer_half_rejects),
    "mqtt-replay": (5_000, _writer_replay),
    "mqtt-parse": (10_000, _writer_parse),
    "index-verify": (5_000, _verify),
}

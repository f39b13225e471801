"""The harvester's cases: one large log on an SFTP server, to PostgreSQL."""

import shutil
from functools import partial
from pathlib import Path

from headrace_sandbox.ports import HOST
from headrace_sandbox.traffic import logs
from tests.bench import camel, log_kinds, telegraf
from tests.bench.checksum import checksum
from tests.bench.lab import new_name, once, once_for_programs
from tests.bench.tables import Table, Totals
from tests.bench.trial import Case, Command, Contestant, Trial, headrace, run

IDENTITY = "0123456789abcdef"  # the peers have no ledger, so they give every file this one
SHELL_PIPELINE = Path(__file__).with_name("harvest.sh")


def write_log(path, kind, count, first=0):
    """Yields the rows that the file must give, as it writes them."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        offset = file.write(kind.header)
        for record, row in kind.records(count, first):
            if row:
                yield row | {"source_offset": offset}
            offset += file.write(record)


@once
def one_log(lab, kind, size):
    """Its path, and the checksum of its rows."""
    path = lab.sshd.root / new_name() / logs.NAME
    return path, checksum(write_log(path, kind, size))


def source(sshd, path):
    return sshd.source(path.relative_to(sshd.root))


def command(lab, table, sources, *arguments, **settings):
    ssh = {"ssh_key_file": lab.sshd.client_key, "ssh_known_hosts": lab.sshd.known_hosts}
    return headrace("harvester", *arguments, sources=sources, **table.settings, **ssh | settings)


@once_for_programs
def _model_table(lab, kind):
    """The table as Headrace creates it."""
    table, (path, _) = Table(lab, "postgres"), one_log(lab, kind, 10)
    run(command(lab, table, source(lab.sshd, path), "run", "--once", **kind.settings))
    return table


def _start(lab, kind, size):
    path, expected = one_log(lab, kind, size)
    return path, Table(lab, "postgres", expected).create_like(_model_table(lab, kind))


def _ours(kind, lab, size):
    path, table = _start(lab, kind, size)
    harvest = command(lab, table, source(lab.sshd, path), "run", "--once", **kind.settings)
    return Trial(size, harvest, table)


def _peer_settings(lab, kind, path):
    known_hosts = lab.folder / "known_hosts"
    known_hosts.write_text(lab.sshd.known_hosts)
    return {
        "user": lab.sshd.user,
        "host": f"{HOST}:{lab.sshd.port}",
        "key": shutil.copy(lab.sshd.client_key, lab.folder),  # ssh wants to be its owner
        "knownHosts": known_hosts,
        "path": path,
        "identity": IDENTITY,
        "format": kind.settings["format"],
    }


def _peer(launch, route, kind, lab, size, **tuning):
    path, table = _start(lab, kind, size)
    settings = _peer_settings(lab, kind, path) | camel.table_properties(table)
    settings |= {"folder": path.parent.name, "file": path.name}  # from the login's home
    return Trial(size, launch(route, records=size, **settings, **tuning), table)


def _shell(kind, lab, size):
    path, table = _start(lab, kind, size)
    settings = _peer_settings(lab, kind, path) | table.settings
    settings |= {"psql": lab.postgres.psql, "openssh": lab.sshd.prefix / "bin"}
    variables = {name: str(value) for name, value in settings.items()}
    return Trial(size, Command(["bash", SHELL_PIPELINE], variables), table)


@once
def _totals(lab, size):
    rows = (row for _, row in log_kinds.COMBINED.records(size, 0))
    return {"resp_bytes": sum(int(row["bytes"]) for row in rows)}


def _telegraf(lab, size):
    """It reads the file where it lies, so it is spared SFTP, and it stores no offsets."""
    path, _ = one_log(lab, log_kinds.COMBINED, size)
    table = Totals(lab, "postgres", size, _totals(lab, size))
    tail = telegraf.section(
        "[[inputs.tail]]",
        files=[path],
        initial_read_offset="beginning",
        max_undelivered_lines=100_000,
        path_tag="",
        data_format="grok",
        grok_patterns=["^%{COMBINED_LOG_FORMAT}"],  # its COMBINEDAPACHELOG, with types
        grok_unique_timestamp="disable",
    )
    agent = telegraf.agent(batch=10_000, metric_buffer_limit=200_000)
    sections = agent, tail, telegraf.output(table)
    return Trial(
        size, telegraf.command(lab.folder, *sections, is_done=lambda: table.count() >= size), table
    )


TELEGRAF = Contestant(_telegraf, pilot=20_000)


def _case(kind, size, **others):
    sftp = "streamDownload=true&bulkRequests=256&ciphers=aes128-ctr"
    tuned = partial(_peer, camel.tuned, "HarvesterTuned", kind, threads=3, chunk=2**21, sftp=sftp)
    usual = partial(_peer, camel.usual, "HarvesterUsual", kind)
    contestants = {
        "headrace": Contestant(partial(_ours, kind)),
        "camel-usual": Contestant(usual, pilot=10_000),
        "camel-tuned": Contestant(partial(tuned, method="rewrite")),
        "camel-copy": Contestant(partial(tuned, method="copy")),
        "ceiling-shell": Contestant(partial(_shell, kind)),
    }
    return Case(size, contestants | others)


CASES = {
    "harvester-long-lines": _case(log_kinds.REGEX, 300_000),
    "harvester-access-log": _case(log_kinds.COMBINED, 2_000_000, telegraf=TELEGRAF),
}

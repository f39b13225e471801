"""What `UNWRAP` costs beside the same lines in a plain file, and each compression beside gzip."""

from datetime import timedelta
from functools import partial

from headrace_sandbox.traffic import logs
from tests.bench import harvester, log_kinds
from tests.bench.checksum import checksum
from tests.bench.lab import new_name, once
from tests.bench.log_kinds import Kind
from tests.bench.tables import Table
from tests.bench.trial import Case, Contestant, Trial
from tests.harvester.containers import START, entry
from tests.harvester.support import COMPRESSIONS


def _wrapped(wrapper, kind, count, first):
    """One line in twenty is on stderr, and one in a thousand comes in two parts."""
    for number, (line, row) in enumerate(kind.records(count, first)):
        text, moment = line.decode()[:-1], START + timedelta(milliseconds=number)
        stream, cut = "stdout" if number % 20 else "stderr", 0 if number % 1000 else 50
        part = entry(wrapper, text[:cut], stream, is_part=True, moment=moment) if cut else b""
        data = part + entry(wrapper, text[cut:], stream, moment=moment)
        yield data, row | {"stream": stream, "stream_time": moment}


def _unwrapping(kind, size):
    kinds = {
        f"headrace-{name}": Kind(kind.settings | {"unwrap": name}, partial(_wrapped, name, kind))
        for name in ("docker", "cri")
    }
    kinds["plain"] = kind
    return Case(size, {n: Contestant(partial(harvester._ours, each)) for n, each in kinds.items()})


@once
def _compressed_log(lab, name, size):
    path, (ending, compress) = lab.sshd.root / new_name() / logs.NAME, COMPRESSIONS[name]
    expected = checksum(harvester.write_log(path, log_kinds.COMBINED, size))
    (packed := path.with_name(path.name + ending)).write_bytes(compress(path.read_bytes()))
    path.unlink()
    return packed, expected


def _compressed(name, lab, size):
    path, expected = _compressed_log(lab, name, size)
    table, source = Table(lab, "postgres", expected), harvester.source(lab.sshd, path)
    harvest = harvester.command(lab, table, source, "run", "--once", format="combined")
    return Trial(size, harvest, table)


CASES = {
    "harvester-unwrap": _unwrapping(log_kinds.COMBINED, 1_000_000),
    "harvester-unwrap-json": _unwrapping(log_kinds.JSON, 1_000_000),
    "harvester-compressions": Case(
        300_000,
        {f"headrace-{name}": Contestant(partial(_compressed, name)) for name in COMPRESSIONS},
    ),
}

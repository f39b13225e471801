"""What `MASK` costs on an access log, in which each line has an address."""

from functools import partial

from tests.bench import harvester, log_kinds
from tests.bench.log_kinds import Kind
from tests.bench.trial import Case, Contestant

NOWHERE = "0.0.0.0"


def _varied(is_masked, count, first):
    """A tenth of the clients have IPv6, and one request in twenty holds an email address."""
    for number, (line, row) in enumerate(log_kinds.COMBINED.records(count, first)):
        client, path, shown = row["remote_addr"], row["path"], {"remote_addr": NOWHERE}
        if number % 10 == 0:
            client, shown["remote_addr"] = f"2001:db8:{number % 2**16:x}::7", "::0"
        if number % 20 == 1:
            path, shown["path"] = (
                f"{path}&to=u{number}%40example.com",
                f"{path}&to=masked@email.invalid",
            )
        text = line.decode().replace(row["remote_addr"], client, 1)
        text = text.replace(f"{row['path']} HTTP", f"{path} HTTP")
        yield (
            text.encode(),
            row | {"remote_addr": client, "path": path} | (shown if is_masked else {}),
        )


_PLAIN = Kind({"format": "combined"}, partial(_varied, False))
_MASKED = Kind({"format": "combined", "mask": "email,ip"}, partial(_varied, True))

CASES = {
    "harvester-mask": Case(
        1_700_000,  # 300 MB
        {
            "headrace": Contestant(partial(harvester._ours, _MASKED)),
            "unmasked": Contestant(partial(harvester._ours, _PLAIN)),
        },
    )
}

"""Ten routes of the enricher, which all load a backlog: five sync, and five sweep."""

from tests.bench.enricher import couch_database, starting_index
from tests.bench.trial import Case, Contestant, PolledTarget, Trial, headrace

MODES = ["sync", "sweep"] * 5


class Indices(PolledTarget):
    def __init__(self, indices):
        super().__init__()
        self._indices = indices

    def writes(self):
        return sum(index.writes() for index in self._indices)

    def verify(self, stdout):
        for index in self._indices:
            index.verify(stdout)

    def close(self):
        for index in self._indices:
            index.close()


def ours(lab, size):
    each = size // len(MODES) // 2 * 2  # whole families
    indices = [starting_index(mode, lab, each) for mode in MODES]
    routes = (f'[{i.name}]\nmode = "{mode}"\n' for i, mode in zip(indices, MODES, strict=True))
    servers = {"couch_url": lab.couch_url, "es_url": lab.search_url}
    command = headrace(
        "enricher",
        "run",
        "--once",
        routes="".join(routes),
        couch_db=couch_database(lab, each),
        **servers,
    )
    return Trial(each * len(MODES), command, Indices(indices))


CASES = {"routes-enricher": Case(500_000, {"headrace": Contestant(ours)})}

"""What `--dry-run` prints in place of writing."""

from collections.abc import Sequence

from headrace.cli.output import of_route, print_records
from headrace_enricher.flow.wire import dumps
from headrace_enricher.rules.fields import value_of
from headrace_enricher.sweep.tally import Filled, Tally

SAMPLE_DOCUMENTS = 10


class Preview:
    def __init__(self, fields: Sequence[str]) -> None:
        self._fields = fields
        self._sample: list[Filled] = []

    def add(self, filled: Sequence[Filled]) -> None:
        self._sample += filled[: SAMPLE_DOCUMENTS - len(self._sample)]

    def show(self, tally: Tally) -> None:
        records = []
        for hit, source, _ in self._sample:
            for field in self._fields:
                # A path through an array has no single value, so show the field around it.
                path = field if value_of(source, field) is not None else field.partition(".")[0]
                if (old := value_of(hit.source, path)) != (new := value_of(source, path)):
                    records.append((hit.id, path, _shown(old), _shown(new)))
        if records:
            print_records(["id", "field", "now", "would be"], records, "table")
        filled = f"{tally.filled:,} of {tally.marked:,} documents with a marker would be filled"
        print(of_route(f"dry run: {filled}"))


def _shown(value: object) -> str:
    return value if isinstance(value, str) else dumps(value).decode()

"""Runs a route's sample through the real mapping. No I/O."""

from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter

from headrace.redaction import MASK
from headrace.rows import typed_records
from headrace.suggest import Trial
from headrace_writer.decode.decoded import Decoded
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings
from headrace_writer.suggest.sample import Topic
from headrace_writer.suggest.secrets import is_about_a_secret, masked

AT_A_TIME = 250
NO_SECRETS = ("timestamp", "source", "metric")


def try_out(settings: MappingSettings, topics: Iterable[Topic]) -> Trial:
    """A retained message stands for the next one on its topic, so it is read as news."""
    kept = sorted((each for topic in topics for each in topic.kept), key=attrgetter("received"))
    messages: Iterator[Message] = (each._replace(retained=False) for each in kept)
    if settings.format == "sparkplug":
        from headrace_writer.sparkplug.samples import with_standings

        messages = with_standings(messages, settings, "the sample has no birth before it")
    mapping, trial = Mapping(settings), Trial()
    while some := list(islice(messages, AT_A_TIME)):
        for rows in mapping.decode_in_parts(some, AT_A_TIME):
            loaded = trial.loaded + len(rows.ids)
            trial.load(_preview(settings, rows) if trial.loaded < 2 else ())
            trial.loaded, trial.skipped = loaded, trial.skipped + rows.skipped.total()
            for refusal in rows.refusals:
                trial.reject(refusal.fault)
    return trial


def _preview(settings: MappingSettings, rows: Decoded) -> Iterator[dict[str, object]]:
    names = [each.name for each in settings.columns]
    records = islice(typed_records(settings.columns, rows.cells), 2)
    for message, cells in zip(rows.messages, records, strict=False):
        row = dict(zip(names, cells, strict=True))
        if is_about_a_secret(message.topic, row):
            row |= {n: MASK for n, cell in row.items() if cell is not None and n not in NO_SECRETS}
        if row.get("source") == message.topic:
            row["source"] = masked(message.topic)
        yield row

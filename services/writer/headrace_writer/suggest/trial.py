"""Runs a route's sample through the real mapping. No I/O."""

from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter

from headrace.redaction import MASK
from headrace.rows import typed_records
from headrace.suggest import Trial, is_secret
from headrace_writer.decode.decoded import Decoded
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings
from headrace_writer.suggest.sample import Topic

AT_A_TIME = 250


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
    """A reading's name is in another cell than its value, and so says whether that is a secret."""
    names = [each.name for each in settings.columns]
    for cells in islice(typed_records(settings.columns, rows.cells), 2):
        row = dict(zip(names, cells, strict=True))
        if settings.takes_readings and is_secret(f"{row['source']} {row['metric']}"):
            row |= {"value": None, "value_text": MASK}
        yield row

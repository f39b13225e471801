"""The standing of a sample, for `parse`. Samples are seldom consecutive, so `seq` is ignored."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from headrace.errors import SetAside
from headrace_writer.messages import Message
from headrace_writer.sparkplug.addresses import BIRTHS, DATA, address_of
from headrace_writer.sparkplug.births import birth_of
from headrace_writer.sparkplug.payloads import Limits, open_message
from headrace_writer.standings import Standing

_NOT_IN_A_FILE = "no earlier FILE is its birth (give a --topic for each FILE)"


def with_standings(
    samples: Iterable[Message], settings: Limits, why_unborn: str = _NOT_IN_A_FILE
) -> Iterator[Message]:
    unborn = Standing(None, why_unborn)
    latest: dict[str, Standing] = {}
    for sample in samples:
        address = address_of(sample.topic)
        if not address or address.kind not in (*BIRTHS, *DATA):
            yield sample
            continue
        if address.kind in BIRTHS:
            latest.pop(address.sender, None)
            with suppress(SetAside):  # the decoder will say so
                payload = open_message(settings, sample).whole()
                latest[address.sender] = Standing(birth_of(address.sender, payload))
        yield sample._replace(standing=latest.get(address.sender, unborn))

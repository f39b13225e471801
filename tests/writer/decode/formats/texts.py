"""What the tests of line protocol, SenML and CSV share."""

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson

from headrace.rows import typed_records
from headrace.settings import Environment
from headrace_writer.decode.mapping import Mapping
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings

SECONDS = 1782892800
MOMENT = datetime.fromtimestamp(SECONDS, UTC)
ARRIVAL = MOMENT + timedelta(hours=1)


class Outcome(NamedTuple):
    rows: list
    rejects: list  # the reason, the detail, and what is kept
    skips: list
    ids: list


def settings_of(**given):
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()}
    return Environment({f"WRITER_{n.upper()}": v for n, v in texts.items()}).load(MappingSettings)


def decoded(*payloads, token="token", retained=False, **given):
    settings = settings_of(**given)
    received, mapping = (SECONDS + 3600) * 10**6, Mapping(settings)
    rows = mapping.decode(
        [Message("t", p, len(p), retained, received, f"{token}{n}") for n, p in enumerate(payloads)]
    )
    kept = sorted(
        mapping.to_keep(rows.refusals), key=lambda each: (each.message.token, each.message.element)
    )
    return Outcome(
        [tuple(map(_plain, row)) for row in typed_records(settings.columns, rows.cells)],
        [(fault.reason, fault.detail, message.payload) for _, message, fault in kept],
        list(rows.skipped.elements()),
        rows.ids,
    )


def _plain(value):
    return json.loads(orjson.dumps(value)) if type(value) is orjson.Fragment else value


def damaged(payload, chance):
    """With bytes changed, added, removed or repeated, or cut short."""
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(payload) + 1)
        new = bytes([chance.choice(b' ,;="\\\n\r\t#-.019eiut[]{}:_\0\xff')])
        head, tail = payload[:at], payload[at:]
        payload = chance.choice(
            [
                head + new + tail,
                head + new + tail[1:],
                head + tail[1:],
                head + head[-5:] + tail,
                head,
            ]
        )
    return payload

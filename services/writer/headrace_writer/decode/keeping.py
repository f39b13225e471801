"""What the reject of a message's part holds, so that a replay can give the part's row.

A part that needs nothing else, such as a line, is kept alone. Any other needs its whole message,
and a copy for each of many parts would multiply it. Then the first reject holds the message, and
the others are empty: `replay` finds their payload by its digest.
"""

from collections.abc import Sequence
from contextlib import suppress

from headrace_writer.decode import payloads
from headrace_writer.decode.decoded import UNREADABLE, Refusal
from headrace_writer.decode.format import Format
from headrace_writer.messages import Message, whole_of
from headrace_writer.settings import MappingSettings

MOST_IN_COPIES = 64 * 2**10


def to_keep(
    refusals: Sequence[Refusal], format_: Format, settings: MappingSettings
) -> list[Refusal]:
    kept, by_message = [], dict[int, list[Refusal]]()
    # The table may have refused several readings of one part.
    for refusal in {each.id: each for each in reversed(refusals)}.values():
        if refusal.message.element is None:
            kept.append(refusal)
        else:
            by_message.setdefault(id(refusal.message.payload), []).append(refusal)
    for parts in by_message.values():
        parts.sort(key=lambda each: each.message.element or 0)
        texts = _payloads([each.message for each in parts], format_, settings)
        kept += [
            each._replace(message=each.message._replace(payload=text, size=len(text)))
            for each, text in zip(parts, texts, strict=True)
        ]
    return kept


def _payloads(parts: list[Message], format_: Format, settings: MappingSettings) -> list[bytes]:
    if not settings.each_path and (whole := whole_of(parts[0])):
        with suppress(*UNREADABLE):  # what cannot be written alone is kept with the rest
            numbers = [each.element or 0 for each in parts]
            if alone := format_.alone(payloads.opened(whole, settings), numbers):
                return alone
    payload = parts[0].payload
    others = payload if len(parts) * len(payload) <= MOST_IN_COPIES else b""
    return [payload] + [others] * (len(parts) - 1)

"""Messages to rows. Nothing here blocks, and no message makes it raise."""

import math
from collections.abc import Iterator, Sequence

from headrace.errors import SetAside
from headrace_writer import compression
from headrace_writer.decode import keeping
from headrace_writer.decode.columns import ColumnRows
from headrace_writer.decode.decoded import Decoded, Refusal
from headrace_writer.decode.flatten import ValueRows
from headrace_writer.decode.format import Format, ReadingsFormat
from headrace_writer.decode.formats import open_format
from headrace_writer.decode.times import Month, Window
from headrace_writer.decode.values import ReadingRows
from headrace_writer.messages import Message
from headrace_writer.settings import MappingSettings


class Mapping:
    def __init__(
        self,
        settings: MappingSettings,
        *,
        keep_retained: bool = True,
        partitions: frozenset[Month] = frozenset(),
        is_in_order: bool = True,
    ) -> None:
        """Times in the months of `partitions` pass at any age. A replay is not `is_in_order`."""
        self._settings, self._keep_retained = settings, keep_retained
        self.format: Format = open_format(settings)
        window = Window(settings, partitions)
        self._rows: ColumnRows | ReadingRows | ValueRows
        if not settings.takes_readings:
            self._rows = ColumnRows(settings, self.format, window, is_in_order=is_in_order)
        elif isinstance(self.format, ReadingsFormat):
            self._rows = ReadingRows(settings, self.format, window)
        else:
            self._rows = ValueRows(settings, self.format)

    def decode(self, messages: Sequence[Message], room: float = math.inf) -> Decoded:
        """Once some have given `room` rows, the others may be left over, for the next call."""
        news = messages if self._keep_retained else [each for each in messages if not each.retained]
        decoded = self._rows.decode(news, room)
        decoded.skipped["retained"] += len(messages) - len(news)
        if self._settings.compression == "none":
            decoded.refusals = list(map(_naming_gzip, decoded.refusals))
        return decoded

    def decode_in_parts(self, messages: Sequence[Message], room: int) -> Iterator[Decoded]:
        while messages:
            part = self.decode(messages, room)
            messages = part.left_over
            yield part

    def to_keep(self, refusals: Sequence[Refusal]) -> list[Refusal]:
        """One for each reject, with the payload that it is to hold."""
        return keeping.to_keep(refusals, self.format, self._settings)


def _naming_gzip(refusal: Refusal) -> Refusal:
    if not refusal.message.payload.startswith(compression.MAGIC):
        return refusal
    detail = f"{refusal.fault.detail}. It starts as gzip does: set COMPRESSION=gzip"
    return refusal._replace(fault=SetAside(refusal.fault.reason, detail))

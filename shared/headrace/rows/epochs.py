"""Times that are a count of ticks, in each unit."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple, TypeVar

from headrace.rows.numerals import NUMBER

Ticks = TypeVar("Ticks", int, Decimal)


class Epoch(NamedTuple):
    ticks_per_second: int
    seconds_to_1970: int = 0

    def microseconds(self, ticks: Sequence[Ticks]) -> list[Ticks]:
        """Since 1970. Never through a float: FILETIME and nanoseconds exceed 2**53."""
        rate, start = self.ticks_per_second, self.seconds_to_1970 * 10**6
        if rate > 10**6:
            divisor = rate // 10**6
            return [each // divisor - start for each in ticks]
        factor = 10**6 // rate
        return [each * factor - start for each in ticks]


EPOCHS = {
    "s": Epoch(1),
    "ms": Epoch(10**3),
    "us": Epoch(10**6),
    "ns": Epoch(10**9),
    "filetime": Epoch(10**7, 11_644_473_600),
}
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# 1980 to 2199. No number lies within these years in two units, so a wrong unit always shows.
PLAUSIBLE = range(315_532_800 * 10**6, 7_258_118_400 * 10**6)
MICROSECOND = timedelta(microseconds=1)


def moment_of(cell: str | int) -> datetime:
    return (
        UNIX_EPOCH + MICROSECOND * cell if isinstance(cell, int) else datetime.fromisoformat(cell)
    )


def microseconds_of(cell: str | int) -> int:
    """Since 1970."""
    return cell if isinstance(cell, int) else (moment_of(cell) - UNIX_EPOCH) // MICROSECOND


def plain_epochs(unit: str, ticks: Sequence[int]) -> list[int] | None:
    """Microseconds since 1970, or None if any of them needs `from_epoch`."""
    since_1970 = EPOCHS[unit].microseconds(ticks)
    return since_1970 if min(since_1970) in PLAUSIBLE and max(since_1970) in PLAUSIBLE else None


def ticks_of(text: str) -> int | Decimal | None:
    if text.isascii() and text.isdigit() and len(text) <= 20:
        return int(text)
    if NUMBER.fullmatch(text := text.replace(",", ".")) and abs(number := Decimal(text)) < 10**20:
        return number
    return None


def from_epoch(epoch: Epoch, text: str) -> datetime:
    if (ticks := ticks_of(text)) is None:
        raise ValueError(text)
    [exact] = epoch.microseconds([ticks])  # type: ignore[type-var]
    if (count := int(exact)) not in PLAUSIBLE:
        raise ValueError(text)
    return moment_of(count)

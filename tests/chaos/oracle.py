"""Compares a sink with what the traffic wrote. It shares no code with the daemons."""

from collections import Counter
from dataclasses import dataclass, field

from tests.support import eventually


@dataclass(frozen=True)
class Tally:
    sink: str
    written: int
    lost: int
    doubled: int
    wrong: int
    examples: list[str] = field(default_factory=list, compare=False)

    @property
    def is_exact(self):
        return not (self.lost or self.doubled or self.wrong)


def compare(sink, written, found):
    """Both hold `(key, value)` pairs. A key that was written twice must be found twice."""
    values = dict(written)
    wanted, got = Counter(key for key, _ in written), Counter(key for key, _ in found)
    lost = wanted - got
    doubled = Counter({key: extra for key, extra in (got - wanted).items() if key in values})
    wrong = [(key, value) for key, value in found if key not in values or value != values[key]]
    examples = [
        *(f"lost {key}" for key in list(lost)[:5]),
        *(f"doubled {key}" for key in list(doubled)[:5]),
        *(f"wrong {key}: {value}, not {values.get(key, 'absent')}" for key, value in wrong[:5]),
    ]
    return Tally(sink, len(written), lost.total(), doubled.total(), len(wrong), examples)


async def until_exact(route):
    await eventually(route.audit, lambda tallies: all(t.is_exact for t in tallies), interval=0.2)

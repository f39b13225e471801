"""What one sweep found and did, and what follows from that for the next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace_enricher.search import Hit

MOST_DOUBLINGS = 5
# Loaded, filled, and loaded again.
VERSION_AFTER_A_RETURN = 3


class Filled(NamedTuple):
    hit: Hit
    source: Document
    is_done: bool  # false if the parent had a value for only some of its markers


@dataclass
class Tally:
    read: int = 0
    marked: int = 0
    cleared: int = 0  # marked documents that hold no marker any more
    filled: int = 0
    filled_after_rewrite: int = 0
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def left(self) -> int:
        return self.marked - self.cleared

    def note(self, written: Sequence[Filled]) -> None:
        for each in written:
            self.cleared += each.is_done
            self.filled_after_rewrite += each.hit.version >= VERSION_AFTER_A_RETURN

    def estimate_left(self, matches: int, shares: int) -> int:
        return self.left + max(matches - self.read, 0) // shares

    def returned_since(self, previous: "Tally") -> int:
        """Markers that came back, told from versions and totals alone.

        A document that was rewritten while it waited for its parent has a high version too,
        but filling it makes the backlog shrink.
        """
        return max(self.filled_after_rewrite - max(previous.left - self.left, 0), 0)


def pause(interval: float, idle_passes: int, last_took: float) -> float:
    """Longer while passes change nothing, and more so if such a pass is costly."""
    doublings = min(max(idle_passes - 1, 0), MOST_DOUBLINGS)
    return max(interval * 2.0**doublings, last_took * doublings)

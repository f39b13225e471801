"""How much a route holds in memory on its way to and from the spool. Routes divide one budget."""

from typing import NamedTuple, Self

KIB, MIB = 2**10, 2**20


class Buffers(NamedTuple):
    """In bytes. The defaults are those of a lone route."""

    incoming: int = 16 * MIB  # beyond this we stop reading, since QoS 0 knows no window
    socket_read: int = 512 * KIB
    read_ahead: int = 2 * MIB
    page_cache: int = 2000 * KIB

    @classmethod
    def for_one_of(cls, routes: int) -> Self:
        """Below the least sizes, a route would sync and switch threads for every few messages."""
        least = cls(256 * KIB, 64 * KIB, 512 * KIB, 128 * KIB)
        # A buffer that is being emptied fills again meanwhile, so each further one counts twice.
        parts = 2 * routes - 1
        return cls(*(max(whole // parts, low) for whole, low in zip(cls(), least, strict=True)))


UNSHARED = Buffers()

"""Digests of every byte, which alone prove that two files start alike.

The state of a hash function cannot be stored, and reading a log again at each poll would cost
too much. So the digest is a chain: each block is hashed together with the hash before it. A block
is one window long, and a reader starts one window early, so the chain goes on from the ledger.
"""

import hashlib
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from headrace_harvester.identity.marks import Sampler, mark
from headrace_harvester.identity.position import WINDOW

EXCERPT_BYTES = 16 * WINDOW
EXCERPTS_BYTES = 4 * EXCERPT_BYTES  # for each host

_SIZE = 16  # bytes of SHA-256 that are kept
NO_BLOCKS = "00" * _SIZE


class Digest(NamedTuple):
    """Of a content's first `end` bytes."""

    end: int = 0
    chain: str = NO_BLOCKS  # of the whole blocks among them
    value: str = ""


class Excerpt(NamedTuple):
    """The last bytes that a poll read, from the start of a block."""

    before: Digest
    data: bytes


def _hashed(chain: bytes | bytearray, data: bytes | memoryview) -> bytes:
    state = hashlib.sha256(chain)
    state.update(data)
    return state.digest()[:_SIZE]


class Digester:
    """Goes on from a digest. Feed it from `position`, at or before that digest's last block."""

    def __init__(self, start: Digest, position: int = 0) -> None:
        self._first = start.end // WINDOW  # the block before which `_chains` starts
        self._chains = bytearray.fromhex(start.chain)
        self._to_skip = self._first * WINDOW - position
        self._rest = b""  # of a block that is not whole yet
        self._recent = b""

    def feed(self, chunk: bytes) -> None:
        skipped = min(self._to_skip, len(chunk))
        self._to_skip -= skipped
        data, chains = memoryview(chunk)[skipped:], self._chains
        kept = self._recent if len(data) < EXCERPT_BYTES else b""
        self._recent = (kept + data[-EXCERPT_BYTES:])[-EXCERPT_BYTES:]
        at = WINDOW - len(self._rest)
        self._rest += data[:at]
        if len(self._rest) < WINDOW:
            return
        chains += _hashed(chains[-_SIZE:], self._rest)
        while at + WINDOW <= len(data):
            chains += _hashed(chains[-_SIZE:], data[at : at + WINDOW])
            at += WINDOW
        self._rest = bytes(data[at:])

    def at(self, end: int, window: bytes) -> Digest:
        """The digest up to a position that was fed, whose last bytes are `window`."""
        chain = self._chain_before(end // WINDOW)
        value = _hashed(chain, window[len(window) - end % WINDOW :])
        return Digest(end, chain.hex() if end >= WINDOW else NO_BLOCKS, value.hex())

    def forget_before(self, end: int) -> None:
        """No digest before this will be asked for. So memory does not grow with the file."""
        if (blocks := (end - EXCERPT_BYTES) // WINDOW - self._first) > 0:
            del self._chains[: blocks * _SIZE]
            self._first += blocks

    def excerpt(self) -> Excerpt:
        blocks = (len(self._recent) - len(self._rest)) // WINDOW
        first = self._first + len(self._chains) // _SIZE - 1 - blocks
        data = self._recent[len(self._recent) - len(self._rest) - blocks * WINDOW :]
        return Excerpt(Digest(first * WINDOW, self._chain_before(first).hex()), data)

    def _chain_before(self, block: int) -> bytearray:
        at = (block - self._first) * _SIZE
        return self._chains[at : at + _SIZE]


class Hasher:
    """Takes marks and digests at the wanted positions, from a content's first byte on."""

    def __init__(self, marks: Iterable[int], digests: Iterable[int]) -> None:
        self._sampler = Sampler(marks)
        self._ends = sorted(set(digests), reverse=True)
        self._digester = Digester(Digest()) if self._ends else None
        self._digests: dict[int, str] = {}

    @property
    def position(self) -> int:
        return self._sampler.position

    def feed(self, chunk: bytes) -> None:
        while chunk:
            size = self._ends[-1] - self.position if self._ends else len(chunk)
            part, chunk = chunk[:size], chunk[size:]
            self._sampler.feed(part)
            if self._digester:
                self._digester.feed(part)
                self._digester.forget_before(self.position)
                if self._ends and self._ends[-1] == self.position:
                    self._digests[self._ends.pop()] = self._digest_here(self._digester)

    def result(self) -> tuple[dict[int, int], dict[int, str]]:
        """The marks and the digests, each with one at the last byte that was fed."""
        end, window = self.position, self._sampler.window
        last = {end: self._digest_here(self._digester)} if self._digester else {}
        return self._sampler.marks | {end: mark(end, window)}, self._digests | last

    def _digest_here(self, digester: Digester) -> str:
        return digester.at(self.position, self._sampler.window).value


class Excerpts:
    """What was read last on a host.

    Copy and truncate may leave a copy that ends a little before the last byte that we read of the
    original. Once that is truncated, only these bytes give the digest to compare the copy with.
    """

    def __init__(self) -> None:
        self._kept: deque[tuple[str, Excerpt]] = deque()
        self._size = 0

    def add(self, file: str, excerpt: Excerpt) -> None:
        self._kept.append((file, excerpt))
        self._size += len(excerpt.data) + WINDOW
        while self._size > EXCERPTS_BYTES:
            self._size -= len(self._kept.popleft()[1].data) + WINDOW

    def digest(self, file: str, end: int) -> str | None:
        for owner, (before, data) in reversed(self._kept):
            if owner == file and 0 <= (size := end - before.end) <= len(data):
                digester = Digester(before, before.end)
                digester.feed(data[:size])
                return digester.at(end, data[:size]).value
        return None

"""What the ledger remembers of a file: its hashes, its names, and how far it is loaded."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from headrace_harvester.identity.digests import NO_BLOCKS, Digest
from headrace_harvester.identity.marks import Marks, PackedMarks, doublings, mark
from headrace_harvester.identity.position import WINDOW, Position, Span

KEPT_ENDS = 8
KEPT_ARCHIVES = 8
NOTHING: Mapping[Any, Any] = {}  # is shared, since a host may have a hundred thousand files


class Seen(NamedTuple):
    """A file as it was last opened. Once done, it is not read while its size and time stay."""

    size: int
    modified: int
    length: int  # after any decompression
    done: bool = False
    refusal: str = ""  # why it cannot be loaded


class Content(NamedTuple):
    """One file's life, under all of its names."""

    slot: int  # counts up on each host, so two harvesters that found a content at once collide
    id: str
    path: str  # the name to show; after it has gone, the last that it had
    log: str = ""  # the name that it was written under
    target: str = ""  # the file behind that name, if it was a symbolic link
    since: int = 0  # its modification time when it was first listed
    length: int = 0  # the most that any of its files was seen to hold
    modified: int = 0
    marks: Marks = NOTHING
    ends: Sequence[int] = ()  # where shorter copies end; their hashes are kept
    digests: Mapping[int, str] = NOTHING  # at those ends, and at `known`
    # None where the bytes were not all hashed, as in format 1. The marks then stand as proof.
    chain: str | None = NO_BLOCKS
    position: Position = Position()
    names: Mapping[str, Seen] = NOTHING
    # The fingerprints of compressed files that are all loaded, each with its content's length.
    archives: Mapping[str, int] = NOTHING
    absent_since: float | None = None
    # A copy outside the glob that is older than the tracking. It is known so that it stays out.
    is_left_out: bool = False
    # It was met outside the glob, and never under its log's name, which may yet prove to hold it.
    is_met_as_copy: bool = False
    # With UNWRAP, by stream: its last span of a record, then those of that record in later files.
    continued: Mapping[str, tuple[Span, ...]] = NOTHING

    @property
    def known(self) -> int:
        """How many of its bytes the hashes vouch for."""
        return max(self.marks, default=0)

    @property
    def is_tracked(self) -> bool:
        """As opposed to a file that is only noted: one that is empty, refused or left out."""
        return bool(self.marks) and not self.is_left_out

    @property
    def unread(self) -> int:
        behind = max(self.length - self.position.loaded, 0) + self.position.waiting
        return 0 if self.is_left_out else behind

    @property
    def may_be_banner(self) -> bool:
        """Whether it is so short that the next generation of its log could start with all of it."""
        return self.known <= WINDOW

    @property
    def digest(self) -> Digest | None:
        return None if self.chain is None else Digest(self.known, self.chain)

    def advanced(
        self, path: str, position: Position, window: bytes, passed: Marks, digest: Digest | None
    ) -> Self:
        """After reading from `path` up to `position`, whose last bytes are `window`."""
        end, known = position.loaded, self.known
        position = position._replace(loaded=max(end, self.position.loaded))
        if end <= known:
            return self._replace(position=position)
        others = (seen.length for name, seen in self.names.items() if name != path)
        ends = (*self.ends, known) if known and known in others else self.ends
        marks = {**passed, **self.marks, end: mark(end, window)}
        digests = {**self.digests, end: digest.value} if digest else self.digests
        chain = digest.chain if digest else None
        return self._keeping(marks, digests, ends, end, path=path, position=position, chain=chain)

    def with_copy(self, end: int, its_mark: int, its_digest: str) -> Self:
        """Remember where a shorter copy ends, to know it again when the longer file is gone."""
        if end in self.ends:
            return self
        marks, digests = {**self.marks, end: its_mark}, {**self.digests, end: its_digest}
        return self._keeping(marks, digests, (*self.ends, end), self.known)

    def with_archive(self, fingerprint: str, length: int) -> Self:
        archives = [*self.archives.items(), (fingerprint, length)]
        return self._replace(archives=dict(archives[-KEPT_ARCHIVES:]))

    def without(self, path: str) -> Self:
        names = {name: seen for name, seen in self.names.items() if name != path}
        shown = self.path if self.path in names else next(reversed(names), self.path)
        return self._replace(names=names, path=shown)

    def _keeping(
        self, marks: Marks, digests: Mapping[int, str], ends: Sequence[int], known: int, **also: Any
    ) -> Self:
        ends = tuple(ends[-KEPT_ENDS:])
        kept = {*doublings(known), *ends, known}
        return self._replace(
            marks=PackedMarks({end: marks[end] for end in kept if end in marks}),
            digests={end: digests[end] for end in (*ends, known) if end in digests},
            ends=ends,
            **also,
        )

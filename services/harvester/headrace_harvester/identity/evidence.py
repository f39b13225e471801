"""What `identify` is given, what it may ask for, and how it compares bytes."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from headrace_harvester.identity.content import Content
from headrace_harvester.identity.history import History
from headrace_harvester.identity.marks import Marks, agree
from headrace_harvester.identity.names import log_name

Result = TypeVar("Result")


@dataclass(frozen=True)
class Opened:
    """A file that waits to be identified."""

    path: str
    size: int
    modified: int
    head: Marks
    is_compressed: bool = False
    fingerprint: str = ""  # of a compressed file
    is_settled: bool = True  # it has rested for a step of the clock, so no copying is under way
    is_quiet: bool = False  # it has rested for QUIET_PERIOD
    put_off: int = 0  # the polls in a row that have left it for the next


class Measure(NamedTuple):
    """A request for hashes of a file's content, at those of these ends that it reaches."""

    path: str
    marks: Collection[int]
    digests: Collection[int] = ()  # each costs a read of all bytes before it


@dataclass(frozen=True)
class Measured:
    """The answer. It also has a mark at its own end. A file that cannot be read has no bytes."""

    length: int = 0
    marks: Marks = field(default_factory=dict)
    digests: Mapping[int, str] = field(default_factory=dict)


# A function that needs evidence yields a request, and is sent the answer. So it reads as a
# sequence of steps, and still does no I/O.
Asking = Generator[Measure, Measured, Result]


def may_hold(found: Measured, content: Content, end: int) -> bool:
    """Whether the marks say that a file has the content's bytes up to this end."""
    return end in found.marks and end in content.marks and agree(content.marks, found.marks)


def digest_of(path: str, found: Measured, end: int) -> Asking[str | None]:
    if end not in found.digests:
        found = yield Measure(path, (), [end])
    return found.digests.get(end)


def is_banner(content: Content, log: str, history: History) -> Asking[bool | None]:
    """Whether another generation of the log starts with all of it. None if there is none to ask."""
    if not content.may_be_banner:
        return False
    for other in reversed(history.generations(log_name(log)) or history.generations(log)):
        name = next((name for name in other.names if history.stays(other, name)), None)
        if name and other.slot != content.slot:
            return may_hold((yield Measure(name, [content.known])), content, content.known)
    return None


def still_holds(path: str, content: Content) -> Asking[bool]:
    """Whether one of the content's names has the last bytes that it is known to have had."""
    end = max((each for each in content.marks if each <= content.names[path].length), default=0)
    return may_hold((yield Measure(path, [end])), content, end)


def names_taken_over(content: Content, history: History) -> Asking[list[str]]:
    """Those at which another file has come within the same second, and with the same size."""
    taken = []
    for name, seen in content.names.items():
        is_marked = seen.length >= min(content.marks)
        if (
            is_marked
            and history.is_unsure(content, name)
            and not (yield from still_holds(name, content))
        ):
            taken.append(name)
    return taken


def has_equal_bytes(path: str, found: Measured, content: Content, history: History) -> Asking[bool]:
    """Whether all the bytes that the file and the content share are proven equal."""
    end = min(found.length, content.known)
    if end in content.marks and not may_hold(found, content, end):
        return False
    if content.chain is None and end in content.marks:
        return True
    wanted = content.digests.get(end) or history.excerpts.digest(content.id, end)
    wanted = wanted or (yield from _digest_from_a_longer_file(path, content, end))
    return wanted is not None and wanted == (yield from digest_of(path, found, end))


def _digest_from_a_longer_file(path: str, content: Content, end: int) -> Asking[str | None]:
    proof = min(each for each in (*content.ends, content.known) if each >= end)
    for name, seen in content.names.items():
        if name != path and seen.length >= proof:
            longer = yield Measure(name, [proof], [end, proof])
            digest = longer.digests.get(proof)
            if may_hold(longer, content, proof) and content.digests.get(proof, digest) == digest:
                return longer.digests[end]
    return None

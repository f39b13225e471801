"""Does a file's history allow it to be a known content? Equal bytes alone never say so."""

from enum import IntEnum

from headrace_harvester.identity.content import Content, Seen
from headrace_harvester.identity.evidence import (
    Asking,
    Measure,
    Measured,
    Opened,
    digest_of,
    is_banner,
    may_hold,
    still_holds,
)
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import (
    are_of_a_series,
    generation,
    has_inserted_number,
    log_name,
    name_of,
    originals,
    uncompressed,
)
from headrace_harvester.identity.position import WINDOW


class Relation(IntEnum):
    """How a file's name could have come by a content, from the least likely to the most."""

    RENAMED = 0  # any other name
    COPY_ELSEWHERE = 1  # `old/app.log.1` of `app.log`
    ORIGINAL = 2  # `app.log` of `app.log.1`, which was met first
    SAME_NAME = 3
    SHIFTED = 4  # `app.log.2.gz` of `app.log.1`
    COPY = 5  # `app.log.1` of `app.log`
    LINK = 6


def relation_of(path: str, content: Content, history: History) -> Relation:
    if path in content.names:
        return Relation.SAME_NAME
    listing, sources = history.listing, originals(path)
    is_target = content.target == listing.real(path)
    if is_target or any(name in content.names for name in history.hard_links(path)):
        return Relation.LINK
    names = {*content.names, content.path}
    if any(_counts_up(name, path, history) and not history.stays(content, name) for name in names):
        return Relation.SHIFTED
    if not names.isdisjoint(sources) or content.log in sources:
        return Relation.COPY
    if content.target in originals(listing.real(path)):
        return Relation.COPY
    if path in originals(content.log) or path == uncompressed(content.path) != content.path:
        return Relation.ORIGINAL
    if path == content.log and content.is_met_as_copy:
        return Relation.ORIGINAL
    has_own_log = any(listing.get(each) for each in sources)
    if not has_own_log and not {*map(name_of, {*names, content.log})}.isdisjoint(
        map(name_of, sources)
    ):
        return Relation.COPY_ELSEWHERE
    return Relation.RENAMED


def _counts_up(old: str, new: str, history: History) -> bool:
    before, after = generation(old), generation(new)
    if not (before and after) or before.log != after.log or before.number == after.number:
        return False
    return history.is_generation(new)


def fits(
    file: Opened, found: Measured, content: Content, relation: Relation, history: History
) -> Asking[bool]:
    if content.is_left_out and not _fits_left_out(file, found, content, history):
        return False
    match relation:
        case Relation.LINK:
            return True
        case Relation.SAME_NAME:
            is_a_copy = file.path != content.log
            if is_a_copy and (yield from _log_went_another_way(file, found, content, history)):
                return False
            return _goes_on(file, found, content, history)
        case Relation.ORIGINAL:
            return (yield from _is_original(file, found, content, history))
        case Relation.COPY | Relation.COPY_ELSEWHERE:
            return (yield from _is_copy(file, found, content, history))
        case Relation.SHIFTED:
            return (yield from _was_shifted(file, found, content, history))
        case Relation.RENAMED:
            return (yield from _was_renamed(file, found, content, history))


def is_unchanged(file: Opened, found: Measured, content: Content) -> bool:
    """Whether it has the length and the time that one of the content's files had."""
    return any((s.length, s.modified) == (found.length, file.modified) for s in _last_seen(content))


def is_packed_from(file: Opened, found: Measured, content: Content) -> bool:
    """Whether it is one of the content's rotated copies, compressed under the same name."""
    plain = uncompressed(file.path)
    seen = content.names.get(plain) if plain not in (file.path, content.log) else None
    return seen is not None and seen.length == found.length


def _last_seen(content: Content) -> list[Seen]:
    return list(content.names.values()) or [Seen(0, content.modified, content.length)]


def _fits_left_out(file: Opened, found: Measured, content: Content, history: History) -> bool:
    """Nothing of it is loaded, so it must not be taken for the start of a later generation."""
    if file.path in history.listing.files:
        return False
    if file.path in content.names and found.length > content.known:
        return not content.may_be_banner or has_inserted_number(file.path)
    return found.length == content.known and (
        file.is_compressed or is_unchanged(file, found, content)
    )


def _goes_on(file: Opened, found: Measured, content: Content, history: History) -> bool:
    """Under its own name a file is the same, unless its log has started anew in the same way."""
    seen, others = content.names[file.path], content.names.keys() - {file.path}
    if not others.isdisjoint(history.hard_links(file.path)):
        return True
    if found.length < seen.length and not file.is_compressed and found.length < content.known:
        return False
    if file.path != content.log:
        return True
    if content.may_be_banner and content.target != history.listing.targets.get(file.path, ""):
        return content.chain is None
    if found.length < content.known or (others and seen.length < content.known and not seen.size):
        return False
    return not _was_written_again(file, found, content)


def _was_written_again(file: Opened, found: Measured, content: Content) -> bool:
    """A copy is never older than the last change of the bytes that it holds."""
    copies = [seen for name, seen in content.names.items() if name != file.path]
    times = [seen.modified for seen in copies if seen.length == found.length]
    own = content.names.get(file.path)
    is_as_before = own is not None and (own.size, own.modified) == (file.size, file.modified)
    return bool(times) and not is_as_before and file.modified > max(times)


def _is_original(file: Opened, found: Measured, content: Content, history: History) -> Asking[bool]:
    if found.length < content.known or not any(history.stays(content, n) for n in content.names):
        return False
    if any(uncompressed(name) == file.path for name in content.names):
        return True
    if any(uncompressed(n) == n and s.modified > file.modified for n, s in content.names.items()):
        return True  # an earlier generation would not have been written after this one
    if (yield from is_banner(content, file.path, history)):
        return False  # the copy is a generation that came and went between two polls
    return not _was_written_again(file, found, content)


def _is_copy(file: Opened, found: Measured, content: Content, history: History) -> Asking[bool]:
    if is_packed_from(file, found, content):
        return True
    staying = {n: seen for n, seen in content.names.items() if history.stays(content, n)}
    if twin := next(
        (s for n, s in staying.items() if uncompressed(file.path) == uncompressed(n)), None
    ):
        return found.length <= twin.length
    if (original := staying.get(content.log)) and original.size:
        return found.length <= original.length
    if (yield from _log_went_another_way(file, found, content, history)):
        return False
    if min(found.length, content.known) > WINDOW and found.length != content.known:
        return True
    # What they share is so short, or so exactly equal, that it may be a later generation.
    shared = min(found.length, content.known)
    has_copy = any(name != content.log and seen.length >= shared for name, seen in staying.items())
    if found.length < content.known:
        is_made_in_time = file.modified <= content.modified + 1  # before the bytes that it lacks
        if is_made_in_time and not has_copy:
            return True
    elif not has_copy:
        return not (content.absent_since and (yield from is_banner(content, content.log, history)))
    elif content.may_be_banner and (yield from is_banner(content, content.log, history)) is False:
        return True
    return (yield from _log_still_holds(file, found, content))


def _log_went_another_way(
    file: Opened, found: Measured, content: Content, history: History
) -> Asking[bool]:
    """Both start with the known bytes and then differ, so each is loaded as a file of its own."""
    has_more = found.length > content.known and file.path in history.listing.files
    if not has_more or content.may_be_banner or content.log not in content.names:
        return False
    live = yield Measure(content.log, [content.known, found.length])
    has_the_same = live.marks.get(found.length) == found.marks[found.length]
    return may_hold(live, content, content.known) and not has_the_same


def _log_still_holds(file: Opened, found: Measured, content: Content) -> Asking[bool]:
    """If it does, then the log was not rotated, and so this is no generation of its own."""
    if content.log not in content.names:
        return False
    end = max(found.length, content.known)
    live = yield Measure(content.log, [content.known], [end])
    if end == content.known:
        return may_hold(live, content, end)
    return end in live.digests and live.digests[end] == (
        yield from digest_of(file.path, found, end)
    )


def _was_shifted(file: Opened, found: Measured, content: Content, history: History) -> Asking[bool]:
    if is_unchanged(file, found, content):
        return True
    staying = [uncompressed(name) for name in content.names if history.stays(content, name)]
    is_elsewhere = staying and uncompressed(file.path) not in staying and content.may_be_banner
    is_doubtful = is_elsewhere or content.absent_since is not None
    if is_doubtful and (yield from is_banner(content, content.log, history)) is not False:
        return False
    if file.is_compressed and found.length in content.marks:
        return True  # compressing may renew the time
    if found.length in content.ends and not content.names:
        return True  # a shorter copy, which a listing has missed
    # A program may write on in its renamed log, and a copy may have been seen before it was whole.
    copies = [seen.length for name, seen in content.names.items() if name != content.log]
    has_grown = found.length > min([content.known, *copies]) and file.modified >= content.modified
    return has_grown and (yield from _has_left_a_name(content, history))


def _was_renamed(file: Opened, found: Measured, content: Content, history: History) -> Asking[bool]:
    names = content.names or {content.path: _last_seen(content)[0]}
    left = [name for name in names if not history.stays(content, name)]
    in_series = any(are_of_a_series(name, file.path) for name in left)
    if is_unchanged(file, found, content):
        # Times have whole seconds, so the next file of a series may have the time of the last.
        if in_series and not any(seen.done for seen in names.values()):
            return False
    elif in_series or not _may_have_grown(file, found, content, history):
        return False
    own = history.generations(log_name(file.path)) if content.may_be_banner else ()
    if any(each.slot != content.slot and may_hold(found, each, found.length) for each in own):
        return False  # its own log has had these very bytes before
    for log in (content.log, file.path) if _is_of_a_log(file.path, history) else ():
        if (yield from is_banner(content, log, history)):
            return False  # logs with one banner are often rotated within the same second
    return (yield from _has_left_a_name(content, history))


def _is_of_a_log(path: str, history: History) -> bool:
    return history.tracked_since(path) is not None or history.is_copy(path)


def _has_left_a_name(content: Content, history: History) -> Asking[bool]:
    for name in content.names:
        if history.listing.is_gone(name):
            return True
        if not history.stays(content, name) and not (yield from still_holds(name, content)):
            return True
    return not content.names


def _may_have_grown(file: Opened, found: Measured, content: Content, history: History) -> bool:
    """Between our last look and its rename, which only a log that was never rotated does."""
    if content.absent_since is not None or {*content.names, content.path} != {content.log}:
        return False
    if content.may_be_banner and _is_of_a_log(file.path, history):
        return False  # a generation of another log, with the same banner
    [seen] = _last_seen(content)
    return found.length > seen.length and file.modified >= seen.modified


def name_it_has_left(
    file: Opened, found: Measured, content: Content, history: History
) -> Asking[str]:
    """A rename keeps the length and the time.

    If a banner shows up so under a new name, then what has its old name now is a new file, even
    though that starts with the same bytes.
    """
    for name, seen in content.names.items():
        is_as_seen = (seen.length, seen.modified) == (found.length, file.modified)
        if is_as_seen and not history.stays(content, name):
            is_one = yield from is_banner(content, content.log, history)
            return "" if is_one is False and name == content.log else name
    return ""

"""A file is a known content only if both its history and every shared byte say so."""

from dataclasses import dataclass
from enum import Enum, auto

from headrace_harvester.identity.content import Content
from headrace_harvester.identity.evidence import (
    Asking,
    Measure,
    Measured,
    Opened,
    digest_of,
    has_equal_bytes,
    may_hold,
    names_taken_over,
)
from headrace_harvester.identity.history import History
from headrace_harvester.identity.marks import agree
from headrace_harvester.identity.names import generation, originals
from headrace_harvester.identity.relations import (
    Relation,
    fits,
    is_packed_from,
    is_unchanged,
    name_it_has_left,
    relation_of,
)

CHEAP_TO_DIGEST = 64 * 1024
MOST_PUT_OFF = 3


@dataclass(frozen=True)
class Same:
    content: Content  # with what was learnt of it
    found: Measured


@dataclass(frozen=True)
class New:
    found: Measured
    starts_like: Content | None = None  # a longer content, of which it may be an unproven copy


class Later(Enum):
    RELIST = auto()  # it may have been renamed while the folders were listed
    REST = auto()  # it may be written again from its start, as by an upload


Verdict = Same | New | Later


def identify(file: Opened, history: History) -> Asking[Verdict]:
    """Decide what a file holds. It changes no content, and yields a `Measure` for each hash.

    The caller sends back each answer. It then notes `Same` or `New` in the catalog and reads on
    from the content's position, or leaves the file to a later poll.
    """
    if not file.size:
        return New(Measured())
    if same := _known_archive(file, history) or (yield from _grown_in_place(file, history)):
        return same
    found, candidates = yield from _alike(file, history)
    for content in candidates:
        if file.path not in content.names:
            history.doubted.update((yield from names_taken_over(content, history)))
    ranked = [(each, relation_of(file.path, each, history)) for each in candidates]
    ranked.sort(key=lambda pair: _likelihood(file, found, *pair), reverse=True)
    unproven = None
    for content, relation in ranked:
        if not (yield from fits(file, found, content, relation, history)):
            continue
        if (yield from _is_proven(file, found, content, relation, history)):
            if content.may_be_banner and _may_be_the_next(file, found, content, history):
                return Later.RELIST
            return (yield from _same(file, found, content, relation, history))
        if found.length < content.known and not content.may_be_banner:
            unproven = unproven or content
    return _doubt(file, found, candidates, history) or New(found, unproven)


def _known_archive(file: Opened, history: History) -> Same | None:
    """Each rotation renames every old archive. Their fingerprints spare inflating them all."""
    content = history.catalog.in_archive(file.fingerprint)
    if content is None or relation_of(file.path, content, history) < Relation.SAME_NAME:
        return None
    found = Measured(content.archives[file.fingerprint])
    for name, seen in content.names.items():
        if (seen.size, seen.modified) == (file.size, file.modified):
            if name == file.path:
                return Same(content, found)
            if not history.stays(content, name):
                return Same(content.without(name), found)
    return None


def _grown_in_place(file: Opened, history: History) -> Asking[Same | None]:
    """The common case, which needs no other content, and no byte but the new and a sample."""
    content = history.catalog.at(file.path)
    if content is None or content.may_be_banner or content.is_left_out or file.is_compressed:
        return None
    counted = generation(file.path)
    if (counted and not counted.is_inserted) or not agree(content.marks, file.head):
        return None
    found = yield Measure(file.path, [content.known])
    if not may_hold(found, content, content.known):
        return None
    relation = Relation.SAME_NAME
    if (yield from fits(file, found, content, relation, history)) and (
        yield from _is_proven(file, found, content, relation, history)
    ):
        return Same(content, found)
    return None


def _alike(file: Opened, history: History) -> Asking[tuple[Measured, list[Content]]]:
    """The contents whose marks do not contradict the file's."""
    near = [c for c in history.starting_like(file.path, file.head) if agree(c.marks, file.head)]
    ends = {content.known for content in near}
    if file.is_compressed:  # each request inflates it anew, so this one asks for all that may help
        found = yield Measure(file.path, {end for c in near for end in c.marks}, ends)
    else:
        longer = {end for content in near if content.known > file.size for end in content.marks}
        found = yield Measure(file.path, ends | longer)
    if not found.length:
        return found, []
    near += history.ending_like(file.path, found.marks[found.length], file.modified)
    distinct = {content.slot: content for content in near}.values()
    return found, [
        content
        for content in distinct
        if may_hold(found, content, content.known)
        or (content.known > found.length and agree(content.marks, found.marks))
    ]


def _likelihood(
    file: Opened, found: Measured, content: Content, relation: Relation
) -> tuple[int, ...]:
    is_as_seen = is_unchanged(file, found, content)
    return (
        min(content.known, found.length),
        is_as_seen and relation is Relation.SAME_NAME,
        is_packed_from(file, found, content),
        is_as_seen and relation is not Relation.RENAMED,
        not content.is_left_out,
        content.absent_since is None,
        relation,
        content.known <= found.length,
        content.slot,
    )


def _is_proven(
    file: Opened, found: Measured, content: Content, relation: Relation, history: History
) -> Asking[bool]:
    """A log cannot be read whole at each poll, so a sample does for one that has only grown."""
    end = min(found.length, content.known)
    if relation is Relation.SAME_NAME and may_hold(found, content, end):
        seen = content.names[file.path]
        is_as_seen = (seen.size, seen.modified) == (file.size, file.modified)
        is_as_seen &= file.path not in history.doubted
        has_grown = seen.length >= content.known < found.length and end > CHEAP_TO_DIGEST
        if is_as_seen or (has_grown and end not in found.digests) or history.hard_links(file.path):
            return True
    return (yield from has_equal_bytes(file.path, found, content, history))


def _same(
    file: Opened, found: Measured, content: Content, relation: Relation, history: History
) -> Asking[Same]:
    end = found.length
    if end < content.known and end not in content.ends:
        digest = yield from digest_of(file.path, found, end)
        content = content.with_copy(end, found.marks[end], digest or "")
    if relation is Relation.ORIGINAL:
        content = content._replace(log=file.path, is_met_as_copy=False)
    elif relation is Relation.RENAMED:
        content = content._replace(log=file.path if content.log in content.names else content.log)
    if relation not in (Relation.LINK, Relation.SAME_NAME):
        content = content.without((yield from name_it_has_left(file, found, content, history)))
    return Same(content, found)


def _doubt(file: Opened, found: Measured, alike: list[Content], history: History) -> Later | None:
    """Loading cannot be undone, so a file that looks known gets the time to show that it is."""
    here = history.catalog.at(file.path)
    is_shorter = here in alike and here is not None and found.length < here.known
    if here and is_shorter and not (here.may_be_banner or file.is_quiet or len(here.names) > 1):
        return Later.REST
    is_part = any(found.length < each.known and each is not here for each in alike)
    if is_part and not file.is_settled and history.is_copy(file.path):
        return Later.REST
    if any(_may_be_copied_now(file, found, content, history) for content in alike):
        return Later.REST
    # Files that are opened during a rotation may be one file twice, under two generations' names.
    may_be_known = alike or history.is_copy(file.path)
    if may_be_known and _has_outrun_its_listing(file, history):
        return Later.RELIST
    if (
        not file.put_off
        and found.length
        and history.has_equal(found.marks[found.length], file.modified)
    ):
        return Later.RELIST
    return None


def _may_be_the_next(file: Opened, found: Measured, content: Content, history: History) -> bool:
    """A listing takes time, so it may show a log's next generation and lack the rotated one."""
    seen = content.names.get(file.path)
    is_touched = seen and seen.length == found.length and seen.modified != file.modified
    return bool(is_touched and not file.put_off) or _has_outrun_its_listing(file, history)


def _has_outrun_its_listing(file: Opened, history: History) -> bool:
    """It may have been rotated since. A busy file always has, so it does not wait for ever."""
    listed = history.listing.get(file.path)
    is_as_listed = listed and (listed.size, listed.modified) == (file.size, file.modified)
    return not is_as_listed and file.put_off < MOST_PUT_OFF


def _may_be_copied_now(file: Opened, found: Measured, content: Content, history: History) -> bool:
    """Until the log is truncated, its short copy looks like an earlier generation's banner."""
    is_fresh = any(
        name != file.path and history.stays(content, name) and not (seen.done or seen.refusal)
        for name, seen in content.names.items()
    )
    is_original = file.path == content.log or file.path in originals(content.log)
    is_start = content.is_tracked and content.may_be_banner and content.known <= found.length
    return is_fresh and is_original and is_start

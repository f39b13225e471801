"""Groups topics into families, each of which one filter takes and one mapping reads. No I/O.

Topics of one stem and depth start as one family. It is divided by a level whose word tells the
shapes apart, as `SENSOR` and `STATE` do. The levels that then still vary are its ids.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from headrace_writer import topics as filters
from headrace_writer.suggest import levels
from headrace_writer.suggest.sample import Topic
from headrace_writer.suggest.shapes import MOST_PATHS, Encoding, Shape

Key = TypeVar("Key", bound=Hashable)

MOST_KINDS = 40  # a level with more words than this is an id
MOST_LONE_KINDS = 8  # likewise, where each word has a single topic
MOST_LEVELS = 16  # that are tried
MOST_STRAYS = 20  # topics that are named one by one, for want of a filter that takes only them


@dataclass
class Family:
    filters: list[str]
    topics: list[Topic]
    encoding: Encoding
    has_one_shape: bool = False
    ids: list[int] = field(default_factory=list)  # the levels
    guessed_id: int | None = None  # one of them, for which there is no evidence
    may_miss_devices: bool = False  # a word in its filter may be an id after all
    name: str = ""  # of its route, in place of the words of its filter
    remark: str = ""
    doubt: str = ""  # of its filters


def grouped(topics: Iterable[Topic], by: Callable[[Topic], Key]) -> dict[Key, list[Topic]]:
    groups = defaultdict(list)
    for topic in topics:
        groups[by(topic)].append(topic)
    return groups


def families_of(topics: Sequence[Topic], stem: int) -> Iterator[Family]:
    """The first `stem` levels name the system. An earlier family may lie inside a later one."""
    for group in grouped(topics, lambda each: each.name.count("/")).values():
        # The usual format gets the wide filter, and with it each new device.
        usual, *others = sorted(grouped(group, lambda t: t.encoding).values(), key=_claim)[::-1]
        for strays in others[:MOST_KINDS]:
            yield from _set_apart(strays, group, range(stem))
        yield from _divided(usual, set(range(stem)), is_whole=True)


def _claim(topics: list[Topic]) -> tuple[int, bool]:
    return len(topics), not topics[0].encoding.obstacle


def _set_apart(strays: list[Topic], group: list[Topic], stem: Collection[int]) -> Iterator[Family]:
    """Topics in another format than their neighbours need filters that take no neighbour."""
    neighbours = [each.name for each in group if each.encoding != strays[0].encoding]
    for parts in ([strays], *(parts for _, parts in _divisions(strays, stem))):
        found = [family_of(part, stem) for part in parts]
        if not any(map(filters.matcher([each.filters[0] for each in found]), neighbours)):
            yield from found
            return
    family = family_of(strays, stem)
    # A level that cannot be spelt is a +, which may take neighbours. Better that the stray's
    # messages are rejects of their route.
    texts = dict.fromkeys(levels.spelt(each.levels) for each in strays[:MOST_STRAYS])
    family.filters = [e for e in texts if not any(map(filters.matcher([e]), neighbours))]
    family.guessed_id, family.may_miss_devices = None, False
    family.remark = "They are named one by one, since topics like them have another format."
    if family.filters:
        yield family


def _divided(topics: list[Topic], words: set[int], *, is_whole: bool) -> Iterator[Family]:
    """`words` are the levels that are known to be no ids."""
    divisions = [] if len(_shapes(topics)) <= 1 else _divisions(topics, words)
    merits = {at: (_merit(topics, at, parts, is_whole), parts) for at, parts in divisions}
    at = max(merits, key=lambda at: (merits[at][0], -len(merits[at][1]), at), default=None)
    if at is None or 2 * merits[at][0] < len(topics):
        yield family_of(topics, words)
        return
    for part in merits[at][1]:
        for family in _divided(part, words | {at}, is_whole=False):
            family.may_miss_devices |= not family.ids or levels.is_numbered(part[0].levels[at])
            yield family


def _divisions(
    topics: list[Topic], words: Collection[int]
) -> Iterator[tuple[int, list[list[Topic]]]]:
    """By each level that has a few words."""
    for at in range(min(len(topics[0].levels), MOST_LEVELS)):
        if at not in words and (parts := _by_word(topics, at)):
            yield at, parts


def _by_word(topics: list[Topic], at: int) -> list[list[Topic]]:
    parts = defaultdict(list)
    for topic in topics:
        parts[topic.name.split("/", at + 1)[at]].append(topic)
        if len(parts) > MOST_KINDS:
            return []
    return list(parts.values()) if len(parts) > 1 and not any(map(levels.is_serial, parts)) else []


def _merit(topics: list[Topic], at: int, parts: list[list[Topic]], is_whole: bool) -> int:
    """The number of topics that this division leaves in a part with one shape."""
    first, cores = topics[0].levels, [_core(part) for part in parts]
    with_fields = [each for each in cores if each]
    repeats = len(with_fields) - len(set(with_fields))
    if levels.is_known_id(first, at) or not with_fields or 2 * repeats > len(with_fields):
        return 0
    if len(parts) == len(topics):  # then only the words tell devices from kinds of message
        are_ids = levels.follows_a_noun(first, at) or len(parts) > MOST_LONE_KINDS
        are_ids |= all(levels.is_numbered(each.levels[at]) for each in topics)
        if are_ids or repeats or not is_whole:
            return 0
    if repeats and _core(topics):
        return 0
    # Any device has one shape, so a lone topic is evidence only of its last word.
    least = 1 if at == len(first) - 1 else 2
    pairs = zip(parts, cores, strict=True)
    return sum(len(part) for part, core in pairs if core is not None and len(part) >= least)


def _shapes(topics: Iterable[Topic]) -> Counter[Shape]:
    shapes = Counter[Shape]()
    for topic in topics:
        for shape, count in topic.shapes.items():
            shapes[shape] += count
    # No mapping reads a damaged message, so it has no say in which one is best.
    return Counter({shape: n for shape, n in shapes.items() if not shape.encoding.obstacle})


def _core(topics: Iterable[Topic]) -> frozenset[str] | None:
    """The paths that most messages have, which bare values lack. None if the shapes vary.

    They vary if some message has under half of those paths, or if a table of all paths would be
    mostly empty.
    """
    shapes, counts = _shapes(topics), Counter[str]()
    if not any(shape.paths for shape in shapes):
        return frozenset()
    for shape, count in shapes.items():
        counts.update(dict.fromkeys(shape.paths, count))
    core = frozenset(path for path, count in counts.items() if 2 * count > shapes.total())
    if not core or any(2 * len(core & shape.paths) < len(core) for shape in shapes):
        return None
    is_full = 3 * sum(counts[path] for path in core) >= 2 * counts.total()
    return core if is_full and len(counts) <= MOST_PATHS else None


def family_of(topics: list[Topic], words: Collection[int]) -> Family:
    first = topics[0].levels
    varying = {at for each in topics for at, word in enumerate(each.levels) if word != first[at]}
    open_ = [at for at in range(len(first)) if at not in words and first[at][:1] != "$"]
    ids = varying | {at for at, word in enumerate(first) if not levels.can_be_spelt(word)}
    ids |= {at for at in open_ if _looks_like_an_id(first, at)}
    names = [at for at in open_ if at and at not in ids and levels.may_be_a_name(first[at])]
    guessed = None if ids else _likeliest_id(topics[0], names)
    ids |= {guessed} if guessed else set()
    text = "/".join("+" if at in ids else word for at, word in enumerate(first))
    has_one_shape = bool(_core(topics)) and len({s.encoding for s in _shapes(topics)}) == 1
    family = Family([text], topics, topics[0].encoding, has_one_shape, sorted(ids), guessed)
    # Behind a known id, the last word is the kind of message.
    family.may_miss_devices = any(
        at not in ids and (guessed or at < len(first) - 1) for at in names
    )
    return family


def _likeliest_id(topic: Topic, candidates: Sequence[int]) -> int | None:
    """Of a device alone: a level that its payload repeats, one with a number, or the first."""
    words, payload = topic.levels, topic.kept[0].payload if topic.kept else b""
    repeated = (at for at in candidates if f'"{words[at]}"'.encode() in payload)
    numbered = (at for at in candidates if levels.is_numbered(words[at]))
    return next(chain(repeated, numbered, candidates), None)


def _looks_like_an_id(topic: list[str], at: int) -> bool:
    word, is_inside = topic[at], 0 < at < len(topic) - 1
    by_its_look = levels.is_serial(word) or (is_inside and levels.is_numbered(word))
    by_its_place = levels.follows_a_noun(topic, at) and levels.may_be_a_name(word)
    return by_its_look or by_its_place or levels.is_known_id(topic, at)

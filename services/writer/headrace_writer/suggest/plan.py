"""From the sample's topics to routes, of which no two take the same message. No I/O.

Routes are put in order, the narrow before the wide, and each excludes the earlier ones that it
overlaps. What has no typed route goes to its stem's `readings`, or else to those of all the rest.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, zip_longest

from headrace_writer import topics as filters
from headrace_writer.suggest import levels
from headrace_writer.suggest.families import Family, families_of, family_of, grouped
from headrace_writer.suggest.sample import NO_TOPIC, SPARKPLUG, Sample, Topic
from headrace_writer.suggest.shapes import JSON, Encoding

MOST_ROUTES = 20
MOST_LEFT_OUT = 50  # families. Any further ones are rejects of the route that takes them
EVERYTHING = "#"
_DIGITS = re.compile("[0-9]+")


@dataclass
class Route:
    family: Family
    filters: list[str]
    exclude: list[str]
    topics: list[Topic] = field(default_factory=list)  # those that reach it

    @property
    def is_left_out(self) -> bool:
        return bool(self.family.encoding.obstacle)


def plan(sample: Sample, sampled: Sequence[str]) -> list[Route]:
    """With the families that are left out. No route goes beyond the filters that were sampled."""
    routes: list[Route] = []
    for family in _within_limits(_with_one_spare(_families(sample, sampled))):
        routes += filter(None, [_after(routes, family, sampled)])
    waiting = list(sample.topics.values())
    for route in routes:
        route.topics, waiting = _taken_by(route, waiting)
    return routes


def remainder(routes: Sequence[Route], sampled: Sequence[str]) -> Route | None:
    """For the topics that none of these routes would take, if there can be any."""
    return _after(routes, Family([EVERYTHING], [], JSON, name="unseen"), sampled)


def _after(routes: Sequence[Route], family: Family, sampled: Sequence[str]) -> Route | None:
    """None if those routes leave nothing to the family."""
    own = _clipped(family.filters, sampled)
    earlier = [each for route in routes for each in route.filters]
    own = [each for each in own if not any(filters.covers(e, each) for e in earlier)]
    taken = [each for each in earlier if any(filters.overlap(each, one) for one in own)]
    return Route(family, own, filters.widest(taken)) if own else None


def _taken_by(route: Route, topics: list[Topic]) -> tuple[list[Topic], list[Topic]]:
    """And the others."""
    takes = filters.matcher(route.filters)
    has_nameless = route.family.filters == [EVERYTHING]
    sides = grouped(topics, lambda t: has_nameless if t.name == NO_TOPIC else takes(t.name))
    return sides[True], sides[False]


def _families(sample: Sample, sampled: Sequence[str]) -> list[Family]:
    named = [each for each in sample.topics.values() if each.name != NO_TOPIC]
    products = grouped(named, lambda each: (found := levels.product_of(each.name)) and found[:2])
    prefixes = sorted(map(_literal_start, sampled), key=len, reverse=True)
    others = grouped(products.pop(None, []), lambda each: _prefix_of(each, prefixes))
    families = [each for prefix, topics in others.items() for each in _below(prefix, topics)]
    known = [_of_product(*key, topics) for key, topics in products.items() if key]
    # The narrowest goes in last, and so comes first.
    for family in sorted(known, key=lambda each: each.filters[0].count("/")):
        families.insert(_place_for(family, families), family)
    if nameless := sample.topics.get(NO_TOPIC):
        doubt = "the files name no topic: write your own here, or give --topic"
        doubt *= list(sampled) == [EVERYTHING]
        families.append(replace(family_of([nameless], [0]), filters=[EVERYTHING], doubt=doubt))
    return families


def _of_product(product: levels.Product, start: str, topics: list[Topic]) -> Family:
    ends = {found[2] for each in topics if (found := levels.product_of(each.name))}
    encoding = SPARKPLUG if product.name == "sparkplug" else JSON
    encoding = encoding if product.is_data else Encoding(obstacle=product.remark)
    texts = [start + each for each in sorted(ends, key=len)]
    return Family(texts, topics, encoding, name=product.name, remark=product.remark)


def _place_for(family: Family, others: Sequence[Family]) -> int:
    """A filter that starts with + overlaps each stem, and all that follow it must exclude it."""
    if not family.filters[0].startswith("+") or len(others) > MOST_ROUTES * 10:
        return 0
    names = [each.name for each in family.topics]
    rivals = (
        at for at, each in enumerate(others) if any(map(filters.matcher(each.filters), names))
    )
    return next(rivals, len(others))


def _literal_start(text: str) -> tuple[str, ...]:
    words = text.split("/")
    return tuple(
        words[: next((at for at, each in enumerate(words) if each in "+#" and each), None)]
    )


def _prefix_of(topic: Topic, prefixes: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The levels that the user has named, or else the empty one before a leading slash."""
    words = topic.levels
    prefix = next((each for each in prefixes if tuple(words[: len(each)]) == each), ())
    return prefix or (("",) if not words[0] else ())


def _below(prefix: tuple[str, ...], topics: list[Topic]) -> Iterator[Family]:
    """The next level either names a system, as `tele` does, or is an id."""
    at = len(prefix)
    stems = grouped(topics, lambda each: next(iter(each.levels[at:]), None))
    ids = {None, *_ids_among({k: v for k, v in stems.items() if k is not None}, prefix)}
    for word, its_topics in stems.items():
        if word is not None and word not in ids:
            yield from _with_rest(list(families_of(its_topics, at + 1)), [*prefix, word])
    nameless = [topic for word, some in stems.items() if word in ids for topic in some]
    yield from _with_rest(list(families_of(nameless, at)), list(prefix))


def _ids_among(stems: dict[str, list[Topic]], prefix: tuple[str, ...]) -> Iterator[str]:
    """A word is an id by its look, or if other words have the same topics below them."""
    at = len(prefix)
    numbered = Counter(_DIGITS.sub("0", word) for word in stems if levels.is_numbered(word))
    tails = {word: set(_tails(topics, at)) for word, topics in stems.items()}
    shared = Counter(tail for each in tails.values() for tail in each)
    for word, topics in stems.items():
        is_alike = 2 * sum(shared[each] > 1 for each in tails[word]) >= max(len(tails[word]), 1)
        is_below_a_name = bool(prefix) and (
            levels.follows_a_noun([*prefix, word], at)
            or all(len(t.levels) == at + 1 for t in topics)
        )
        is_one_of_many = numbered[_DIGITS.sub("0", word)] > 1
        is_id = is_alike or is_below_a_name or is_one_of_many or levels.is_serial(word)
        if is_id and not levels.is_known_word(word):
            yield word


def _tails(topics: list[Topic], at: int) -> Iterator[tuple[str, ...]]:
    """What follows the level, without ids. One that is only ids would be common by chance."""
    for topic in topics[:100]:
        tail = tuple("" if levels.is_numbered(each) else each for each in topic.levels[at + 1 :])
        if any(tail):
            yield tail


def _with_rest(families: list[Family], stem: list[str]) -> Iterator[Family]:
    """Families with no columns of their own share one filter for the whole stem."""
    # Where the topic names the value, as in Victron's {"value": 1}, each depth would get a table.
    if len(lone := list(filter(_has_one_field, families))) > 2:
        for each in lone:
            each.has_one_shape = False
    loose = [each for each in families if not (each.has_one_shape or each.encoding.obstacle)]
    is_unsure = any(each.may_miss_devices for each in families)
    encoding = _commonest(loose)
    # With the rest it would come after all others, and a wider one would take its topics.
    strays = {id(each) for each in families if each.remark}
    folded = [each for each in loose if each.encoding == encoding and id(each) not in strays]
    if not stem:  # `#` takes what no stem has, so it is better kept for what has no word either
        folded = [each for each in folded if encoding == JSON and not _has_fields(each)]
    folded_ids = set(map(id, folded))
    yield from (each for each in families if id(each) not in folded_ids)
    if folded or is_unsure:
        topics = [topic for each in folded for topic in each.topics]
        text = f"{levels.spelt(stem)}/#" if stem else EVERYTHING
        yield Family([text], topics, encoding if folded else JSON)


def _has_fields(family: Family) -> bool:
    return any(shape.paths for topic in family.topics for shape in topic.shapes)


def _has_one_field(family: Family) -> bool:
    paths = {path for topic in family.topics for shape in topic.shapes for path in shape.paths}
    return family.encoding == JSON and paths in ({"value"}, {"val"}, {"v"})


def _commonest(families: Sequence[Family]) -> Encoding:
    """JSON wherever it occurs, since it also reads the bare values and texts of a new topic."""
    counts = Counter[Encoding]()
    for each in families:
        counts[each.encoding] += len(each.topics)
    return JSON if JSON in counts else max(counts, key=counts.__getitem__, default=JSON)


def _with_one_spare(families: list[Family]) -> list[Family]:
    """The stems' filters that wait for a device which the sample lacks can share one table."""
    spares, others = [f for f in families if not f.topics], [f for f in families if f.topics]
    if len(spares) < 2:
        return families
    texts = filters.widest([each.filters[0] for each in spares[: MOST_ROUTES + 1]])
    is_many = len(spares) > MOST_ROUTES or any(filters.overlap(*p) for p in combinations(texts, 2))
    return [*others, Family([EVERYTHING] if is_many else texts, [], JSON, name="other")]


def _within_limits(families: list[Family]) -> list[Family]:
    """The smallest give way, and the widest filter comes last."""
    families.sort(key=lambda each: each.filters == [EVERYTHING])
    left_out = [each for each in families if each.encoding.obstacle]
    readable = [each for each in families if not each.encoding.obstacle]
    chosen = {id(each) for each in sorted(left_out, key=_size, reverse=True)[:MOST_LEFT_OUT]}
    if len(readable) <= MOST_ROUTES:
        chosen |= set(map(id, readable))
        return [each for each in families if id(each) in chosen or not each.encoding.obstacle]
    # Any route of `readings` can take JSON. Another format is lost to all but its own route.
    ranked = sorted(readable, key=lambda each: (each.encoding != JSON, _size(each)), reverse=True)
    narrow = [each for each in ranked if each.filters != [EVERYTHING]]
    chosen |= set(map(id, narrow[: MOST_ROUTES - 1]))
    others = [each for each in readable if id(each) not in chosen]
    remark = f"The sample has {len(readable):,} families, and these are the smallest."
    rest = Family([EVERYTHING], [], _commonest(others), remark=remark)
    return [*(each for each in families if id(each) in chosen), rest]


def _size(family: Family) -> int:
    return sum(each.count for each in family.topics)


def _clipped(wanted: Sequence[str], sampled: Sequence[str]) -> list[str]:
    """One route's filters must not overlap, so where their parts would, they stay whole."""
    pairs = ((one, other) for one in wanted for other in sampled if filters.overlap(one, other))
    parts = filters.widest([_intersection(*pair) for pair in pairs])
    do_overlap = any(filters.overlap(*pair) for pair in combinations(parts, 2))
    return filters.widest(wanted) if do_overlap else parts


def _intersection(first: str, second: str) -> str:
    """Of two filters that overlap."""
    ones, others, both = first.split("/"), second.split("/"), list[str]()
    for at, (one, other) in enumerate(zip_longest(ones, others)):
        if "#" in (one, other):
            return "/".join(both + (others if one == "#" else ones)[at:])
        both.append(other if one == "+" else one)
    return "/".join(both)

"""Which fields hold other documents' ids. Each is proved by looking those ids up in the source."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from headrace.documents.paths import Document, escaped
from headrace_enricher.rules.keys import as_key
from headrace_enricher.rules.sources import reader
from headrace_enricher.settings import path_of
from headrace_enricher.suggest import words
from headrace_enricher.suggest.fields import Field, can_be_spelt
from headrace_enricher.suggest.kinds import Kind
from headrace_enricher.suggest.sample import Sample

FIRST_KEYS, MOST_KEYS = 8, 100  # of one field, to see if it is worth a proof, and for the proof
MOST_PREFIXES = 200
TRIED_PREFIXES = 8
LONGEST_KEY = 300
# Shares of the keys that must find a parent.
SOME, MOST, NEARLY_ALL = 0.2, 0.5, 0.9

_BY_CHANCE = "small numbers may equal ids by chance, and its name is not the parents'"
_CUT = re.compile(r"(?<=[\W_])(?=[^\W_])|(?<=[^\W\d_])(?=\d+$)")
_SEPARATOR = re.compile(r"[\W_]+")
_SMALL = re.compile(r"[0-9]{1,9}")


@dataclasses.dataclass
class Link:
    """A field, and what an id may have before its values."""

    kind: Kind
    field: Field
    prefix: str
    keys: list[str]  # distinct ones
    sought: int = 0
    parents: list[Document] = dataclasses.field(default_factory=list)
    labels: Counter[str] = dataclasses.field(default_factory=Counter)  # the parents' types
    doubt: str = ""
    key: str = ""  # a template, where the field alone is not the join's key
    obstacle: str = ""  # why no join can follow it

    @property
    def share(self) -> float:
        return len(self.parents) / max(self.sought, 1)

    @property
    def is_numeric(self) -> bool:
        """Then it finds parents by chance, wherever ids are counted from 1."""
        return all(_SMALL.fullmatch(each["_id"], len(self.prefix)) for each in self.parents)

    @property
    def target(self) -> str:
        return " ".join([self.prefix, *self.labels])

    @property
    def is_named(self) -> bool:
        is_own = list(self.labels) == [self.kind.label] and words.is_peer(self.field)
        return is_own or words.names(self.field, self.target)


class Finder:
    def __init__(self, sample: Sample, kinds: Iterable[Kind]) -> None:
        self._sample = sample
        self._labels = {each["_id"]: kind.label for kind in kinds for each in kind.documents}
        self._types = set(self._labels.values())
        self._prefixes = _prefixes(sample.documents)
        self.is_cut_short = False

    async def links(self, candidates: Iterable[tuple[Kind, Field]]) -> list[Link]:
        """The best for each field that has one. A first, small look-up weeds out most."""
        links = [link for each in candidates for link in self._possible(*each)]
        links.sort(key=lambda link: (not link.is_named, not words.refers(link.field)))
        for most in (FIRST_KEYS, MOST_KEYS):
            await self._sample.look_up(e.prefix + key for e in links for key in e.keys[:most])
            links = [each for each in links if self._count(each, most)]
        rivals: defaultdict[Field, list[Link]] = defaultdict(list)
        for each in links:
            rivals[each.field].append(each)
        best = filter(None, map(self._best, rivals.values()))
        return [await self._in_partitions(each, rivals[each.field]) for each in best]

    def _possible(self, kind: Kind, field: Field) -> Iterator[Link]:
        distinct = dict.fromkeys(filter(None, map(as_key, field.values)))
        keys = [each for each in distinct if len(each) <= LONGEST_KEY][:MOST_KEYS]
        is_measure = words.is_measure(field) and all(map(_SMALL.fullmatch, keys))
        if not keys or is_measure:
            return
        forms = Counter(map(_form, keys))
        fitting = [
            prefix
            for prefix, its in self._prefixes.items()
            if sum(forms[each] for each in its) >= len(keys) * SOME
        ]
        if "" not in fitting and not any(" " in each or _SMALL.fullmatch(each) for each in keys):
            fitting.append("")  # the sample may have no parent of that type
        fitting.sort(key=lambda prefix: bool(prefix) and not words.names(field, prefix))
        own = _own_prefix(kind, field)
        for prefix in fitting[:TRIED_PREFIXES]:
            # The 7 of `order:7` is no customer, but that of `profile:7` may well be a `user_id`.
            if own is None or (prefix != own and words.names(field, prefix)):
                yield Link(kind, field, prefix, keys)

    def _count(self, link: Link, most: int) -> bool:
        ids, sample = [link.prefix + key for key in link.keys[:most]], self._sample
        link.parents = [sample.documents[each] for each in ids if each in sample.documents]
        link.sought = len(link.parents) + len(sample.missing.intersection(ids))
        link.labels = Counter(self._labels.get(each["_id"], "") for each in link.parents)
        self.is_cut_short |= not link.sought
        return bool(link.parents)

    async def _in_partitions(self, link: Link, rivals: Sequence[Link]) -> Link:
        """If each tenant has a device 3, one template would give all of them the same tenant's."""
        children, rest = link.kind.documents, link.prefix.partition(":")[2]
        partitions = [each["_id"].partition(":")[0] for each in children]
        if len({f"{each}:{rest}" for each in partitions} & {each.prefix for each in rivals}) < 2:
            return link
        holders = (escaped(e) for e in children[0] if [c.get(e) for c in children] == partitions)
        holder = next(filter(can_be_spelt, holders), None)
        if not holder or link.field.in_list or link.field.is_list or re.search(r"[{}\\]", rest):
            return replace(link, obstacle="their ids need the partition, which no key can give")
        key = f"{{{holder}}}:{rest}{{{link.field.path}}}"
        having = filter(path_of(link.field.path).get, children)
        ids = list(dict.fromkeys(map(reader(key), having)))[:MOST_KEYS]
        whole = replace(link, prefix="", keys=ids, key=key, doubt="")
        await self._sample.look_up(ids)
        self._count(whole, MOST_KEYS)
        return replace(whole, doubt="" if link.is_named else _BY_CHANCE)

    def _best(self, rivals: list[Link]) -> Link | None:
        def merit(link: Link) -> tuple[bool, float, bool, int]:
            is_person = words.is_person(" ".join(words.subject(link.field)))
            fits = is_person and words.is_person(link.target)
            return link.is_named, round(link.share, 1), fits, -len(link.prefix)

        link = max(rivals, key=merit)
        is_named, refers = link.is_named, words.refers(link.field)
        if link.share < (SOME if is_named or (refers and not link.is_numeric) else MOST):
            return None
        if link.is_numeric and not is_named:
            # If `customer_id` finds no customer, the invoices of those numbers are no stand-in.
            is_anothers = any(words.names(link.field, each) for each in self._types)
            if is_anothers or not refers or link.share < NEARLY_ALL:
                return None
            link.doubt = _BY_CHANCE
        elif not (is_named or refers) and (link.sought < 3 or link.share < NEARLY_ALL):
            link.doubt = "its values may equal ids by chance"
        elif link.share < MOST:
            link.doubt = "most of its keys find no parent"
        equals = [e for e in rivals if e is not link and merit(e)[:2] == merit(link)[:2]]
        if equals:
            other = f'the template "{equals[0].prefix}{{key}}" fits as well'
            link.doubt = "; ".join(filter(None, [link.doubt, other]))
        return link


def nested_ids(ids: Collection[str]) -> Iterator[str]:
    """A note if many ids begin with another. No join cuts a key, but KEY_PATTERN does."""
    children = sum(
        any(each[: cut.start()] in ids for cut in _SEPARATOR.finditer(each, 1, LONGEST_KEY))
        for each in ids
    )
    if children >= len(ids) * SOME:
        yield (
            f"No join: {children:,} ids begin with another document's id, but a join takes its key"
            " whole. To bring fields of that document, set key_field, key_pattern and fill."
        )


def _prefixes(ids: Iterable[str]) -> dict[str, set[str]]:
    """How ids begin, the commonest first, with the forms of what follows. "" is the whole id."""
    counts: Counter[str] = Counter()
    forms: defaultdict[str, set[str]] = defaultdict(set)
    for each in ids:
        for cut in chain([0], (found.start() for found in _CUT.finditer(each, 0, 100))):
            if re.search(r"\d{3}|\{key\}", prefix := each[:cut]):
                break
            counts[prefix] += 1
            forms[prefix].add(_form(each[cut:]))
    return {prefix: forms[prefix] for prefix, _ in counts.most_common(MOST_PREFIXES)}


def _form(key: str) -> str:
    """Enough to tell that `Leeds` is no key of `customer:7`, without asking."""
    if key.isdecimal():
        return "number"
    return "path" if ":" in key else "words" if " " in key else "word"


def _own_prefix(kind: Kind, field: Field) -> str | None:
    """What the documents' own ids have before this field's value, if it only repeats them."""
    some = kind.documents[:200]
    keys = map(as_key, path_of(field.path).pluck(some).values)
    pairs = [(each["_id"], key) for each, key in zip(some, keys, strict=True) if key]
    starts = Counter(
        own.removesuffix(key)
        for own, key in pairs
        if own.endswith(key) and not own.removesuffix(key)[-1:].isdigit()
    )
    return next((start for start, n in starts.most_common(1) if n >= len(pairs) * NEARLY_ALL), None)

"""From a proved link to a join: what it brings of the parent, and under which name."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.errors import SetAside
from headrace.suggest import Guess, is_secret, unique_name
from headrace_enricher.rules.joins import NamedJoin
from headrace_enricher.rules.sources import reader
from headrace_enricher.settings import STAMP, JoinSetting
from headrace_enricher.suggest import words
from headrace_enricher.suggest.fields import Field, fields_of
from headrace_enricher.suggest.links import Link
from headrace_enricher.suggest.secrets import is_inside, secrets_among

MOST_NAMES = 3  # where the parents are of several types
# What a name is called, the likeliest first. The last is no name, but stands for one.
_NAMES = (
    "(?:display|full) ?name|name",
    "",  # a first name and a last name, beside which a title is that of a job
    "title",
    "label|caption|headline|subject",
    r"(?!first|last|middle|given|family|sur|type|class|file)\w+ ?(?:name|title|label)",
    r"\w* ?name|login|handle|nickname",
    "summary|description|text|slug|code|sku|number|(?:order|invoice) (?:no|number)|reference",
)
_FIRST, _LAST = "(?:first|given) ?name|first|given", "(?:last|family|sur) ?name|last|family"


class Name(NamedTuple):
    source: str  # a path or a template
    word: str
    is_doubtful: bool


class Joins:
    """Those of one route."""

    def __init__(self, own_fields: Collection[str]) -> None:
        self.guesses: list[Guess] = []
        self.notes: list[str] = []
        self.fields: list[str] = []
        self._taken = {STAMP, *own_fields}
        self._names: set[str] = set()

    async def add(self, link: Link) -> None:
        path, types = link.field.path, ", ".join(filter(None, link.labels))
        proof = f"{len(link.parents):,} of {link.sought:,} keys in {path} ({link.share:.0%})"
        proof += f" name a document{f' of the type {types}' * bool(types)}"
        names = _names_of(link.parents)
        if link.obstacle or not names:
            why = link.obstacle or "those have no name to bring"
            self.notes.append(f"No join: {proof}, but {why}.")
            return
        subject = "_".join(words.subject(link.field))
        is_free = subject and subject not in self._names
        name = unique_name(subject if is_free else types or subject, self._names, "parent")
        join: Document = {"key": link.key or path}
        if link.prefix:
            join["template"] = f"{link.prefix}{{key}}"
        if fault := await _fault(name, join, link.kind.documents):
            self.notes.append(f"No join: {proof}, but it would reject documents: {fault}.")
            return
        plural = "s" * (link.field.is_list or link.field.in_list)
        join["fields"] = {self._field(f"{name}_{e.word}{plural}"): e.source for e in names}
        self._names.add(name)
        stand_in = f"the parents have no name, so it brings {names[0].source}"
        doubt = "; ".join(filter(None, [link.doubt, stand_in * names[0].is_doubtful]))
        self.guesses.append(Guess(("joins", name), join, f"{proof}.", doubt))

    def _field(self, wanted: str) -> str:
        self.fields.append(name := unique_name(wanted, self._taken))
        self._taken.add(name)
        return name


async def _fault(name: str, join: Document, children: Sequence[Document]) -> str | None:
    """Why the real join would reject one of them, in words that quote no value."""
    setting = JoinSetting.model_validate(join | {"fields": {"name": "name"}})
    ids = await NamedJoin(name, setting).parent_ids(children)
    if not (faults := [each.reason for each in ids if isinstance(each, SetAside)]):
        return None
    why = "too many keys" if faults[0] == "too_large" else "a key of another form"
    return f"{len(faults):,} of {len(children):,} have {why}"


def _names_of(parents: Sequence[Document]) -> list[Name]:
    """As few as give most of the parents a name."""
    chosen: list[Name] = []
    nameless = list(parents)
    for name in _candidates(fields_of(parents)):
        read = reader(name.source)
        left = [each for each in nameless if not read(each)]
        is_enough = len(nameless) - len(left) >= len(parents) / 5
        if is_enough and not (chosen and name.is_doubtful):
            chosen.append(name)
            nameless = left
    return chosen[:MOST_NAMES]


def _candidates(fields: Sequence[Field]) -> Iterator[Name]:
    secrets = secrets_among(fields)
    texts = [
        each
        for each in fields
        if each.keys and each.is_plain and each.types == {str}
        if not (each.in_list or each.is_list or is_inside(each, secrets) or is_secret(each.name))
    ]
    for depth in ((1,), (2, 3)):
        level = [each for each in texts if len(each.keys) in depth and words.is_own(each)]
        for pattern in _NAMES[:-1]:
            if pattern:
                yield from (_name(each, is_doubtful=False) for each in _called(pattern, level))
            else:
                for first, last in zip(_called(_FIRST, level), _called(_LAST, level), strict=False):
                    yield Name(f"{{{first.path}}} {{{last.path}}}", "name", False)
    # One name in several languages, as in {"name": {"en": …}}.
    inside = [e for e in texts if len(e.keys) == 2 and e.keys[0] in ("name", "title", "label")]
    for each in sorted(inside, key=lambda each: each.keys[1] != "en")[:1]:
        yield Name(each.path, str(each.keys[0]), False)
    top = [each for each in texts if len(each.keys) <= 2 and words.is_own(each)]
    yield from (_name(each, is_doubtful=True) for each in _called(_NAMES[-1], top))


def _called(pattern: str, fields: Sequence[Field]) -> list[Field]:
    fitting = [each for each in fields if re.fullmatch(pattern, " ".join(each.words)[:100])]
    return sorted(fitting, key=lambda each: -len(each.texts))


def _name(field: Field, *, is_doubtful: bool) -> Name:
    last = field.words[-1]
    return Name(field.path, "name" if last.endswith("name") else last, is_doubtful)

"""Typed columns for a family whose messages have one shape. No I/O."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from headrace.documents.each import Each
from headrace.documents.syntax import KEY, RECEIVED, REST, ROOT, ROOT_REST, TOPIC
from headrace.rows import Kind
from headrace.suggest import ColumnGuess, Guess, guess_columns, is_secret, shown, unique_name
from headrace.suggest.columns import TIME, column_name
from headrace_writer import sources
from headrace_writer.decode.decoded import UNREADABLE
from headrace_writer.decode.format import Parts
from headrace_writer.messages import Message
from headrace_writer.settings import SampleSettings
from headrace_writer.suggest import levels
from headrace_writer.suggest.lists import Elements, elements_of
from headrace_writer.suggest.plan import Route
from headrace_writer.suggest.secrets import is_about_a_secret
from headrace_writer.suggest.shapes import reader_of, unpacked
from headrace_writer.suggest.times import Trust, trust_in

MOST_RECORDS = 3000  # that the types are guessed from. The trial reads them all
ARRIVAL, EXTRA, ROOT_EXTRA = "received", "extra", "root_extra"


@dataclass
class Records:
    """What would become rows: each with its message, and under EACH with its whole payload."""

    elements: Elements | None = None
    has_names: bool = False  # EACH finds an object's members
    messages: list[Message] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    roots: list[Any] = field(default_factory=list)


def typed_mappings(route: Route, settings: SampleSettings) -> Iterator[list[Guess]]:
    """The keys of a route, the best first. The first under which the sample loads is taken."""
    documents = list(_documents(route, settings.max_payload))
    elements = elements_of(route.topics)
    found = (elements and _elements(documents, elements)) or _whole(documents)
    guess = partial(
        guess_columns, zone=settings.timezone, notation=settings.notation, are_measures=True
    )
    own = {sources.MESSAGE_ID, ARRIVAL, EXTRA, ROOT_EXTRA}
    inner = guess(found.records, taken=own)
    outer = guess(found.roots, taken={*own, *(column.name for column in inner.others)})
    columns = [*inner.others, *map(_from_root, outer.others)]
    taken = {*own, TIME, *(column.name for column in columns)}
    likeliest = filter(None, [inner.time, outer.time and _from_root(outer.time)])
    columns[:0] = [_by_its_own_name(column, taken) for column in likeliest]
    if not columns:
        return
    trusts = [(c, trust_in(c, found.messages, route.topics)) for c in columns if c.time]
    time, trust = max(trusts, key=lambda pair: pair[1].is_the_time, default=(None, None))
    head = [*_of_each(found), *{g.key: g for g in [*outer.settings, *inner.settings]}.values()]
    others = [column for column in columns if column is not time]
    if any(map(is_about_a_secret, (each.topic for each in found.messages), found.records)):
        others = [column if column.time else _unquoted(column) for column in others]
    tail = [*_ids(route, found, taken), *_values(others, taken)]
    tail += [*_beside(found, columns, taken), *_rest(found)]
    yield [*head, *_times(time, trust), *tail]
    if trust and trust.is_key:
        trust = Trust(False, False, "As the table's time, it would make rejects of the sample.")
        yield [*head, *_times(time, trust), *tail]


def _documents(route: Route, largest: int) -> Iterator[tuple[Message, Any]]:
    """From topics all over the family, each with its messages in their order."""
    encoding, with_messages = route.family.encoding, [each for each in route.topics if each.kept]
    step = 1 + sum(len(each.kept) for each in with_messages) // MOST_RECORDS
    step, most = min(step, 1 + len(with_messages) // 100), 2 + MOST_RECORDS // 100
    for topic in with_messages[::step]:
        for message in topic.kept[: max(most, MOST_RECORDS // len(with_messages))]:
            with suppress(*UNREADABLE):
                opened = unpacked(message, largest) if encoding.is_gzip else message
                yield message, reader_of(encoding).read(opened)


def _whole(documents: Sequence[tuple[Message, Any]]) -> Records:
    found = Records()
    for message, content in documents:
        parts = content.documents if type(content) is Parts else content
        records = parts[:MOST_RECORDS] if type(parts) is list else [content]
        found.records += (objects := [each for each in records if type(each) is dict])
        found.messages += [message] * len(objects)
        if len(found.records) > 2 * MOST_RECORDS:
            break
    return found


def _elements(documents: Sequence[tuple[Message, Any]], elements: Elements) -> Records | None:
    """None if some message would give no row, or has more beside the elements than in them."""
    each, found, inside = Each(elements.each), Records(elements), 0
    keys = [step.key for step in each.path.steps[:-1]]
    for message, root in documents:
        groups = each.groups(root) if type(root) is dict else []
        things = [thing for group in groups for thing in group.things][:MOST_RECORDS]
        if set(map(type, things)) != {dict}:
            return None
        found.has_names |= isinstance(groups[0].keys[0], str)
        found.records += things
        found.messages += [message] * len(things)
        found.roots += [beside := _without(root, keys)] * len(things)
        inside += sum(map(len, things)) - len(beside)
        if len(found.records) > 2 * MOST_RECORDS:
            break
    return found if inside >= 0 else None


def _without(document: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    rest = {key: value for key, value in document.items() if keys and key != keys[0]}
    inner = document.get(keys[0]) if len(keys) > 1 else None
    beside = _without(inner, keys[1:]) if type(inner) is dict else None
    return rest | {keys[0]: beside} if beside else rest


def _from_root(column: ColumnGuess) -> ColumnGuess:
    source, places = re.subn(r"(?<!\\)\{", f"{{{ROOT}.", column.source)
    return replace(column, source=source if places else f"{ROOT}.{source}")


def _by_its_own_name(column: ColumnGuess, taken: set[str]) -> ColumnGuess:
    name = column.source.replace(f"{ROOT}.", "")
    name = f"sent {name}" if unique_name(name, ()) in taken else name
    taken.add(name := unique_name(name, taken, "time"))
    return replace(column, name=name)


def _unquoted(column: ColumnGuess) -> ColumnGuess:
    evidence = "No value is quoted, since some of these messages name a secret."
    return replace(column, evidence=evidence, doubt=column.doubt * is_secret(column.source))


def _of_each(found: Records) -> Iterator[Guess]:
    if found.elements:
        count = len(found.records) / len(set(map(id, found.messages)))
        doubt = (
            "a payload with no elements gives no row. To keep such payloads, "
            'write columns = "readings" in place of each and the columns'
        )
        evidence = f"A row for each element: {count:,.0f} a message."
        yield Guess("each", str(found.elements.each), evidence, doubt)


def _times(time: ColumnGuess | None, trust: Trust | None) -> Iterator[Guess]:
    arrival: dict[str, object] = {"type": "timestamp", "from": RECEIVED}
    if not (time and trust):
        yield Guess(("columns", TIME), arrival, "No field reads as a time, so this is the arrival.")
        return
    time = replace(time, evidence=f"{time.evidence} {trust.why}")
    time = replace(time, doubt="; ".join(filter(None, [time.doubt, trust.doubt])))
    if trust.is_key:
        yield replace(time, name=TIME).guess(key=True)
    elif trust.is_the_time:
        yield replace(time, name=TIME).guess()
        # By the sender's time, KEEP would at once remove the rows of a clock that was never set.
        evidence = "The time of arrival. It leads the table's key, and KEEP goes by it."
        yield Guess(("columns", ARRIVAL), arrival | {"key": True}, evidence)
    else:
        yield Guess(("columns", TIME), arrival, "The time of arrival.")
        yield time.guess()


def _ids(route: Route, found: Records, taken: set[str]) -> Iterator[Guess]:
    family, first = route.family, route.topics[0].levels
    for at in family.ids:
        values = {each.levels[at] for each in route.topics}
        name = levels.name_of_id(first, at, family.ids)
        taken.add(name := unique_name(f"topic {at}" if name in taken else name, taken))
        example = shown(f"{first[at - 1] if at else ''} {name}", first[at])
        evidence = f"Level {at} of the topic is an id, such as {example}: {len(values):,} seen."
        doubt = "one topic cannot show which level is an id" * (at == family.guessed_id)
        yield Guess(("columns", name), {"type": "text", "from": f"{TOPIC}.{at}"}, evidence, doubt)
    if found.has_names:
        taken.add(name := unique_name("member", taken))
        yield Guess(("columns", name), {"type": "text", "from": KEY}, "The element's key.")


def _values(columns: Sequence[ColumnGuess], taken: set[str]) -> Iterator[Guess]:
    """One field may hold the values of many tags, and so have several types."""
    for column in columns:
        types = set(map(type, column.values))
        if column.kind not in ("text", "json") or not {int, float} & types:
            yield column.guess()
            continue
        evidence = "It has numbers and other values, and text keeps each as it was sent."
        yield replace(column, kind="text", evidence=evidence, doubt="").guess()
        taken.add(name := unique_name(f"{column.name} number", taken))
        evidence = f"The numbers among the values of {column.name}."
        yield ColumnGuess(name, "float", column.source, (), evidence).guess(strict=False)


def _beside(found: Records, columns: Sequence[ColumnGuess], taken: set[str]) -> Iterator[Guess]:
    """Whatever no column reads whole: a field that is rare or was null, and each object."""
    read = [f"{{{each.source}}}" for each in columns]  # as a template has it
    for path, is_object in found.elements.beside.items() if found.elements else ():
        source = f"{ROOT}.{path}"
        if not any(f"{{{source}}}" in each for each in read):
            taken.add(name := column_name(str(path), taken))
            kind: Kind = "json" if is_object else "text"
            evidence = "It lies beside the elements, and is kept whole, whatever it holds later."
            yield ColumnGuess(name, kind, source, (), evidence).guess()


def _rest(found: Records) -> Iterator[Guess]:
    whose = "An element's fields" if found.elements else "The fields"
    evidence = f"{whose} that have no column, so that a later one is not lost."
    yield Guess(("columns", EXTRA), {"type": "json", "from": REST}, evidence)
    if found.elements:
        evidence = "The same for the fields beside the elements."
        yield Guess(("columns", ROOT_EXTRA), {"type": "json", "from": ROOT_REST}, evidence)

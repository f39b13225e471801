"""Guesses, and the routes file that states them with their evidence."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import click

from headrace.errors import Stop
from headrace.redaction import printable
from headrace.suggest.secrets import withheld

WIDTH = 100
DOUBT = "CHECK"


@dataclass(frozen=True)
class Guess:
    """One key of a route. `("columns", "time")` is written `columns.time`."""

    key: str | tuple[str, ...]
    value: object  # a text, a number, a boolean, or a list or a dict of those
    evidence: str = ""
    doubt: str = ""  # what a person has to confirm, and what to write if the guess is wrong


@dataclass
class Proposal:
    """One route."""

    name: str
    about: list[str] = field(default_factory=list)  # the comments above it
    guesses: list[Guess] = field(default_factory=list)


@dataclass
class Suggestion:
    proposals: list[Proposal]
    about: list[str] = field(default_factory=list)  # what was sampled, and what was left out
    offers: list[Proposal] = field(default_factory=list)  # routes that are printed as comments

    def print(self) -> None:
        """Raises `Stop` in place of an empty file, which would look like a result."""
        if not self.proposals:
            raise Stop("\n".join(map(withheld, ["there is no route to suggest", *self.about])))
        text = routes_file(self)
        click.echo(text.encode(), nl=False)
        line = f"routes suggested: {len(self.proposals):,}"
        if doubts := text.count(f"\n# {DOUBT}: "):
            line += f"; doubtful guesses, whose comments start with {DOUBT}: {doubts:,}"
        click.echo(line, err=True)


def routes_file(suggestion: Suggestion) -> str:
    """No name and no sample can end its string or its comment, or steer a terminal."""
    blocks = [[line for each in suggestion.about for line in _comment(each)]]
    blocks += [list(_route(each)) for each in suggestion.proposals]
    blocks += [list(_offer(each)) for each in suggestion.offers]
    return "\n\n".join(map("\n".join, filter(None, blocks))) + "\n"


def _offer(proposal: Proposal) -> Iterator[str]:
    for each in proposal.about:
        yield from _comment(each)
    route = "\n".join(_route(replace(proposal, about=[])))
    yield textwrap.indent(route, "# ")


def _route(proposal: Proposal) -> Iterator[str]:
    for each in proposal.about:
        yield from _comment(each)
    yield f"[{_key([proposal.name])}]"
    for guess in proposal.guesses:
        yield from _comment(guess.evidence)
        yield from _comment(guess.doubt and f"{DOUBT}: {guess.doubt}")
        key = _key([guess.key] if isinstance(guess.key, str) else guess.key)
        line = f"{key} = {_value(guess.value)}"
        if len(line) > WIDTH and isinstance(guess.value, list | tuple):
            line = "\n".join([f"{key} = [", *(f"    {_value(v)}," for v in guess.value), "]"])
        yield line


def _comment(text: str) -> list[str]:
    whole = printable(withheld(text))
    lines = textwrap.wrap(whole, WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _key(parts: Sequence[str]) -> str:
    return ".".join(each if re.fullmatch("[A-Za-z0-9_-]+", each) else _text(each) for each in parts)


def _value(value: object) -> str:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key([key])} = {_value(each)}" for key, each in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value)


def _text(text: str) -> str:
    """A pattern reads best in single quotes, where a backslash is itself."""
    if re.search(r'["\\]', text) and "'" not in text and text.isprintable():
        return f"'{text}'"
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in quoted)

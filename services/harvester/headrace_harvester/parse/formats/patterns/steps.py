"""A regular expression as a row of steps, each of which must match after the one before it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from headrace.errors import quote

_TOKEN = re.compile(
    r"""(?P<remark>\(\?\#[^)]*\)) | (?P<flags>\(\?[a-zA-Z]+\)) | \(\?P=\w+\)
    | (?P<opening>\((?:\?(?:P<\w+>|<[=!]|[=!>]|\([^)]*\)|[a-zA-Z-]*:))?)
    | (?P<repeat>(?:[*+?]|\{(?!\})[0-9]*,?[0-9]*\})[?+]?)
    | \[\^?\]?(?:\\.|[^\]\\])*\]
    | \\(?:x..|u.{4}|U.{8}|N\{[^}]*\}|[0-9]{1,3}|.) | .""",
    re.VERBOSE | re.DOTALL,
)
_REFERS_BACK = re.compile(r"\\[1-9]|\(\?P=|\(\?\(")
_VERBOSE_PART = re.compile(r"\(\?[a-zA-Z-]*x[a-zA-Z-]*:")
_PLAIN_CHARACTER = re.compile(r"\\?([^.^$\w])|(\w)|\\([.^$])", re.DOTALL)
_FLAGS = re.compile(r"\(\?[a-zA-Z-]*:")
_NAME = re.compile(r"\(\?P<(\w+)>")
_BORDERS = {"$": "the end of the line", r"\Z": "the end of the line", "^": "the start of a line"}


class Step(NamedTuple):
    source: str
    label: str  # what a person is told that the pattern expects here
    text: str = ""  # if the step is plain text
    run: str = ""  # the kind of character of which it starts with any number

    @classmethod
    def of(cls, text: str) -> "Step":
        return cls(re.escape(text), quote(text), text)


@dataclass
class _Item:
    start: str  # a group's opening, or all of an item that is no group
    branches: list[list["_Item"]] = field(default_factory=list)
    repeat: str = ""
    remark: str = ""

    def __str__(self) -> str:
        inner = "|".join("".join(map(str, branch)) for branch in self.branches)
        return f"{self.start}{inner}{')' * bool(self.branches)}{self.repeat}"

    @property
    def character(self) -> str:
        plain = not (self.branches or self.repeat) and _PLAIN_CHARACTER.fullmatch(self.start)
        return plain[plain.lastindex or 0] if plain else ""

    @property
    def run(self) -> str:
        if not self.branches:
            return self.start if self.repeat[:1] in ("*", "+") else ""
        is_plain = self.start in ("(", "(?:") or _NAME.match(self.start)
        is_certain = is_plain and self.repeat in ("", "+") and len(self.branches) == 1
        return self.branches[0][0].run if is_certain and self.branches[0] else ""


def refers_back(source: str) -> bool:
    """Whether a step may depend on what an earlier one matched."""
    return bool(_REFERS_BACK.search(source))


def steps_of(pattern: re.Pattern[str], labels: Mapping[str, str]) -> list[list[Step]]:
    """A row for each of the pattern's alternatives. `labels` has what its groups are called.

    A group that opens with a remark, `(?:(?#INT)`, is one step of that name if it fills no field.
    """
    if _VERBOSE_PART.search(pattern.pattern):
        return [[Step(f"(?:{pattern.pattern})", "the pattern")]]
    branches = _parse(pattern.pattern, bool(pattern.flags & re.VERBOSE))
    while len(branches) == 1 and len(branches[0]) == 1 and _only_groups(branches[0][0], "(?:"):
        branches = branches[0][0].branches
    return [list(_steps(branch, labels)) for branch in branches]


def _parse(source: str, is_verbose: bool) -> list[list[_Item]]:
    groups = [_Item("", [[]])]
    for token in _TOKEN.finditer(_without_comments(source) if is_verbose else source):
        text, row = token[0], groups[-1].branches[-1]
        if token["flags"] or (is_verbose and text in " \t\n\r\f\v"):
            continue
        if token["remark"]:
            groups[-1].remark = text[3:-1]
        elif token["repeat"]:
            row[-1].repeat += text
        elif text == "|":
            groups[-1].branches.append([])
        elif text == ")":
            groups.pop()
        else:
            row.append(_Item(text, [[]] if token["opening"] else []))
            groups += row[-1:] if token["opening"] else []
    return groups[0].branches


def _without_comments(source: str) -> str:
    kept = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?#[^)]*\)"
    return re.sub(rf"({kept})|#[^\n]*", r"\1", source, flags=re.DOTALL)


def _only_groups(item: _Item, start: str) -> bool:
    return item.start == start and not item.repeat and bool(_NAME.search(str(item)))


def _steps(row: list[_Item], labels: Mapping[str, str]) -> Iterator[Step]:
    for is_text, items in groupby(_flat(row), lambda item: bool(item.character)):
        if is_text:
            yield Step.of("".join(item.character for item in items))
            continue
        for item in items:
            source = str(item)
            if name := _NAME.search(source):
                label = f"the field {labels.get(name[1], name[1])}"
            else:
                label = item.remark or _BORDERS.get(source) or f"{source:.40}"
            yield Step(source, label, run=item.run)


def _flat(row: list[_Item]) -> Iterator[_Item]:
    """Without the groups that only hold several fields together."""
    for item in row:
        if not (_FLAGS.match(item.start) and _only_groups(item, item.start)) or item.branches[1:]:
            yield item
        elif item.start == "(?:":
            yield from _flat(item.branches[0])
        else:
            yield from (_Item(item.start, [[each]]) for each in _flat(item.branches[0]))

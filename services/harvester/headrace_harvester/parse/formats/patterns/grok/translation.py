"""A grok expression to a pattern of `re`.

Logstash gives the expanded text to Oniguruma with Ruby's syntax, in which `.` then matches a line
break, `^` and `$` hold at each line, and `\\w`, `\\d` and `\\s` are ASCII.
"""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from headrace.errors import quote
from headrace.rows.columns import Kind
from headrace_harvester.parse.formats.patterns.grok import sets
from headrace_harvester.parse.formats.patterns.grok.definitions import built_in

LONGEST = 200_000  # characters, once the names are expanded
_TOKEN = re.compile(
    rf"""%\{{(?P<name>\w+)(?::(?P<field>[^}}=]*))?(?:=(?P<inline>(?:\\.|[^\\{{}}]|\{{[^{{}}]*\}})+))?\}}
    | \(\?(?:P?<(?P<group>[^=!>][^>]*)>|'(?P<quoted_group>[^']+)')
    | \(\?(?P<flags>[imxau]*(?:-[imx]*)?)(?P<scope>[:)])
    | (?P<remark>\(\?\#[^)]*\))
    | (?P<opening>\((?:\?(?:<?[=!]|>))?)
    | \\k[<'](?P<earlier>[^>']+)[>']
    | (?P<repeat>[*+?][?+]?|\{{(?:[0-9]+,?[0-9]*|,[0-9]+)\}}\??)
    | {sets.ESCAPE} | .""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {
    **{each: each for each in (".", "^", "$", r"\A")},
    r"\z": r"\Z",
    r"\Z": r"(?=\n?\Z)",
    r"\b": r"(?u:\b)",
    r"\B": r"(?u:\B)",
    r"\R": r"(?>\r\n|[\n-\r\x85\u2028\u2029])",
}
_KINDS: dict[str, Kind] = {"int": "int", "float": "float", "": "text"}
_KINDS |= {"long": "int", "double": "float", "boolean": "bool", "string": "text"}  # Elasticsearch's


class Capture(NamedTuple):
    field: str  # with a dot between the parts of a nested name
    kind: Kind
    name: str  # of the pattern that it holds, if it is just that
    branches: Mapping[int, int]  # which alternative it is in, of each group around it

    def excludes(self, other: "Capture") -> bool:
        return any(other.branches.get(group, at) != at for group, at in self.branches.items())


class Translation(NamedTuple):
    pattern: re.Pattern[str]
    captures: dict[str, Capture]  # by the name of the group


def translate(text: str, definitions: Mapping[str, str]) -> Translation:
    """`definitions` come before the built-in ones. Raises `ValueError`."""
    translator = _Translator({**built_in(), **definitions})
    try:
        translator.add(text, "(?:", ())
        source = "".join(translator.parts[1:-1])
        flags = re.DOTALL | re.MULTILINE | re.ASCII
        return Translation(re.compile(source, flags), translator.captures)
    except re.error as error:  # its position is one in the translation
        raise ValueError(f"is not a regular expression: {error.msg}") from None
    except (OverflowError, RecursionError):
        raise ValueError("is nested or repeated too deeply") from None


@dataclass
class _Group:
    start: int  # among the parts
    is_verbose: bool
    ends_with_parent: bool = False  # as the flags of (?i) do
    branch: int = 0


class _Translator:
    def __init__(self, definitions: Mapping[str, str]) -> None:
        self._definitions = dict(definitions)
        self.parts: list[str] = []
        self.captures: dict[str, Capture] = {}
        self._groups: list[_Group] = []
        self._last = -1  # the part that starts what a repeat would apply to
        self._is_repeated = False
        self._length = 0

    def add(self, text: str, opening: str, within: tuple[str, ...]) -> None:
        """`text` as a group. `within` are the names whose expansion has led here."""
        self._length += len(text)
        if self._length > LONGEST:
            raise ValueError(f"has over {LONGEST:,} characters once its names are expanded")
        depth, at = len(self._groups), 0
        where = f" in {within[-1]}" if within else ""
        self._open(opening)
        while token := _TOKEN.match(text, at):
            at = token.end()
            if token["name"]:
                self._expand(token, within)
            elif token[0] == "[":
                try:
                    characters, at = sets.character_set(text, at)
                except ValueError as error:
                    raise ValueError(f"{error}{where}") from None
                self._put(characters)
            elif token[0] == "#" and self._groups[-1].is_verbose:
                at = f"{text}\n".index("\n", at)
            else:
                self._translate(token, where)
            if len(self._groups) <= depth:
                raise ValueError(f"has a ) without its ({where}")
        self._close()
        if len(self._groups) > depth:
            raise ValueError(f"has a ( without its ){where}")

    def _expand(self, token: re.Match[str], within: tuple[str, ...]) -> None:
        name = token["name"]
        if token["inline"]:
            self._definitions[name] = token["inline"]
        if name in within:
            raise ValueError(f"has a name that holds itself: {' holds '.join([*within, name])}")
        if name not in self._definitions:
            near = difflib.get_close_matches(name.upper(), self._definitions, n=1)
            advice = "".join(f"write {each}, or " for each in near) + "define it in GROK_PATTERNS"
            raise ValueError(
                f"has the unknown name {name}{f' in {within[-1]}' if within else ''}: {advice}"
            )
        opening = self._capture(token["field"], name) if token["field"] else f"(?:(?#{name})"
        self.add(self._definitions[name], opening, (*within, name))

    def _translate(self, token: re.Match[str], where: str) -> None:
        text, group = token[0], self._groups[-1]
        if field := token["group"] or token["quoted_group"]:
            self._open(self._capture(field, ""))
        elif token["scope"]:
            self._open_with_flags(token["flags"], ends_with_parent=token["scope"] == ")")
        elif token["opening"]:
            self._open("(?:" if text == "(" else text)
        elif token["earlier"]:
            wanted = _field_name(token["earlier"])
            names = [name for name, each in self.captures.items() if each.field == wanted]
            self._put(f"(?P={names[-1] if names else wanted})")
        elif token["repeat"]:
            self._repeat(text, where)
        elif text == ")":
            self._close()
        elif text == "|":
            group.branch, self._last = group.branch + 1, -1
            self.parts.append(text)
        elif text == "%" and token.string.startswith("{", token.end()):
            shown = quote(token.string[token.start() :])
            raise ValueError(f"has {shown}{where}, which is not like %{{NAME}} or %{{NAME:field}}")
        elif re.fullmatch(r"\\[1-9gGKX]?", text):
            raise ValueError(f"has {text}{where}, which Headrace's grok lacks")
        elif not (token["remark"] or (group.is_verbose and text.isspace())):
            plain = sets.escape(text) if text[0] == "\\" else re.escape(text)
            self._put(_SPELLINGS.get(text, plain))

    def _capture(self, semantic: str, name: str) -> str:
        field, _, kind = semantic.partition(":")
        if kind not in _KINDS:
            raise ValueError(f"gives {field} the type {quote(kind)}: use int or float, or COLUMNS")
        group = f"f{len(self.captures)}"
        branches = {each.start: each.branch for each in self._groups}
        self.captures[group] = Capture(_field_name(field), _KINDS[kind], name, branches)
        return f"(?P<{group}>"

    def _put(self, part: str) -> None:
        self._last, self._is_repeated = len(self.parts), False
        self.parts.append(part)

    def _repeat(self, text: str, where: str) -> None:
        if self._last < 0:
            raise ValueError(f"has {text} with nothing to repeat{where}")
        if self._is_repeated or self.parts[self._last] in ("^", "$"):  # a{2}+ repeats a{2}
            self.parts[self._last] = f"(?:{self.parts[self._last]}"
            text = f"){text}"
        self.parts.append(text)
        self._is_repeated = True

    def _open(self, opening: str) -> None:
        self._groups.append(_Group(len(self.parts), any(g.is_verbose for g in self._groups[-1:])))
        self.parts.append(opening)
        self._last = -1

    def _open_with_flags(self, flags: str, *, ends_with_parent: bool) -> None:
        on, _, off = flags.partition("-")
        ours = "i" * ("i" in on) + "u" * ("u" in on) + "s" * ("m" in on)
        cleared = "i" * ("i" in off) + "s" * ("m" in off)
        self._open(f"(?{ours}{'-' * bool(cleared)}{cleared}:")
        group = self._groups[-1]
        group.is_verbose = ("x" in on or group.is_verbose) and "x" not in off
        group.ends_with_parent = ends_with_parent

    def _close(self) -> None:
        while (group := self._groups.pop()).ends_with_parent:
            self.parts.append(")")
        self.parts.append(")")
        self._last, self._is_repeated = group.start, False


def _field_name(field: str) -> str:
    """`[a][b]` is `a.b`."""
    return ".".join(filter(None, re.split(r"[\[\]]", field.strip())))

"""A user's text to a path or a template.

A spelling from another tool would find nothing, in every record and in silence. So each function
raises `ValueError` for one, with the spelling to use.
"""

import difflib
import re
from dataclasses import dataclass, replace
from typing import Self

from headrace.documents.paths import Path, Step, as_typed, escaped
from headrace.errors import quote

PAYLOAD, RECEIVED, REST = "@payload", "@received", "@rest"
TOPIC, HOST, PATH, LABELS = "@topic", "@host", "@path", "@labels"
KEY, VALUE, ROOT = "@key", "@value", "@root"
ROOT_REST = f"{ROOT}.{REST}"
STREAM, STREAM_TIME = "@stream", "@stream_time"  # ordinary keys, except where they are offered
# No daemon takes these for a field, so that a mapping means the same in each that accepts it.
RESERVED = (PAYLOAD, RECEIVED, REST, TOPIC, HOST, PATH, KEY, VALUE, ROOT, LABELS)
WITH_LEVELS = (TOPIC, PATH)
MOST_STEPS = 32

# Before any other character a backslash is itself, as in a Windows name.
_ESCAPE = r"\\[.@*$\[\]{}]"
_TOKEN = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_LEVELS = re.compile(r"(-?[0-9]{1,5})(\.\.)?")
_INDEX = r"""\[(?:-?[0-9]+|\*|'[^']*'|"[^"]*"|\?.*|[-0-9]*:[-0-9:]*|)\]"""
_BRACKETS = re.compile(r"""\.?\[(?:'([^']*)'|"([^"]*)"|([^\]]*))\]""")
_IN_TEMPLATE = re.compile(rf"(\\(?=\\\{{))\\|({_ESCAPE})|\{{((?:{_ESCAPE}|[^{{}}])+)\}}|(.)", re.S)


@dataclass(frozen=True)
class Vocabulary:
    """What a daemon's records offer to a path."""

    reserved: tuple[str, ...] = ()
    is_flat: bool = False  # the fields do not nest, so `No.` and `Power[W]` can only be names
    fields: tuple[str, ...] | None = None  # where each record has the same

    def offering(self, names: tuple[str, ...]) -> Self:
        return replace(self, reserved=(*self.reserved, *names))


@dataclass(frozen=True)
class Template:
    form: str  # for `str.format`, with a place for each path
    paths: tuple[Path, ...]


def parse_path(text: str, vocabulary: Vocabulary) -> Path:
    if text.startswith("@") and (path := _reserved(text, vocabulary.reserved)):
        return path
    _refuse_other_languages(text, vocabulary.is_flat)
    steps = [[""]]
    for token in _TOKEN.findall(text):
        if token == ".":
            steps.append([""])
        elif token == "*":
            steps[-1].append("")
        else:
            steps[-1][-1] += token[-1]
    if len(steps) > MOST_STEPS:
        raise ValueError(f"{quote(text)} has over {MOST_STEPS} steps")
    if not text or ([""] in steps and not vocabulary.is_flat):
        tidy = ".".join(filter(None, text.split(".")))
        raise _refusal(text, "has an empty step", tidy)
    if ["", "", ""] in steps:
        raise _refusal(text, "has **, and a wildcard stands for one level", text.replace("**", "*"))
    return known(Path(tuple(Step(tuple(each)) for each in steps)), vocabulary)


def known(path: Path, vocabulary: Vocabulary) -> Path:
    """The path, unless it is sure to find no field."""
    fields = vocabulary.fields
    if fields is not None and not path.whole.keys_in(dict.fromkeys(fields)):
        raise ValueError(f"{quote(path.whole.key)} is not one of {', '.join(fields)}")
    return path


def parse_source(text: str, vocabulary: Vocabulary) -> Path | Template:
    """A text with a path in braces is a template."""
    form, paths = "", []
    for backslash, escape, inner, letter in _IN_TEMPLATE.findall(text):
        if letter == "{" or (letter == "}" and "\\{" not in text):
            raise _refusal(text, "has a brace that encloses no path", "")
        if inner:
            paths.append(parse_path(inner.strip(), vocabulary))
        form += "{}" if inner else re.sub("[{}]", r"\g<0>\g<0>", backslash or escape[1:] or letter)
    if wild := [path for path in paths if path.is_wild]:
        raise ValueError(f"{quote(str(wild[0]))} finds a list, and a template takes single values")
    return Template(form, tuple(paths)) if paths else parse_path(text, vocabulary)


def _reserved(text: str, offered: tuple[str, ...]) -> Path | None:
    """None for an ordinary key, such as @timestamp."""
    if text in offered and text.startswith((KEY, ROOT_REST)):  # as @key.0 is, of several
        return Path((), text)
    name = re.split(r"[.\[]", text)[0]
    rest = text[len(name) :]
    taken = (*RESERVED, *(each for each in (STREAM, STREAM_TIME) if each in offered))
    if not (meant := next((each for each in taken if _resembles(name, each)), None)):
        return None
    meant = name if name in taken else meant
    as_field = "a field of that name is written " + as_typed(f"\\{text}")
    if meant not in offered:
        have = f"here there are {', '.join(offered)}" if offered else "here there is none"
        what = "is" if name == meant else f"looks like {meant}, which is"
        raise ValueError(f"{quote(name)} {what} a reserved name, but {have}; {as_field}")
    if name != meant:
        raise ValueError(f"{quote(name)} is no reserved name: write {meant + rest}; {as_field}")
    if name == LABELS:
        if not re.fullmatch(r"\.[\w.-]+", rest):
            raise ValueError(f"{quote(text)} is no path: write {LABELS}.NAME; {as_field}")
        return Path((), text)
    if not rest:
        return Path((), name)
    if name == ROOT and rest[0] == ".":
        return Path(parse_path(rest[1:], Vocabulary()).steps, name)
    if name in WITH_LEVELS and rest[0] == "." and (levels := _LEVELS.fullmatch(rest, 1)):
        return Path((), name, slice(int(levels[1]), None) if levels[2] else int(levels[1]))
    if name in WITH_LEVELS:
        number = next(iter(re.findall("-?[0-9]{1,5}", rest)), "1")
        advice = f"write {name}.{number} for one level, or {name}.{number}.. for those from it on"
    elif name == ROOT or (name == PAYLOAD and ROOT in offered):
        advice = f"write {as_typed(f'{ROOT}.{_respelt(rest)}')}"
    elif name in (PAYLOAD, VALUE):
        advice = f"paths start at the {name[1:]}, so write {as_typed(_respelt(rest))}"
    elif numbered := [each for each in offered if each.startswith(f"{name}.")]:
        advice = f"write {' or '.join(numbered)}"
    else:
        advice = f"write {name} alone"
    raise ValueError(f"{quote(text)} is no path: {advice}; {as_field}")


def _resembles(name: str, reserved: str) -> bool:
    """Equal but for case, the order of its letters, or about one letter in five."""
    name, reserved = name[1:].strip().lower(), reserved[1:]
    is_near = difflib.SequenceMatcher(None, name, reserved).ratio() >= 0.8
    return is_near or sorted(name) == sorted(reserved)


def _refuse_other_languages(text: str, is_flat: bool) -> None:
    bare = re.sub(_ESCAPE, "_", text)
    if re.match(r"\$[.\[]", bare) or (bare == "$" and not is_flat):
        raise _refusal(text, "is JSONPath", _respelt(text[1:]))
    # After a space, brackets hold a unit, as in `Power [W]`.
    if re.search(rf"(?<! ){_INDEX}" if is_flat else r"(?<! )\[", bare):
        raise _refusal(text, "has brackets", _respelt(text))
    if "{" in bare:
        raise _refusal(text, "has a brace, and no template can stand here", "")


def _respelt(text: str) -> str:
    """JSONPath, jq or Logstash's spelling in ours. Empty where there is no such path."""
    if re.search(r"\[\?|\[[-0-9]*[:,]|\.\.", text):
        return ""

    def step(found: re.Match[str]) -> str:
        return "." + (escaped(found[1] or found[2] or "") or found[3] or "*")

    ours = _BRACKETS.sub(step, text).removeprefix(".")
    return "" if "[" in re.sub(_ESCAPE, "", ours) else ours


def _refusal(text: str, problem: str, spelling: str) -> ValueError:
    advice = [as_typed(spelling)] if spelling else []
    if text:
        advice.append(f"{as_typed(escaped(text))} for a key of that name")
    return ValueError(f"{quote(text)} {problem}" + f": write {', or '.join(advice)}" * bool(advice))

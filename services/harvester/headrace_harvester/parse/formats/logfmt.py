"""One line of logfmt to its pairs, as Go, Ruby, Python and people write them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from headrace.csv.names import distinct
from headrace.errors import SetAside, quote
from headrace_harvester.parse.formats.base import CR_ALONE
from headrace_harvester.parse.formats.colours import without_colours

_REGULAR = r"""([\w.@/-]++)=(?:"((?:[^"\\]++|\\.)*+)"|(?!["'])([^\s{\[(\x1b]*+)(?<![,;]))"""
_REGULAR_PAIRS = re.compile(rf"{_REGULAR}(?:\ |\Z)|(.+)", re.DOTALL)
_TOKEN = re.compile(
    r"""([^\s="]++)
    (?:(=)(?:"((?:[^"\\]++|\\.)*+)"([,;]?)
        |'((?:[^'\\]++|\\.|(?<!=)'(?![,;]?(?:\s|\Z)))*+)'([,;]?)(?!\S)
        |(?!")(\S*+)))?
    (\s++|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_WITHOUT_SPACES = re.compile(r"[\w.-]++=[^\s=,;\"']*+(?:[,;][\w.-]++=[^\s=,;\"']*+)++[,;]?")
_NO_FLAG = re.compile(
    r"""[\d\[({<'].* | .*[-.,:;!?)\]}>|'] | .*/.* | [A-Z][a-z]+
    | [mnµ]?s | [kKMG]i?B | bytes | seconds
    | a | an | and | as | at | by | for | from | in | is | not | of | on | the | to | was | with""",
    re.VERBOSE,
)
_SENTENCES = frozenset(("msg", "message", "err", "error"))

_ESCAPE = re.compile(
    r"""\\(?:(?P<json>["\\/bfnrt]|u[Dd][89ABab]\w\w\\u\w{4}|u[0-9A-Fa-f]{4})
        |(?P<letter>'|[av](?![a-z])|e(?=\[))
        |(?P<point>U[0-9A-Fa-f]{8}|u\{[0-9A-Fa-f]{1,6}\})
        |(?P<bytes>(?:x[0-9A-Fa-f]{2}|[023][0-7]{2})(?:\\(?:x[0-9A-Fa-f]{2}|[023][0-7]{2}))*+)
        |)""",
    re.VERBOSE,
)
_LETTERS = dict(zip("\"\\/bfnrt'ave", "\"\\/\b\f\n\r\t'\a\v\x1b", strict=True))
_WINDOWS_PATH = re.compile(r"^[A-Za-z]:\\\w|\b[A-Za-z]:\\(?![nrt]|x1b|u00|033)\w")


class _Token(NamedTuple):
    key: str
    value: str | None  # None for a word that stands alone
    is_quoted: bool
    mark: str  # the comma or semicolon at its end


def pairs(text: str) -> dict[str, str]:
    """Raises `SetAside` for a line that is not logfmt. A key that comes again gets a number."""
    return regular_pairs(text) or any_pairs(text)


def regular_pairs(text: str) -> dict[str, str] | None:
    """In one call, or None if the line needs `any_pairs`."""
    found = _REGULAR_PAIRS.findall(text)
    if len(found) < 2 or found[-1][3]:
        return None
    record = {key: bare or quoted for key, quoted, bare, _ in found}
    if "\\" in text:
        record = {key: bare or _unescaped(quoted) for key, quoted, bare, _ in found}
    return record if len(record) == len(found) else None


def any_pairs(text: str) -> dict[str, str]:
    if _WITHOUT_SPACES.fullmatch(text):
        text = re.sub("[,;]", " ", text)
    tokens = _tokens(text.strip())
    _refuse_prose(tokens)
    # A lone comma is a value, as in `sep=,`, unless commas stand between all the pairs.
    is_list = len(tokens) > 1 and all(token.mark for token in tokens[:-1])
    values = []
    for at, (_, value, is_quoted, mark) in enumerate(tokens, 1):
        is_separator = is_quoted or is_list or (value and at < len(tokens))
        values.append("true" if value is None else value if is_separator else value + mark)
    return dict(zip(distinct(token.key for token in tokens), values, strict=True))


def _tokens(text: str) -> list[_Token]:
    tokens, at = [], 0
    while at < len(text):
        if not (match := _TOKEN.match(text, at)):
            break
        key, sign, double, after_double, single, after_single, bare, space = match.groups()
        if "\r" in space and "\n" not in space:
            raise SetAside("no_match", CR_ALONE)
        key, at = without_colours(key), match.end()
        if bare is not None:
            bare = without_colours(bare)
            mark = bare[-1] if bare.endswith((",", ";")) else ""
            tokens.append(_Token(key, bare.removesuffix(mark), False, mark))
        elif sign:
            value = _unescaped(single if double is None else double)
            tokens.append(_Token(key, value, True, after_double or after_single or ""))
        elif key:
            tokens.append(_Token(key, None, False, ""))
    if at < len(text) or all(token.value is None for token in tokens):
        raise SetAside("no_match", 'is not logfmt: key=value or key="some text", between spaces')
    return tokens


def _refuse_prose(tokens: Sequence[_Token]) -> None:
    """A word alone is a flag. But the words of a sentence, or of a value cut short, are not."""
    words = [at for at, token in enumerate(tokens) if token.value is None]
    alone, unclosed = set(words), None
    for at, token in enumerate(tokens):
        before = tokens[max(at - 1, 0)]
        if at in alone and (
            len(words) * 2 > len(tokens)
            or {at + 1, at + 2} <= alone
            or ({at, 0} <= alone and at == 1)
            or _NO_FLAG.fullmatch(token.key)
            or (not before.is_quoted and _is_cut_short(before))
        ):
            raise _outside_quotes(token.key)
        text = token.key if token.is_quoted else f"{token.key}={token.value}"
        depth = sum(map(text.count, "{[(")) - sum(map(text.count, "}])"))
        if unclosed and depth < 0:
            raise _outside_quotes(unclosed)
        unclosed = unclosed or (text if depth > 0 else None)


def _is_cut_short(pair: _Token) -> bool:
    """Whether a word that follows this pair belongs to its value."""
    return pair.key in _SENTENCES or bool(pair.mark) or (pair.value or "").startswith("'")


def _outside_quotes(text: str) -> SetAside:
    advice = "quote it where it is written, or use the format regex"
    return SetAside("no_match", f"is not logfmt: {quote(text)} is text outside quotes: {advice}")


def _unescaped(text: str) -> str:
    """If one backslash is no escape, none is: its writer does not escape, as in a Windows path."""
    if "\\" not in text or _WINDOWS_PATH.search(text):
        return text
    try:
        return _ESCAPE.sub(_meaning, text).encode().decode()  # which refuses half a pair
    except (ValueError, OverflowError):
        return text


def _meaning(escape: re.Match[str]) -> str:
    text = escape[0][1:]
    if text in _LETTERS:
        return _LETTERS[text]
    if escape["point"]:
        return chr(int(text[1:].strip("{}"), 16))
    if escape["json"]:
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be")
    codes = (int(each[1:], 16) if each[:1] == "x" else int(each, 8) for each in text.split("\\"))
    return bytes(codes).decode()

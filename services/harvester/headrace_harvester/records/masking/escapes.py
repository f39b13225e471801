"""A text with its escapes undone, so that `bob%40example.com` is found like any other address.

Every kind is undone in every format, since a URL may stand in JSON, and that in an access log.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count, repeat
from operator import contains, itemgetter

from headrace_harvester.parse.formats.colours import CODE, ESCAPE

Span = tuple[int, int]

_LETTERS = dict(zip("nrtabfv", "\n\r\t\a\b\f\v", strict=True))
_LEAD, _FOLLOWING = "[c-fC-F][0-9a-fA-F]", "[89abAB][0-9a-fA-F]"  # the bytes of UTF-8
_NO_OCTET = r"(?!\.[0-9]{1,3}\.[0-9]{1,3}\.[0-9])"
# A text that was encoded twice has %2540, or more backslashes. In 5%31.2.3.4 there is no escape.
_PERCENT = re.compile(
    rf"%(?:25)*(?:{_LEAD}(?:%(?:25)*{_FOLLOWING}){{1,3}}|0[9aAdD]|[2-9a-fA-F][0-9a-fA-F])"
    + _NO_OCTET
)
_BACKSLASH = re.compile(
    rf"\\\\*+(?:x{_LEAD}(?:\\++x{_FOLLOWING}){{1,3}}|x[0-9a-fA-F]{{2}}"
    r"|u[dD][89abAB][0-9a-fA-F]{2}\\++u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}"
    r"|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|u\{[0-9a-fA-F]{1,5}\}"
    rf"|(?:3[0-7]{{2}}(?:\\++2[0-7]{{2}}){{1,3}}|[0-3][0-7]{{2}}){_NO_OCTET}"
    r"|[nrt]|[abfv](?![a-z])|[!-$&-/:-@|]|)"
)
_RSYSLOG = re.compile("#0(?:11|12|15)")  # a tab or a line break


def _of_bytes(digits: str) -> str:
    data = bytes.fromhex(digits)
    return data.decode("latin-1") if len(data) == 1 else data.decode(errors="replace")


@lru_cache(maxsize=1024)
def _percent(escape: str) -> str:
    return _of_bytes("".join(each[-2:] for each in escape.split("%")))


def _backslash(escape: str) -> str:
    parts = [each for each in escape.split("\\") if each]
    if not parts or len(parts[0]) == 1:
        return _LETTERS.get(escape[-1], escape[-1])
    if parts[0].isdigit():
        return _of_bytes(bytes(int(each, 8) for each in parts).hex())
    digits = "".join(each[1:] for each in parts)
    if parts[0].startswith(("U", "u{")):
        return chr(int(digits.strip("{}"), 16))
    if parts[0][0] == "u":
        return bytes.fromhex(digits).decode("utf-16-be", "replace")
    return _of_bytes(digits)


_KINDS: tuple[tuple[str, re.Pattern[str], Callable[[str], str]], ...] = (
    ("%", _PERCENT, _percent),
    ("\\", _BACKSLASH, _backslash),
    ("#", _RSYSLOG, lambda escape: chr(int(escape[1:], 8))),
    (ESCAPE, CODE, lambda _: ""),
)


def may_have_escapes(texts: Sequence[str]) -> set[int]:
    everything = "".join(texts)
    marks = [mark for mark, _, _ in _KINDS if mark in everything]
    return {at for mark in marks for at in compress(count(), map(contains, texts, repeat(mark)))}


def _escapes_in(text: str) -> Iterator[tuple[int, int, str]]:
    """A search for each first character is many times faster than one for any of them."""
    for mark, pattern, undo in _KINDS:
        if mark in text:
            yield from ((*found.span(), undo(found[0])) for found in pattern.finditer(text))


class Unescaped:
    def __init__(self, written: str) -> None:
        self._written: list[Span] = []  # each escape
        self._plain: list[Span] = []  # and what it stands for, in `text`
        parts, done, length = [], 0, 0
        for start, end, meaning in sorted(_escapes_in(written)):
            if start >= done:
                parts += [written[done:start], meaning]
                length += start - done
                self._written.append((start, end))
                self._plain.append((length, length + len(meaning)))
                done, length = end, length + len(meaning)
        self.text = "".join([*parts, written[done:]])

    @property
    def has_escapes(self) -> bool:
        return bool(self._written)

    def as_written(self, start: int, end: int) -> Span:
        """Where a span of `text` stands in the written text."""
        if not self._written:
            return start, end
        return self._place(start)[0], self._place(end - 1)[1]

    def with_whole_escapes(self, start: int, end: int) -> Span:
        """For a span of the written text. Half an escape that was left would break JSON."""
        first = bisect_right(self._written, start, key=itemgetter(1))
        cut = self._written[first : bisect_left(self._written, end, key=itemgetter(0))]
        return (min(start, cut[0][0]), max(end, cut[-1][1])) if cut else (start, end)

    def _place(self, character: int) -> Span:
        last = bisect_left(self._plain, (character + 1,)) - 1
        if last < 0:
            return character, character + 1
        if (past := character - self._plain[last][1]) < 0:
            return self._written[last]
        return self._written[last][1] + past, self._written[last][1] + past + 1

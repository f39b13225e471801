"""The `MASK` of a route, for the texts of records and for the bytes that a reject keeps."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import Literal

from headrace.documents.records import at_positions
from headrace.errors import SetAside
from headrace_harvester.records.masking import addresses
from headrace_harvester.records.masking.addresses import Found
from headrace_harvester.records.masking.escapes import Unescaped
from headrace_harvester.records.masking.keys import with_distinct_keys
from headrace_harvester.records.masking.patterns import STARS, find_matches

Finder = Callable[[str], Iterator[Found]]
# How much of a record there is: all, all so far, the start of one that is too large, or the rest of
# a container's line that lacks its start, and perhaps its end too.
Extent = Literal["whole", "unfinished", "start", "rest"]

TOO_SLOW = "a pattern of MASK backtracks too long, so none of it is kept: simplify its repeats"

_FINDERS: dict[str, tuple[Finder, ...]] = {
    "email": (addresses.emails,),
    "ip": (addresses.ipv6, addresses.ipv4),
}
_OF_HALVES: dict[str, Finder] = {"email": addresses.half_an_email, "ip": addresses.half_an_ip}
KINDS = tuple(_FINDERS)
_CUT_WORD = re.compile(r'[^\s",;]{0,320}')  # as long as an address may be


@dataclass(frozen=True)
class Mask:
    """Its calls block while they compute, raise nothing, and need the main thread."""

    kinds: Sequence[str] = ()
    patterns: Sequence[re.Pattern[str]] = ()
    format: str = "lines"

    def records(self, texts: Sequence[str]) -> tuple[list[str], dict[int, SetAside]]:
        """A record on which a pattern runs out of time is empty, and has a fault."""
        masked = self._all(texts) if self.kinds else list(texts)
        matches, too_slow = find_matches(self.patterns, texts, self.format)
        places = list(matches)
        again = self._all(at_positions(texts, places), list(matches.values()))
        for at, text in (*zip(places, again, strict=True), *zip(too_slow, repeat(""))):
            masked[at] = text
        if self.format == "json":
            masked = with_distinct_keys(masked)
        return masked, dict.fromkeys(too_slow, SetAside("too_slow", TOO_SLOW))

    def text(self, text: str) -> str:
        return self.records([text])[0][0]

    def unfinished(self, text: str) -> str:
        """For a masked record that may yet grow, whose end may be the start of an address."""
        return _replaced(text, _found_by((_OF_HALVES[kind] for kind in self.kinds), text))

    def payload(self, data: bytes, codec: str, extent: Extent = "whole") -> bytes:
        """A record's bytes, in their encoding. They are changed only if something matches."""
        if extent == "start" and self.patterns:  # there is no telling what those would match
            return b""
        text = data.decode(codec, "replace")
        is_sound = "\ufffd" not in text and "\0" not in text
        if (is_sound or "@".encode(codec) != b"@") and (
            new := self._change(text, extent)
        ) is not None:
            data = new.encode(codec, "replace")
        if is_sound:
            return data
        # ENCODING may be wrong. Most others keep ASCII as it is, or put NULs between its letters.
        new = self._change(data.replace(b"\0", b"").decode(errors="surrogateescape"), extent)
        return data if new is None else new.encode(errors="surrogateescape")

    def _change(self, text: str, extent: Extent) -> str | None:
        """Patterns must find here what they find in the record's text, which has no BOM or CR."""
        text = text.removeprefix("\ufeff")
        masked = self.text(_without_last_word(text) if extent == "start" else text)
        if self.patterns and "\r\n" in masked:
            lines = masked.replace("\r\n", "\n")
            masked = masked if (again := self.text(lines)) == lines else again
        masked = self.unfinished(masked) if extent in ("unfinished", "rest") else masked
        masked = _without_first_word(masked) if extent == "rest" else masked
        return None if masked == text else masked

    def _all(self, texts: Sequence[str], matches: Sequence[list[Found]] = ()) -> list[str]:
        """One search of all the records is far faster than one of each. No address has a NUL.

        They go together with the patterns' `matches`, so that neither hides a part from the other.
        """
        joined = "\0".join(["", *texts])
        if "ip" in self.kinds and not matches:
            joined = addresses.without_clients(joined)
        starts = accumulate((len(text) + 1 for text in texts), initial=1)
        placed = zip(matches, starts, strict=False)
        found = [(at + start, at + end, new) for each, at in placed for start, end, new in each]
        masked = _replaced(joined, found + self._addresses(joined)).split("\0")[1:]
        if len(masked) == len(texts) and not (matches and "\0" in "".join(texts)):
            return masked
        each = zip(texts, matches or repeat([]), strict=False)
        return [_replaced(text, own + self._addresses(text)) for text, own in each]

    def _addresses(self, text: str) -> list[Found]:
        finders = [each for kind in self.kinds for each in _FINDERS[kind]]
        return _found_by(finders, text) if finders else []


def _found_by(finders: Iterable[Finder], text: str) -> list[Found]:
    plain = Unescaped(text)
    found = (each for find in finders for each in find(plain.text))
    return [(*plain.as_written(start, end), stand_in) for start, end, stand_in in found]


def _replaced(text: str, found: list[Found]) -> str:
    """Spans that overlap go as one, with the stand-in of the first and longest."""
    parts, done = [], 0
    for start, end, stand_in in sorted(found, key=lambda each: (each[0], -each[1])):
        if start >= done:
            parts += [text[done:start], stand_in]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _without_first_word(text: str) -> str:
    word = _CUT_WORD.match(text)
    return STARS + text[word.end() :] if word and word[0] else text


def _without_last_word(text: str) -> str:
    word = _CUT_WORD.match(text[:-400:-1])
    return text[: len(text) - (word.end() if word else 0)]

"""The entries of a container's log: each wraps a line that the container wrote, or a part of one.

Docker's json-file driver writes `{"log":"text\\n","stream":"stdout","time":"..."}`, and leaves the
newline out of each part but the last. containerd and CRI-O write `TIME stdout F text`, with P for
a part that is not the last. The kubelet allows for more tags after that letter, as in `F:x`.
"""

import re
from collections.abc import Callable, Sequence
from itertools import compress, count, repeat
from operator import eq, itemgetter
from typing import Literal, NamedTuple

import orjson

WrapperName = Literal["docker", "cri"]

STREAMS = ("stdout", "stderr")
NO_STREAM = ""  # of a line that is no entry

# To leave out one character is quicker than two. A time that runs over a line's end costs a match.
_CRI_START = re.compile(
    r"\n([0-9]{4}-[^ ]{1,99}+) (std(?:out|err)) ([FP])(?::[^ \n]*+|)(?: |(?=\n))"
)
_DOCKER_KEYS = [itemgetter(key) for key in ("time", "stream", "log")]


class Entries(NamedTuple):
    """By column, since most batches go through without a step for each line."""

    times: list[str]
    streams: list[str]
    texts: list[str]  # without the newline
    parts: list[int]  # the entries after which their line goes on


class Wrapper(NamedTuple):
    example: str
    # Texts are kept in this codec, which gives their bytes back. ENCODING is for whole lines.
    codec: str
    read_all: Callable[[bytes, int], Entries | None]  # None unless each line is an entry

    def read(self, data: bytes, lines: Sequence[bytes]) -> Entries:
        """One for each of the lines of `data`, which all end with a newline."""
        if entries := self.read_all(data, len(lines)):
            return entries
        entries = Entries([], [], [], [])
        for at, line in enumerate(lines):
            one = self.read_all(line, 1) or self._stray(line[:-1])
            entries.times.extend(one.times)
            entries.streams.extend(one.streams)
            entries.texts.extend(one.texts)
            entries.parts.extend([at] * len(one.parts))
        return entries

    def encoded(self, text: str) -> bytes:
        return text.encode(self.codec, "surrogateescape")

    def _stray(self, line: bytes) -> Entries:
        return Entries([""], [NO_STREAM], [line.decode(self.codec, "surrogateescape")], [])


def _docker(data: bytes, lines: int) -> Entries | None:
    try:
        objects = orjson.loads(b"[%b]" % data[:-1].replace(b"\n", b","))
        times, streams, logs = (list(map(key, objects)) for key in _DOCKER_KEYS)
        texts = list(map(str.removesuffix, logs, repeat("\n")))
        if len(texts) != lines or not "".join(times).isprintable() or {*streams} - {*STREAMS}:
            return None
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return None
    parts = list(compress(count(), map(eq, texts, logs)))  # which had no newline to lose
    return Entries(times, streams, texts, parts)


def _cri(data: bytes, lines: int) -> Entries | None:
    found = _CRI_START.split("\n" + data.decode("latin-1"))
    if len(found) != 4 * lines + 1:
        return None
    found[-1], tags = found[-1][:-1], found[3::4]
    parts = list(compress(count(), map(eq, tags, repeat("P")))) if "P" in tags else []
    return Entries(found[1::4], found[2::4], found[4::4], parts)


WRAPPERS: dict[WrapperName, Wrapper] = {
    "docker": Wrapper('{"log":"...","stream":"stdout","time":"..."}', "utf-8", _docker),
    "cri": Wrapper("2024-03-01T10:15:00.123Z stdout F ...", "latin-1", _cri),
}


def unwrapping_fault(name: WrapperName, line: bytes) -> str:
    """Why a line is no entry, as a phrase."""
    for other, wrapper in WRAPPERS.items():
        if wrapper.read_all(line + b"\n", 1):
            return f"is in the format of {other}, and UNWRAP is {name}"
    return f"is not in the format of UNWRAP={name}, which is {WRAPPERS[name].example}"

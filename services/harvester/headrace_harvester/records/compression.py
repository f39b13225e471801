"""Inflates gzip, zstd, bzip2 and xz as they arrive, a bounded amount at a time."""

import re
from collections.abc import Iterator

from headrace_harvester.identity.names import uncompressed
from headrace_harvester.records.codecs import CODECS, LARGEST_WINDOW, Codec
from headrace_harvester.records.containers import HEAD, LONGEST_MAGIC, container

_PADDING = re.compile(rb"\0*")
_FIRST_STEP = 4096
_DAMAGED, _TOO_WIDE = "is damaged", "needs a window"


class Undecodable(Exception):
    """The file is left alone until it changes. The message is a phrase that follows its path."""


def codec_of(path: str, start: bytes) -> Codec | None:
    """None for text. Raises `Undecodable` for any other file, by its first `HEAD` bytes."""
    if kind := container(start):
        if codec := next((e for e in CODECS if kind == f"compressed with {e.name}"), None):
            return codec
        raise _no_text(kind)
    # A compressor has only just begun, or it is a short text such as "B". Then the name tells.
    if 0 < len(start) < LONGEST_MAGIC and (uncompressed(path) != path or start[:1] in b"\x1f\xfd"):
        begun = (each for each in CODECS if each.magic.startswith(start[: len(each.magic)]))
        return next(begun, None) if b"\n" not in start else None
    return None


def is_found_by_inflating(refusal: str) -> bool:
    """As opposed to a refusal that the file's start shows again, if it still holds."""
    return refusal.startswith((_DAMAGED, _TOO_WIDE))


def without_its_end(codec: Codec) -> str:
    return f"is {codec.a_file} without its end"


def _no_text(kind: str) -> Undecodable:
    return Undecodable(
        f"is {kind}, and only text is read, plain or in gzip, zstd, bzip2 or xz: unpack it, or "
        "EXCLUDE it"
    )


class Inflater:
    """A file is any number of members, with NULs between them. Some loggers write one a line."""

    def __init__(self, codec: Codec) -> None:
        self.members = 1
        self._name, self._library = codec.name, codec.library()
        self._member = self._library.decompressor()
        self._head = b""

    @property
    def is_finished(self) -> bool:
        return self._member.eof

    def feed(self, data: bytes, most: int) -> Iterator[bytes]:
        """Each chunk but the last has `most` bytes. Raises `Undecodable` unless they are text."""
        parts: list[bytes] = []
        at, step, room = 0, len(data), most
        while True:
            if self._member.eof:
                if (at := _PADDING.match(data, at).end()) == len(data):  # type: ignore[union-attr]
                    break
                # A library copies all that follows a member, so a short one must not get much.
                self._member, step = self._library.decompressor(), _FIRST_STEP
                self.members += 1
            given = memoryview(data)[at : at + step * self._member.needs_input]
            part = self._inflate(given, room)
            at += len(given) - (len(self._member.unused_data) if self._member.eof else 0)
            step, room = min(step * 4, len(data)), room - len(part)
            if part:
                parts.append(part)
            elif at == len(data):
                break
            if not room:
                yield b"".join(parts)
                parts, room = [], most
        if parts:
            yield b"".join(parts)

    def _inflate(self, data: memoryview, most: int) -> bytes:
        try:
            part = self._member.decompress(data, most)
        except self._library.error as error:
            raise self._refusal(str(error)) from None
        if len(self._head) < HEAD:
            self._head += part[:HEAD]
            if kind := container(self._head):
                raise _no_text(f"{kind} inside {self._name}")
        return part

    def _refusal(self, error: str) -> Undecodable:
        if self._library.too_wide and self._library.too_wide in error:
            return Undecodable(
                f"{_TOO_WIDE} of over {LARGEST_WINDOW // 2**20} MiB for {self._name}, which is "
                "the limit: compress it again with a smaller one, or unpack it"
            )
        return Undecodable(f"{_DAMAGED} {self._name}: {error}")

"""Inflates gzip as it arrives, a bounded amount at a time."""

import re
import zlib
from collections.abc import Iterator

from headrace_harvester.records.containers import GZIP, HEAD, container

_GZIP = b"\x1f\x8b"
_PADDING = re.compile(rb"\0*")
_FIRST_STEP = 4096


class Undecodable(Exception):
    """The file is left alone until it changes. The message is a phrase that follows its path."""


def is_gzip(start: bytes) -> bool:
    """Raises `Undecodable` for a file that is neither that nor text, by its first `HEAD` bytes."""
    _require_text(start, allowing=GZIP)
    return bool(start) and _GZIP.startswith(start[:2])


def _require_text(start: bytes, where: str = "", allowing: str = "") -> None:
    if (kind := container(start)) and kind != allowing:
        raise Undecodable(
            f"is {kind}{where}, and only plain text and gzip are read: unpack it, or EXCLUDE it"
        )


class Inflater:
    """A gzip file is any number of members. Some loggers write one for each line."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(wbits=31)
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
                # zlib copies all that follows a member, so a short one must not be given much.
                self._member, step = zlib.decompressobj(wbits=31), _FIRST_STEP
            part, used = self._inflate(memoryview(data)[at : at + step], room)
            at, step, room = at + used, min(step * 4, len(data)), room - len(part)
            if len(self._head) < HEAD:
                self._head += part[:HEAD]
                _require_text(self._head, " inside gzip")
            if part:
                parts.append(part)
            elif at == len(data):
                break
            if not room:
                yield b"".join(parts)
                parts, room = [], most
        if parts:
            yield b"".join(parts)

    def _inflate(self, data: memoryview, most: int) -> tuple[bytes, int]:
        """Also says how many bytes of the input that took."""
        try:
            part = self._member.decompress(data, most)
        except zlib.error as error:
            raise Undecodable(f"is damaged gzip: {error}") from None
        left = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
        return part, len(data) - len(left)

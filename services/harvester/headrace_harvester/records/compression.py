"""Inflates gzip as it arrives, a bounded amount at a time."""

import re
import zlib
from collections.abc import Iterator

_GZIP = b"\x1f\x8b"
_OTHER_MAGIC = {
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\3\4": "zip",
    b"\4\x22\x4d\x18": "lz4",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
}
_PADDING = re.compile(rb"\0*")
_FIRST_STEP = 4096


class Undecodable(Exception):
    pass


def is_gzip(start: bytes) -> bool:
    for magic, name in _OTHER_MAGIC.items():
        if start.startswith(magic):
            raise Undecodable(f"is compressed with {name}, and only gzip is read: EXCLUDE it")
    return bool(start) and _GZIP.startswith(start[:2])


class Inflater:
    """A gzip file is any number of members. Some loggers write one for each line."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(wbits=31)

    @property
    def is_finished(self) -> bool:
        return self._member.eof

    def feed(self, data: bytes, most: int) -> Iterator[bytes]:
        """Each chunk but the last has `most` bytes."""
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

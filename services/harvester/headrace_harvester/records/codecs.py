"""The compressions that are read, all behind the interface that `bz2` and `lzma` have."""

import sys
import zlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

# A decompressor keeps this much of the latest content. A file's header says how much it needs, and
# could ask for gigabytes. This is what `zstd -d` allows, and twice what `xz -9` needs.
WINDOW_BITS = 27
LARGEST_WINDOW = 2**WINDOW_BITS
_XZ_BESIDE_ITS_WINDOW = 2**20


class Decompressor(Protocol):
    """Of one member, which zstd calls a frame, and bzip2 and xz a stream."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes | memoryview, max_length: int) -> bytes: ...


class Library(NamedTuple):
    decompressor: Callable[[], Decompressor]
    error: type[Exception]
    too_wide: str = ""  # in the error for a window that is too large


class Codec(NamedTuple):
    name: str
    a_file: str
    magic: bytes
    library: Callable[[], Library]  # imported only once such a file is met
    has_checksum: Callable[[bytes], bool] = lambda start: True  # of its content


class _Gzip:
    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(wbits=31)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes | memoryview, max_length: int) -> bytes:
        state = self._zlib
        part = state.decompress(state.unconsumed_tail or data, max_length)
        self.eof, self.unused_data = state.eof, state.unused_data
        self.needs_input = not state.unconsumed_tail
        return part


def _zstd() -> Library:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: WINDOW_BITS}
    return Library(lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError, "much memory")


def _bzip2() -> Library:
    import bz2

    return Library(bz2.BZ2Decompressor, OSError)


def _xz() -> Library:
    import lzma

    limit = LARGEST_WINDOW + _XZ_BESIDE_ITS_WINDOW
    return Library(lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, limit), lzma.LZMAError, "Memory")


_ZSTD = b"\x28\xb5\x2f\xfd"

CODECS = (
    Codec("gzip", "a gzip file", b"\x1f\x8b", lambda: Library(_Gzip, zlib.error)),
    Codec("zstd", "a zstd file", _ZSTD, _zstd, lambda s: s.startswith(_ZSTD) and bool(s[4] & 4)),
    Codec("bzip2", "a bzip2 file", b"BZh", _bzip2),
    Codec("xz", "an xz file", b"\xfd7zXZ\0", _xz, lambda start: start[7] != 0),
)

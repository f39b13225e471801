"""Knows archives, compressions and binary logs by their first bytes, since names can be anything.

Read as text, some of their bytes would pass for records, and the rest would be lost among rejects.
"""

import re
import zlib

HEAD = 512  # bytes that it takes to tell
LONGEST_MAGIC = 10  # of the compressions that are read

# Where the magic is printable, the pattern goes on to something that no text has.
_MAGIC = {
    "compressed with gzip": rb"\x1f\x8b",
    "compressed with zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # or a skippable frame
    "compressed with a zstd from before 0.8": rb"[\x25-\x27]\xb5\x2f\xfd",
    "compressed with lz4": rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18",
    "compressed with xz": rb"\xfd7zXZ\0",
    "compressed with lzma": rb"\x5d\0\0(?:[^\0]\0|\0[\x01-\x08])(?:\xff{8}|.{5}\0{3})",
    "compressed with bzip2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "compressed with lzip": rb"LZIP[\0\x01]",
    "compressed with lzop": rb"\x89LZO\0",
    "compressed with snappy": rb"\xff\x06\0\0(?:sNaPpY|S2sTwO)|\x82SNAPPY\0",
    "compressed with compress": rb"\x1f\x9d",
    "a zip archive": rb"PK(?:\x03\x04|\x05\x06|\x07\x08)",
    "a 7z archive": rb"7z\xbc\xaf\x27\x1c",
    "a rar archive": rb"Rar!\x1a\x07",
    "a cab archive": rb"MSCF\0{4}",
    "an ar archive": rb"!<arch>\n.{58}`\n",
    "a cpio archive": rb"(?:07070[12][0-9A-Fa-f]{104}|070707[0-7]{70})[^\0\n]+\0",
    "a Parquet file": rb"PAR1\x15",
    "an Avro file": rb"Obj\x01",
    "an SQLite database": rb"SQLite format 3\0",
    "a systemd journal": rb"LPKSHHRH.\0{3}",
    "a Windows event log": rb"ElfFile\0",
}
_KINDS = re.compile(b"|".join(b"(%b)" % magic for magic in _MAGIC.values()), re.DOTALL)
_TAR_CHECKSUM = re.compile(rb" *([0-7]+)[ \0]*")
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def container(start: bytes) -> str | None:
    """What the file is, as words that follow "is". None if it may be text."""
    if _is_tar(start[:HEAD]):  # first, since it starts with a file's name, which can be anything
        return "a tar archive"
    if found := _KINDS.match(start):
        return list(_MAGIC)[(found.lastindex or 1) - 1]
    return "compressed with zlib" if _is_zlib(start[:HEAD]) else None


def _is_tar(block: bytes) -> bool:
    """The oldest kind has no magic, but the first block of each has a checksum."""
    stated = _TAR_CHECKSUM.fullmatch(block, 148, 156) if b"\0" in block else None
    return stated is not None and int(stated[1], 8) == sum(block[:148] + b" " * 8 + block[156:])


def _is_zlib(start: bytes) -> bool:
    """Its two bytes of magic may be text, so the rest must inflate, and must not be text."""
    try:
        inflates = start.startswith(_ZLIB) and bool(zlib.decompressobj().decompress(start, HEAD))
    except zlib.error:
        return False
    return inflates and re.search(rb"[\0-\x08]", start) is not None

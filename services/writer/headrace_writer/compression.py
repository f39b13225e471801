"""COMPRESSION=gzip."""

import zlib

from headrace.errors import SetAside

MAGIC = b"\x1f\x8b\x08"  # no format's payload starts so
MOST_MEMBERS = 1000  # each costs a copy of what follows it
_GZIP = 16 + zlib.MAX_WBITS


def gunzip(data: bytes, largest: int) -> bytes:
    """Raises `SetAside`. It stops at `largest`, so a bomb costs no more than that."""
    unpacked = bytearray()
    for _ in range(MOST_MEMBERS):
        member = zlib.decompressobj(_GZIP)
        try:
            unpacked += member.decompress(data, largest + 1 - len(unpacked))
        except zlib.error as error:
            raise SetAside("not_gzip", f"not gzip: {str(error).rpartition(': ')[2]}") from None
        if len(unpacked) > largest:
            detail = f"the payload unpacks to more than MAX_PAYLOAD, which is {largest:,} bytes"
            raise SetAside("too_large", detail)
        if not member.eof:
            raise SetAside("not_gzip", "not gzip: it is cut short")
        if not (data := member.unused_data.lstrip(b"\0")):
            return bytes(unpacked)
    raise SetAside("too_large", f"the payload has over {MOST_MEMBERS:,} gzip members")

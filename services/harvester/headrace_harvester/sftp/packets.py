"""The packets of SFTP version 3 that a reader needs, as in draft-ietf-secsh-filexfer-02.

asyncssh has a client of its own. But that sends an SSH packet for each of a small file's four
requests, and decodes each entry of each listing, which is most of the cost of a host at rest.
"""

import stat
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

PROTOCOL_VERSION = 3

INIT, VERSION, OPEN, CLOSE, READ = 1, 2, 3, 4, 5
FSTAT, OPENDIR, READDIR, REALPATH, STAT, READLINK, EXTENDED = 8, 11, 12, 16, 17, 19, 200
STATUS, HANDLE, DATA, NAME, ATTRS, EXTENDED_REPLY = 101, 102, 103, 104, 105, 201

# The codes of a status. "Bad message" is OpenSSH's answer for one file, as to a name too long.
EOF, NO_SUCH_FILE, NO_CONNECTION, CONNECTION_LOST = 1, 2, 6, 7

UINT32 = Struct(">I")
HEADER = Struct(">IBI")  # the length of all that follows it, the type, and the request's number
RANGE = Struct(">QI")
FOR_READING = Struct(">II").pack(1, 0)
LIMITS = b"limits@openssh.com"
LIMITS_REPLY = Struct(">8xQ")  # the longest packet, and the longest read

_SIZE, _OWNERS, _PERMISSIONS, _TIMES, _EXTENSIONS = 1, 2, 4, 8, 0x80000000
_LATER_TIME = 0x20  # of version 4. Huawei's server sets it, and sends nothing for it


class Stat(NamedTuple):
    """The protocol makes each attribute optional."""

    size: int
    modified: int
    mode: int
    links: int = 1  # how many names it has
    has_size: bool = True


Entries = list[tuple[bytes, Stat]]


def string(data: bytes) -> bytes:
    return UINT32.pack(len(data)) + data


def string_at(body: bytes, at: int = 0) -> tuple[bytes, int]:
    """Each reader also gives where it ended, and raises `struct.error` or `ValueError`."""
    end = at + 4 + UINT32.unpack_from(body, at)[0]
    if end > len(body):
        raise ValueError("a text is cut short")
    return body[at + 4 : end], end


def status_of(body: bytes) -> tuple[int, str]:
    """Some servers leave out the message."""
    [code] = UINT32.unpack_from(body)
    reason = string_at(body, 4)[0].decode(errors="replace") if body[4:] else ""
    return code, reason or f"SFTP status {code}"


@lru_cache(64)
def _layout(flags: int) -> Struct:
    """Of the size, the mode and the time. One that is left out reads as no bytes."""
    if flags & ~(_SIZE | _OWNERS | _PERMISSIONS | _TIMES | _LATER_TIME | _EXTENSIONS):
        raise ValueError(f"attributes have the unknown flags {flags:#x}")
    fields = [(_SIZE, "Q", "0s"), (_OWNERS, "8x", ""), (_PERMISSIONS, "I", "0s")]
    fields.append((_TIMES, "4xI", "0s"))
    return Struct(">4x" + "".join(sent if flags & flag else lack for flag, sent, lack in fields))


def stat_at(body: bytes, at: int = 0, links: int = 1) -> tuple[Stat, int]:
    [flags] = UINT32.unpack_from(body, at)
    layout = _layout(flags)
    size, mode, modified = layout.unpack_from(body, at)
    at += layout.size
    if flags & _EXTENSIONS:
        [pairs], at = UINT32.unpack_from(body, at), at + 4
        for _ in range(2 * pairs):
            at = string_at(body, at)[1]
    kind = stat.S_IFMT(mode or 0) or stat.S_IFREG
    return Stat(size or 0, modified or 0, kind, links, bool(flags & _SIZE)), at


def names_in(body: bytes) -> Entries:
    entries, at = [], UINT32.size
    for _ in range(UINT32.unpack_from(body)[0]):
        name, at = string_at(body, at)
        long_name, at = string_at(body, at)
        # Version 3 has the count of links only in the line that `ls -l` would print.
        count = long_name[10:].split(None, 1)
        found, at = stat_at(body, at, int(count[0]) if count and count[0].isdigit() else 1)
        entries.append((name, found))
    return entries


def extensions_in(body: bytes) -> dict[bytes, bytes]:
    found, at = {}, 0
    while at < len(body):
        name, at = string_at(body, at)
        found[name], at = string_at(body, at)
    return found

"""gzip is read. Every other archive or compression is refused, whatever its name."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile
import zlib

import pytest

from headrace_harvester.records.compression import Inflater

TEXT = b"".join(b"line %d\n" % number for number in range(50))
ADVICE = "and only plain text and gzip are read: unpack it, or EXCLUDE it"


def tar(kind=tarfile.GNU_FORMAT, name="app.log"):
    packed, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(TEXT)
    with tarfile.open(fileobj=packed, mode="w", format=kind) as archive:
        archive.addfile(member, io.BytesIO(TEXT))
    return packed.getvalue()


def zipped():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("app.log", TEXT)
    return packed.getvalue()


def zstd():
    """One frame with one stored block."""
    block = (len(TEXT) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\0\x58" + block + TEXT


def lz4():
    return b"\x04\x22\x4d\x18\x60\x40\x82" + (len(TEXT) | 2**31).to_bytes(4, "little") + TEXT


CONTAINERS = {
    "gnu tar": (tar(), "a tar archive"),
    "pax tar": (tar(tarfile.PAX_FORMAT, "\u00e9" * 200), "a tar archive"),
    "tar in gzip": (gzip.compress(tar()), "a tar archive inside gzip"),
    "tar in short members": (
        gzip.compress(tar()[:9]) + gzip.compress(tar()[9:]),
        "a tar archive inside gzip",
    ),
    "gzip twice": (gzip.compress(gzip.compress(TEXT)), "compressed with gzip inside gzip"),
    "zip": (zipped(), "a zip archive"),
    "zip in gzip": (gzip.compress(zipped()), "a zip archive inside gzip"),
    "bzip2": (bz2.compress(TEXT), "compressed with bzip2"),
    "empty bzip2": (bz2.compress(b""), "compressed with bzip2"),
    "xz": (lzma.compress(TEXT), "compressed with xz"),
    "lzma": (lzma.compress(TEXT, lzma.FORMAT_ALONE), "compressed with lzma"),
    "zlib": (zlib.compress(TEXT, 0), "compressed with zlib"),
    "zstd": (zstd(), "compressed with zstd"),
    "pzstd": (b"\x50\x2a\x4d\x18\0\0\0\0" + zstd(), "compressed with zstd or lz4"),
    "lz4": (lz4(), "compressed with lz4"),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_parse_refuses_an_archive_by_its_content(parse, tmp_path, name):
    data, kind = CONTAINERS[name]
    result = parse(data)
    assert (result.exit_code, result.rows) == (1, [])
    assert result.stderr == f"error: {tmp_path / 'sample'} is {kind}, {ADVICE}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32-le"])
@pytest.mark.parametrize("start", ["BZh9", "PK", "x^2 + 1", "]a", "0707" * 40, "a" * 257 + "ustar"])
def test_text_that_starts_like_an_archive_is_read(parse, start, encoding):
    result = parse(f"{start}\n{TEXT.decode()}".encode(encoding), encoding=encoding)
    assert (result.rows[0], len(result.rows)) == ({"message": start}, 51)


async def test_run_loads_the_files_beside_an_archive_and_names_it(harvester, pg, sshd):
    (sshd.root / "logs.tar.gz").write_bytes(gzip.compress(tar()))
    (sshd.root / "text.zst").write_bytes(b"only the name is zstd\n")
    result = await harvester(pg).run("run", "--once")
    assert result.code == 1
    assert f"is a tar archive inside gzip, {ADVICE}" in result.stderr
    assert [row["message"] for row in await pg.rows()] == ["only the name is zstd"]


def test_gzip_members_of_any_size_inflate_in_bounded_chunks():
    for seed in range(200):
        chance = random.Random(seed)
        sizes = chance.choices([0, 1, 50, 9000], k=chance.randint(1, 6))
        members = [chance.randbytes(size) + b"a" * chance.choice(sizes) for size in sizes]
        data = b"".join(gzip.compress(each) + b"\0" * chance.randrange(3) for each in members)
        inflater, step, most = (
            Inflater(),
            chance.choice([7, 5000, 10**6]),
            chance.choice([50, 9000]),
        )
        starts = range(0, len(data), step)
        chunks = [chunk for at in starts for chunk in inflater.feed(data[at : at + step], most)]
        assert (b"".join(chunks), inflater.is_finished) == (b"".join(members), True), seed
        assert all(0 < len(chunk) <= most for chunk in chunks)

"""gzip, zstd, bzip2 and xz are read. Any other archive is refused, whatever its name."""

import gzip
import io
import lzma
import os
import random
import tarfile
import zipfile
import zlib

import pytest

from headrace.errors import Stop
from headrace_harvester.records import compression
from headrace_harvester.records.codecs import CODECS
from headrace_harvester.records.compression import Inflater
from tests.harvester.support import (
    COMPRESSIONS,
    assert_exact,
    harvest_here,
    numbered,
    once,
    settings_for,
    write,
)

TEXT = b"".join(b"line %d\n" % number for number in range(50))
ADVICE = "and only text is read, plain or in gzip, zstd, bzip2 or xz: unpack it, or EXCLUDE it"
A_FILE = {each.name: each.a_file for each in CODECS}
SKIPPABLE = b"\x5a\x2a\x4d\x18\x03\0\0\0abc"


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


def zstd(window_bits):
    """One frame with one stored block."""
    block = (len(TEXT) << 3 | 1).to_bytes(3, "little")
    return b"\x28\xb5\x2f\xfd\0" + bytes([window_bits - 10 << 3]) + block + TEXT


def xz(window_bits):
    """The size stands in the header of the first block, before that header's checksum."""
    packed = bytearray(lzma.compress(TEXT, preset=0))
    packed[16] = (window_bits - 12) * 2
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    return bytes(packed)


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
    "tar in xz": (lzma.compress(tar(), preset=0), "a tar archive inside xz"),
    "lzma": (lzma.compress(TEXT, lzma.FORMAT_ALONE), "compressed with lzma"),
    "zlib": (zlib.compress(TEXT, 0), "compressed with zlib"),
    "early zstd": (b"\x27" + zstd(20)[1:], "compressed with a zstd from before 0.8"),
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


@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec.name)
def test_members_of_any_size_inflate_in_bounded_chunks(codec):
    compress = COMPRESSIONS[codec.name].compress
    between = [b"", b"\0", b"\0" * 4, *[SKIPPABLE] * (codec.name == "zstd")]
    for seed in range(100):
        chance = random.Random(seed)
        sizes = chance.choices([0, 1, 50, 9000], k=chance.randint(1, 6))
        members = [chance.randbytes(size) + b"a" * chance.choice(sizes) for size in sizes]
        data = b"".join(compress(each) + chance.choice(between) for each in members)
        step, most = chance.choice([7, 5000, 10**6]), chance.choice([50, 9000])
        inflater, starts = Inflater(codec), range(0, len(data), step)
        chunks = [chunk for at in starts for chunk in inflater.feed(data[at : at + step], most)]
        assert (b"".join(chunks), inflater.is_finished) == (b"".join(members), True), seed
        assert all(0 < len(chunk) <= most for chunk in chunks)


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_parse_reads_it_and_reports_it_cut_short_or_damaged(parse, tmp_path, name):
    ending, compress = COMPRESSIONS[name]
    packed, path = compress(TEXT), tmp_path / f"app.log{ending}"
    assert len(parse(SKIPPABLE * (name == "zstd") + packed * 2).rows) == 100
    assert (parse(compress(b"")).exit_code, parse(compress(b"")).rows) == (0, [])
    for size in (*range(1, 13), len(packed) - 1, len(packed) + 20):
        path.write_bytes((packed * 2)[:size])
        assert parse(path).stderr == f"error: {path} is {A_FILE[name]} without its end\n"
    path.write_bytes(packed[:-3] + bytes([packed[-3] ^ 1]) + packed[-2:])
    assert parse(path).stderr.startswith(f"error: {path} is damaged {name}: ")


@pytest.mark.parametrize("text", ["B", "BZh9", "("])
def test_a_short_text_is_no_compressor_that_has_just_begun(parse, text):
    assert parse(text).rows == [{"message": text}]


@pytest.mark.parametrize("with_window", [zstd, xz])
def test_a_window_past_the_limit_is_refused(parse, tmp_path, with_window):
    assert len(parse(with_window(27)).rows) == 50
    assert parse(with_window(28)).stderr == (
        f"error: {tmp_path / 'sample'} needs a window of over 128 MiB for {with_window.__name__}, "
        "which is the limit: compress it again with a smaller one, or unpack it\n"
    )


async def test_each_is_a_rotated_copy_once_it_is_whole(harvester, db, sshd):
    """The compressed copies are outside the glob, and hold lines that no poll has seen."""
    chance, lines = random.Random(1), []
    follower = harvester(db, sources=sshd.source("*.log"))
    logs = {sshd.root / f"{name}.log": how for name, how in COMPRESSIONS.items()}
    for log in logs:
        lines += write(log, [chance.randbytes(500).hex() for _ in range(150)])
    await once(follower)
    packed = {}
    for log, (ending, compress) in logs.items():
        lines += write(log, numbered(0, 5, log.stem))
        packed[path := log.with_name(f"{log.name}.1{ending}")] = compress(log.read_bytes())
        path.write_bytes(packed[path][:-5])
        log.unlink()
        lines += write(log, [f"new in {log.stem}"])
    waiting = (await follower.run("run", "--once")).stderr
    assert all(f"waiting for {each}'s end" in waiting for each in A_FILE.values())
    for path, data in packed.items():
        path.write_bytes(data)
    await once(follower)
    for path in packed:
        path.rename(str(path).replace(".log.1", ".log.2"))
    await once(follower)
    await assert_exact(db, lines)


async def test_check_finds_what_is_cut_short_or_damaged(harvester, pg, sshd):
    text = "\n".join(numbered(0, 5000)).encode()
    (short := sshd.root / "a.log.bz2").write_bytes(COMPRESSIONS["bzip2"].compress(text)[:-1])
    (sshd.root / "b.log.zst").write_bytes(COMPRESSIONS["zstd"].compress(text) + b"and more")
    os.utime(short, (0, 0))
    lines = (await harvester(pg).run("check")).stdout.splitlines()
    assert [line.split(": ")[1] for line in lines if line.startswith("FAIL")] == [
        f"{short} is a bzip2 file without its end",
        f"{sshd.root}/b.log.zst is damaged zstd",
    ]
    settings = settings_for([sshd], pg.url, table=pg.table, workers="1", exclude="*.zst")
    with pytest.raises(Stop, match=r"a\.log\.bz2: is a bzip2 file without its end, and does not"):
        await harvest_here(settings)


async def test_a_file_that_was_refused_for_its_compression_loads(harvester, pg, sshd, monkeypatch):
    settings, log = settings_for([sshd], pg.url, table=pg.table, workers="1"), sshd.root / "app.log"
    lines = write(log, numbered(0, 5))
    await harvest_here(settings)
    lines += write(log, numbered(5, 5))
    log.with_name("app.log.1.zst").write_bytes(COMPRESSIONS["zstd"].compress(log.read_bytes()))
    log.unlink()
    monkeypatch.setattr(compression, "CODECS", CODECS[:1])
    with pytest.raises(Stop, match="is compressed with zstd"):
        await harvest_here(settings)
    assert (await harvester(pg).run("check")).code == 0
    await once(harvester(pg))
    await assert_exact(pg, lines)

"""Hosts and files that answer oddly, slowly or not at all."""

import asyncio
import random
import stat
import struct
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from headrace_harvester.hosts.busy import BusyRoutes
from headrace_harvester.sftp import packets, sftp
from headrace_harvester.sftp.channel import Channel
from headrace_harvester.sftp.files import ReadAhead, RemoteFile
from headrace_harvester.sftp.listing import Listed
from headrace_harvester.sftp.login import HostAway
from tests.harvester.support import assert_exact, harvest_here, numbered, settings_for, write

OVERSTATED = Path("/sys/class/net/lo/mtu")  # its size says 4096


async def test_one_bad_entry_is_reported_and_the_rest_loads(harvester, pg, sshd):
    lines = write(sshd.root / "app.log", ["one"])
    (sshd.root / "long").symlink_to("x" * 300)
    (sshd.root / "closed").mkdir()
    write(sshd.root / "closed/app.log", ["two"])
    (sshd.root / "closed").chmod(0o744)
    result = await harvester(pg, sources=sshd.source("**"), retry_budget="1s").run("run", "--once")
    assert result.code == 1
    assert f"{sshd.root}/long: Bad message" in result.stderr
    assert f"{sshd.root}/closed/: Permission denied" in result.stderr
    await assert_exact(pg, lines)


@pytest.mark.skipif(not OVERSTATED.exists(), reason="there is no sysfs")
async def test_a_file_that_never_matches_its_listing_is_named(harvester, pg, sshd):
    (sshd.root / "odd").symlink_to(OVERSTATED)
    result = await harvester(pg).run("run", "--once")
    assert f"{sshd.root}/odd: is listed, but" in result.stderr


async def test_a_server_that_hangs_within_a_listing_is_given_up(sshd, monkeypatch, request):
    ask = Channel.ask

    def after_stopping_the_server(channel, kind, body):
        for process in psutil.Process(sshd.pid).children(recursive=True):
            if kind == packets.READDIR and not process.children():
                process.suspend()
                request.addfinalizer(process.kill)
                channel.timeout, channel._timer = 0.5, None
        return ask(channel, kind, body)

    with ExitStack() as cleanup:
        session = await sftp.start_session(settings_for([sshd]).hosts[0], 60, cleanup)
        monkeypatch.setattr(Channel, "ask", after_stopping_the_server)
        with pytest.raises(
            HostAway, match=rf"^lost the link to 127.0.0.1:{sshd.port}: no answer in time$"
        ):
            await asyncio.wait_for(session.pages(bytes(sshd.root)), 30)


@pytest.mark.parametrize("fault", ["size 0", "no attributes", "failure"])
async def test_a_server_whose_fstat_is_wrong_loads_by_its_listing(pg, sshd, monkeypatch, fault):
    ask, reply = Channel.ask, asyncio.Future()
    answers = {
        "size 0": (packets.ATTRS, struct.pack(">IQII", 9, 0, 0, 0)),
        "no attributes": (packets.ATTRS, bytes(4)),
        "failure": (packets.STATUS, struct.pack(">I", 8)),
    }
    reply.set_result(answers[fault])
    monkeypatch.setattr(
        Channel,
        "ask",
        lambda it, kind, body: reply if kind == packets.FSTAT else ask(it, kind, body),
    )
    log, lines = sshd.root / "app.log", []
    for count in (10, 5000):
        lines += write(log, numbered(len(lines), count))
        await harvest_here(settings_for([sshd], pg.url, table=pg.table))
        await assert_exact(pg, lines)


@pytest.mark.parametrize("later", [b"a", b"b"], ids=["grown", "rewritten"])
async def test_a_short_read_goes_on_only_in_the_same_generation(sshd, monkeypatch, later):
    log, ask = sshd.root / "app.log", Channel.ask
    contents = iter([b"a" * 4096, later * 4800])

    def after_a_change(channel, kind, body):
        if kind == packets.READ:
            log.write_bytes(next(contents))
        return ask(channel, kind, body)

    log.touch()
    with ExitStack() as cleanup:
        session = await sftp.start_session(settings_for([sshd]).hosts[0], 60, cleanup)
        handle = await session.open(bytes(log))
        monkeypatch.setattr(Channel, "ask", after_a_change)
        if later == b"a":
            assert await handle.read(0, 4800) == b"a" * 4800
        else:
            with pytest.raises(sftp.Changed):
                await handle.read(0, 4800)


@pytest.mark.parametrize("generations", ["aaa", "abb", "aab", "baa", "aba"])
async def test_a_small_file_is_never_opened_as_two_generations(sshd, monkeypatch, generations):
    """Many servers take only 16 KiB a request, and some serve the requests in any order."""
    log, request, turn = sshd.root / "app.log", sftp.Sftp.request, asyncio.Lock()
    contents = {name: random.Random(name).randbytes(40_000) for name in "ab"}
    served = map(contents.get, generations)

    async def after_a_rewrite(session, kind, body, expected):
        async with turn:
            if kind == packets.READ:
                log.write_bytes(next(served))
            return await request(session, kind, body, expected)

    log.write_bytes(contents["a"])
    with ExitStack() as cleanup:
        session = await sftp.start_session(settings_for([sshd]).hosts[0], 60, cleanup)
        session.block, listed = 16 * 1024, Listed.of(bytes(log), await session.stat(bytes(log)))
        monkeypatch.setattr(sftp.Sftp, "request", after_a_rewrite)
        opening = RemoteFile.open(session, listed, ReadAhead(0, BusyRoutes()))
        if generations == "aaa":
            assert (await opening).start == contents["a"]
        else:
            with pytest.raises(sftp.Changed):
                await opening


@pytest.mark.parametrize("length", [16_384, 16_385, 31_744, 31_745, 32_768, 47_105])
async def test_requests_that_overlap_give_each_byte_once(sshd, length):
    log, content = sshd.root / "app.log", random.Random(1).randbytes(7 + length)
    log.write_bytes(content)
    with ExitStack() as cleanup:
        session = await sftp.start_session(settings_for([sshd]).hosts[0], 60, cleanup)
        session.block = 16 * 1024
        assert await (await session.open(bytes(log))).read(7, len(content)) == content[7:]


def page_of(*attributes):
    entries = [packets.string(b"a") + packets.string(b"") + each for each in attributes]
    return struct.pack(">I", len(entries)) + b"".join(entries)


def test_attributes_that_a_server_leaves_out_or_adds():
    extension = struct.pack(">I", 1) + packets.string(b"name") + packets.string(b"value")
    page = page_of(
        struct.pack(">IQI", 5, 1, 0o644),
        bytes(4),
        struct.pack(">IQII", 0x80000029, 2, 3, 4) + extension,
        struct.pack(">II", 4, stat.S_IFDIR),
    )
    assert [found[:3] for _, found in sftp.Sftp.entries(page)] == [
        (1, 0, stat.S_IFREG),
        (0, 0, stat.S_IFLNK),
        (2, 4, stat.S_IFREG),
        (0, 0, stat.S_IFDIR),
    ]
    with pytest.raises(sftp.Unreadable, match=r"^the server does not tell its size$"):
        sftp._sized(packets.stat_at(bytes(4))[0])


def test_a_page_that_is_cut_short_makes_its_folder_unreadable():
    page = page_of(struct.pack(">IQI", 5, 1, 0o644))
    for end in range(len(page)):
        with pytest.raises(sftp.Unreadable, match=r"^the server's answer is malformed: "):
            sftp.Sftp.entries(page[:end])


@pytest.mark.parametrize("size", [1, 7, 10, 1000])
async def test_replies_are_found_wherever_the_stream_is_cut(size):
    channel = Channel(Mock(), 60)
    channel.connection_made(Mock())
    bodies = [b"", b"abc", bytes(50)]
    replies = [channel.ask(packets.READ, b"") for _ in bodies]
    numbered_bodies = reversed([*enumerate(bodies, packets.PROTOCOL_VERSION)])
    stream = b"".join(packets.HEADER.pack(len(b) + 5, 103, n) + b for n, b in numbered_bodies)
    for start in range(0, len(stream), size):
        channel.data_received(stream[start : start + size], None)
    assert [each.result() for each in replies] == [(103, body) for body in bodies]

    last = channel.ask(packets.READ, b"")
    channel.data_received(b"Welcome to web1\n", None)
    assert await last is None
    assert str(channel.failure) == "its answer is not in SFTP version 3"

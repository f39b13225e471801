"""Names, digests, and how much work a verdict takes."""

import random
from collections import Counter

import pytest

from headrace_harvester.identity import verdict
from headrace_harvester.identity.digests import Digest, Digester, Excerpts, Hasher
from headrace_harvester.identity.names import log_name, originals
from headrace_harvester.identity.position import WINDOW
from tests.harvester.identity.model import File
from tests.harvester.identity.simulation import Simulation


@pytest.mark.parametrize(
    "name",
    [
        *("app.log.1", "app.log.12.gz", "app.log.gz", "app.log.old", "app.log-20240301.zst"),
        *("app.log.2024-03-01_10", "app.1.log", "app-2024-03-01T10-00-00.000.log.gz"),
        "2024-03-01.app.log",
    ],
)
def test_names_that_rotation_makes(name):
    assert "/logs/app.log" in originals(f"/logs/{name}")


@pytest.mark.parametrize(
    ("name", "other"),
    [("app2.log", "app.log"), ("job-b.log", "job.log"), ("a-20240302.log", "a-20240301.log")],
)
def test_names_of_other_files(name, other):
    assert f"/{other}" not in originals(f"/{name}")


def test_a_logs_name_keeps_a_number_of_its_own():
    assert [log_name(f"/worker-1.log{end}") for end in ("", ".2.gz", "-20240301")] == [
        "/worker-1.log"
    ] * 3


def digest_of(data):
    hasher = Hasher((), [len(data)])
    hasher.feed(data)
    return hasher.result()[1][len(data)]


def test_a_digest_goes_on_from_any_position_and_covers_every_byte():
    for seed in range(60):
        chance, excerpts, digest = random.Random(seed), Excerpts(), Digest()
        data = chance.randbytes(chance.choice([9, WINDOW, 3 * WINDOW + 1, 40 * WINDOW]))
        for end in [*sorted(chance.sample(range(1, len(data)), 3)), len(data)]:
            start, step = max(digest.end - WINDOW, 0), chance.choice([999, WINDOW, 10**6])
            digester = Digester(digest, start)
            for at in range(start, end, step):
                digester.feed(data[at : min(at + step, end)])
            digest = digester.at(end, data[:end][-WINDOW:])
            digester.forget_before(end)
            excerpts.add("file", digester.excerpt())
            assert digest.value == digest_of(data[:end])
        near = chance.randint(max(len(data) - 4 * WINDOW, 1), len(data))
        assert excerpts.digest("file", near) == digest_of(data[:near])
        changed = bytearray(data)
        changed[chance.randrange(len(data))] ^= 1
        assert digest_of(bytes(changed)) != digest.value


@pytest.mark.parametrize("name", ["orders-{}.csv", "orders.csv.{}"])
@pytest.mark.parametrize("row", ["{}", "equal"])
def test_the_work_for_files_with_one_header_is_linear(monkeypatch, name, row):
    def comparisons(count):
        made, agree = [], verdict.agree
        monkeypatch.setattr(verdict, "agree", lambda *marks: made.append(1) or agree(*marks))
        header = "column," * 80
        files = {
            name.format(n + 1000): File(
                f"{header}\n{row.format('x' * (n % 200) + str(n))}\n".encode(), 1
            )
            for n in range(count)
        }
        harvester = Simulation(files)
        harvester.poll()
        for old in list(files):
            files[f"done-{old}"] = files.pop(old)
        harvester.poll()
        monkeypatch.undo()
        assert harvester.loaded.total() == 2 * count
        return len(made) + sum(len(each.marks) + 1 for each in harvester.requests)

    assert comparisons(400) < 4.6 * comparisons(100)


def test_generations_of_one_size_and_time_are_told_apart_when_they_move_up():
    files = {f"app.log.{n}": File(b"generation %d\n" % n, 1) for n in (1, 2, 3)}
    harvester = Simulation(files)
    harvester.poll()
    files |= {f"app.log.{n + 1}": File(b"generation %d\n" % n, 1) for n in (0, 1, 2, 3)}
    harvester.poll()
    lines = sorted(line for _, line in harvester.loaded.elements())
    assert lines == [f"generation {n}" for n in range(4)]


def test_generations_of_one_size_and_time_are_told_apart_when_one_is_compressed():
    old, new = (b"generation %d\n" % n * 2000 for n in (1, 2))
    files = {"app.log.1": File(old, 1), "app.log": File(new, 1)}
    harvester = Simulation(files)
    harvester.poll()
    files |= {"app.log.2.gz": File(old, 1, is_packed=True), "app.log.1": files.pop("app.log")}
    harvester.poll()
    assert harvester.loaded.total() == 4000


@pytest.mark.parametrize("name", ["app.log", "app.log.1"])
def test_a_fresh_file_that_grows_and_gives_its_name_to_one_of_its_size_and_time(name):
    files = {name: File(b"first\n", 1)}
    harvester = Simulation(files)
    harvester.clock = lambda: 1
    harvester.poll()
    files |= {"app.log.2": File(b"first\nsecond\n", 1), name: File(b"third\n", 1)}
    harvester.poll()
    assert sorted(line for _, line in harvester.loaded.elements()) == ["first", "second", "third"]


@pytest.mark.parametrize("is_seen_equal", [False, True])
def test_a_log_that_is_named_like_a_copy_and_goes_another_way(is_seen_equal):
    start = b"line\n" * 5000
    files = {"job.log": File(start, 1)}
    harvester = Simulation(files)
    harvester.poll()
    files["job-2.log"] = File(start, 5)
    if is_seen_equal:
        harvester.poll()
    files |= {name: File(start + name.encode() + b"\n", 9) for name in files}
    harvester.poll()
    assert Counter(path for path, _ in harvester.loaded.elements()) == {
        "/job.log": 5001,
        "/job-2.log": 5001,
    }


def test_a_short_log_that_is_first_seen_between_its_copy_and_its_truncation():
    files = {"app.log": File(b"banner\nfirst\n", 1)}
    harvester = Simulation(files)
    harvester.poll()
    files["app.log.2"] = files["app.log"]
    files |= {name: File(b"banner\nsecond\n", 5) for name in ("app.log", "app.log.1")}
    harvester.poll()
    lines = sorted(line for _, line in harvester.loaded.elements())
    assert lines == ["banner", "banner", "first", "second"]


@pytest.mark.parametrize("glob", ["*", "app.log"])
@pytest.mark.parametrize("copied", [3, 6])
def test_a_log_of_one_record_that_is_first_seen_during_its_copy(glob, copied):
    files = {"app.log": File(b"", 1)}
    harvester = Simulation(files, glob)
    harvester.poll()
    files |= {"app.log": File(b"first\n", 5), "app.log.1": File(b"first\n"[:copied], 5)}
    harvester.poll()
    files |= {"app.log": File(b"second\n", 6), "app.log.1": File(b"first\n", 5)}
    harvester.poll()
    assert sorted(line for _, line in harvester.loaded.elements()) == ["first", "second"]


def test_a_copy_that_is_listed_only_after_its_log_has_started_anew():
    files = {"app.log": File(b"first\n", 1)}
    harvester = Simulation(files)
    harvester.poll()
    files["app.log"] = File(b"third\nfourth\n", 1)
    harvester.poll()
    files["app.log.1"] = File(b"first\nsecond\n", 9)
    harvester.poll()
    assert sorted(line for _, line in harvester.loaded.elements()) == [
        "first",
        "fourth",
        "second",
        "third",
    ]


def test_a_log_that_grows_is_not_read_again_and_one_that_does_not_is_not_opened():
    files = {"app.log": File(b"line\n" * 20_000, 1), "other.log": File(b"line\n", 1)}
    harvester = Simulation(files)
    harvester.poll()
    harvester.requests.clear()
    files["app.log"].data += b"more\n"
    harvester.poll()
    assert harvester.requests == [("/app.log", [100_000], ())]

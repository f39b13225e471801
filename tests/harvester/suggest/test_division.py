"""Which files each route gets, today and tomorrow. The listings here are made up, and not read."""

import gzip

import pytest

from headrace.errors import Stop
from headrace.settings import Environment
from headrace_harvester.hosts.globs import matches_any, parse_glob
from headrace_harvester.settings import ParseSettings
from headrace_harvester.sftp.listing import Listed, Listing
from headrace_harvester.suggest.coverage import cover
from headrace_harvester.suggest.logs import Site
from headrace_harvester.suggest.samples import Sample
from headrace_harvester.suggest.sorting import Sorter
from tests.harvester.suggest.support import ACCESS, JSON, PLAIN, SYSLOG, WTMP, cri, docker

A, B, C = ("0123456789abcde" * 4 + f"{n:04}" for n in range(3))
UID = "0b1c2d3e-1111-2222-3333-44445555666"


def divide(glob, *hosts, beside=()):
    """Gives a function from a path and its host to the formats of the routes that take it."""
    sites = []
    for number, files in enumerate(hosts):
        listing = Listing([parse_glob(glob)])
        listing.files = {path: Listed(path, len(text), 0) for path, text in files.items()}
        listing.beside = {path: Listed(path, 1, 0) for path in beside}
        sites.append(site := Site(str(number), listing))
        for log, file in site.to_open():
            if text := files.get(file.path):
                sample = Sample(site.host, file.path, 0, text.encode(), b"", True, "ascii")
                log.samples.append(sample)
    logs = [log for site in sites for log in site.logs]
    covers = cover(sites, Sorter(logs, Environment({}).load(ParseSettings)).groups())

    def formats(path, host=0):
        return [
            group.reading.kind.keys["format"]
            for group, own in covers.items()
            if matches_any(own.globs[str(host)], path) and not matches_any(own.excluded, path)
        ]

    for host, files in enumerate(hosts):
        assert {len(formats(path, host)) for path in files} == {1}
    formats.routes = len(covers)
    return formats


@pytest.mark.parametrize(
    ("access", "other", "tomorrow"),
    [
        ("access.log", "error.log", "access.log.2.gz"),
        ("access.log-20260104", "error.log", "access.log-20260105.gz"),
        ("web-2026-01-04.log", "web-2026-01-04-error.log", "web-2027-02-01.log"),
        ("2026-01-04-web.log", "2026-01-04-app.log", "2026-01-05-web.log"),
        ("u_ex260104.log", "app.log", "u_ex260105.log"),
        ("web-Mon.log", "app-Mon.log", "web-Tue.log"),
        ("2026/01/04/web.log", "2026/01/04/app.log", "2027/02/01/web.log"),
        ("web.log", "web.log.json", "web.log"),
        ("web[1]*?.log", "web1.log", "web[1]*?.log.1"),
    ],
)
def test_tomorrows_file_is_in_the_route_of_its_log_alone(access, other, tomorrow):
    formats = divide("/l/**", {f"/l/{access}": ACCESS, f"/l/{other}": JSON})
    assert formats(f"/l/{tomorrow}") == ["combined"]


def test_numbered_logs_of_two_kinds_are_kept_apart():
    formats = divide("/l/*", {"/l/job-1.log": ACCESS, "/l/job-2.log": JSON, "/l/job-2.log.1": JSON})
    assert [formats(f"/l/job-{n}.log.1") for n in (1, 2)] == [["combined"], ["json"]]


def test_a_new_site_is_covered_where_several_are_named_alike():
    sites = ("shop", "blog", "wiki")
    files = {f"/l/{e}.access.log": ACCESS for e in sites} | {"/l/shop.error.log": PLAIN}
    assert divide("/l/*", files)("/l/news.access.log") == ["combined"]


@pytest.mark.parametrize("glob", ["/l/**", "/l/*/*", "/l/**/*.log"])
def test_a_folder_of_one_kind_takes_new_logs_of_any_name(glob):
    formats = divide(glob, {"/l/sales/Januar 2026.log": JSON, "/l/web/access.log": ACCESS})
    assert formats("/l/sales/Februar 2026.log") == ["json"]
    assert formats("/l/web/blog.log") == ["combined"]
    assert formats("/l/web/core") == []


def test_a_folder_of_rotated_copies_is_left_to_each_logs_own_route():
    files = {"/l/web.log": ACCESS, "/l/old/web.log.1": ACCESS, "/l/app.log": JSON}
    assert "combined" not in divide("/l/**", files)("/l/old/app.log.1")


@pytest.mark.parametrize(
    ("access", "other", "tomorrow"),
    [
        ("a/web-{}.log", "a/{}-error.log", "a/web-error.log"),
        ("web/{}.log", "{}/error.log", "web/error.log"),
    ],
)
def test_a_new_log_that_resembles_two_kinds_is_in_one_route(access, other, tomorrow):
    names = ("shop", "blog", "wiki")
    files = {f"/l/{access.format(each)}": ACCESS for each in names}
    files |= {f"/l/{other.format(each)}": JSON for each in names}
    files |= {f"/l/{each}/motd": PLAIN for each in names}
    assert len(divide("/l/*/*", files)(f"/l/{tomorrow}")) == 1


def test_a_route_does_not_follow_anothers_log_as_a_rotated_copy(suggest):
    routes = suggest({"worker": ACCESS, "worker_2": JSON}).routes
    assert [(each["include"], each.get("exclude")) for each in routes.values()] == [
        (["worker"], ["worker_[0-9]*"]),
        (["worker_[0-9]*"], None),
    ]


def test_one_kind_shares_a_route_across_hosts_and_folders():
    one = {"/l/a/access.log": ACCESS, "/l/b/hits.log": ACCESS, "/l/a/app.log": JSON}
    other = {"/l/a/access.log": "", "/l/a/app.log": SYSLOG}
    formats = divide("/l/*/*", one, other)
    assert formats.routes == 3
    assert [formats(path, 1) for path in other] == [["combined"], ["syslog"]]


def test_json_with_other_fields_or_another_time_gets_its_own_route():
    files = {"/l/a.log": JSON, "/l/b.log": JSON.replace("}", ', "more": 1}')}
    assert divide("/l/*", files).routes == 1
    assert divide("/l/*", files | {"/l/c.log": '{"order": 1, "total": 2}\n'}).routes == 2
    epoch = JSON.replace('"2026-01-04T10:00:00Z"', "1767520800")
    assert divide("/l/*", files | {"/l/c.log": epoch}).routes == 2


def test_no_route_reaches_past_sources():
    files = {"/l/web-2026.log": ACCESS, "/l/app-2026.log": JSON}
    formats = divide("/l/*-2026*.log", files, beside=["/l/web-2025.log", "/l/web-2026.log.1"])
    assert formats("/l/web-2025.log") == formats("/l/web-2026.log.1") == []


def test_a_new_docker_container_is_covered():
    glob, path = "/d/*/*-json.log*", "/d/{0}/{0}-json.log".format
    assert divide(glob, {path(A): docker(JSON), path(B): docker(JSON)})(path(C)) == ["json"]
    formats = divide(glob, {path(A): docker(JSON), path(B): docker(ACCESS)})
    assert [formats(path(each)) for each in (A, B, C)] == [["json"], ["combined"], ["lines"]]


def test_a_new_pod_is_covered_on_any_node():
    one = {f"/p/shop_web-x1_{UID}1/nginx/0.log": cri(ACCESS)}
    other = {f"/p/shop_api-y2_{UID}2/api/0.log": cri(JSON)}
    formats = divide("/p/*/*/*.log*", one, other)
    assert formats(f"/p/shop_web-z3_{UID}3/nginx/4.log", 1) == ["combined"]
    assert formats(f"/p/shop_db-z3_{UID}3/db/0.log", 1) == ["lines"]


def test_the_links_of_kubernetes_are_covered():
    files = {f"/c/web-x1_shop_nginx-{A}.log": cri(ACCESS), f"/c/api-x_shop_api-{B}.log": cri(JSON)}
    formats = divide("/c/*.log", files)
    assert formats(f"/c/web-z9_shop_nginx-{C}.log") == ["combined"]
    assert formats(f"/c/db-z9_shop_db-{C}.log") == ["lines"]


def test_too_many_globs_are_refused():
    names = ("".join(chr(ord("k") + int(digit)) for digit in f"{n:03}") for n in range(400))
    files = {f"/l/{name}.log": (ACCESS, JSON)[n % 2] for n, name in enumerate(names)}
    with pytest.raises(Stop, match=r"^it takes over 300 globs to keep the kinds of log apart"):
        divide("/l/*", files)


def test_files_that_are_no_text_are_left_out_with_the_reason(suggest):
    packed = gzip.compress(ACCESS.encode())
    files = {"access.log": ACCESS, "access.log.2.gz": packed, "access.log.3.gz": packed[:-9]}
    files |= {"accounts": WTMP, "btmp": "", "lastlog": bytes(9000), "all.json": '[\n{"a": 1}\n]\n'}
    result = suggest(files | {"system": b"LPKSHHRH\x01\0\0\0", "motd": PLAIN, "mac": "a\rb\r"})
    assert result.routes == {
        "access": {
            "include": ["access.log*"],
            "exclude": ["access.log.3.gz"],
            "format": "combined",
        },
        "motd": {"include": ["motd*"], "format": "lines"},
    }
    for reason in (
        "is binary, and only text is read: accounts, btmp, lastlog",
        "is a gzip file without its end: access.log.3.gz",
        "is a systemd journal, and only text is read",
        "is one JSON array",
        "has lines that end in CR alone",
    ):
        assert f"CHECK: left out, since it {reason}" in result.comments


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "error: there is no file to sample"),
        (
            {"a.log": "", "b.log": "\n"},
            "error: there is no line to go by, since the logs are empty",
        ),
        ({"wtmp": WTMP}, "error: there is no file that can be loaded"),
    ],
)
def test_without_a_line_there_is_no_file(suggest, files, message):
    result = suggest(files)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines()[1].split(": /")[0] == message


def test_few_of_many_files_are_opened(suggest, monkeypatch):
    monkeypatch.setattr("headrace_harvester.suggest.survey.MOST_FILES", 60)
    files = {f"order-{n}.json": JSON for n in range(500)} | {"zz.log": ACCESS}
    result = suggest(files)
    assert result.stderr.splitlines()[0] == "local: 501 files in 501 logs, 60 sampled"
    assert [route["include"] for route in result.routes.values()] == [["*.json*"], ["zz.log*"]]

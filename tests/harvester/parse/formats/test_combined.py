import random

import pytest

from headrace_harvester.parse.formats import combined

TIME = "[01/Jul/2025:10:00:04 +0200]"
REQUEST = '"GET /a HTTP/1.1" 200 5 "-" "curl"'


@pytest.mark.parametrize("vhost", ["shop.example:443", "shop.example", "10.0.0.1:80", "[::1]:80"])
@pytest.mark.parametrize("client", ["192.0.2.1", "2001:db8::1", "192.0.2.1, 198.51.100.7"])
def test_a_virtual_host_in_front_is_kept(parse, vhost, client):
    line = f"{vhost} {client} - ann {TIME} {REQUEST}"
    [row] = parse(line, format="combined").rows
    assert (row["remote_addr"], row["remote_user"]) == (client, "ann")
    assert row["trailing_fields"] == f"vhost={vhost}"
    [row] = parse(line, format="combined", columns={"vhost": "text"}).rows
    assert (row["vhost"], row["trailing_fields"]) == (vhost, None)


@pytest.mark.parametrize("client", ["192.0.2.1, 198.51.100.7", "unknown, ::1, 10.0.0.1"])
def test_a_list_of_forwarded_addresses_stays_whole(parse, client):
    [row] = parse(f"{client} - - {TIME} {REQUEST}", format="combined").rows
    assert (row["remote_addr"], row["ident"], row["remote_user"]) == (client, None, None)


def test_a_virtual_host_before_an_absent_address_is_no_client(parse):
    [row] = parse(f"shop.example:443 - - - {TIME} {REQUEST}", format="combined").rows
    assert (row["remote_addr"], row["remote_user"]) == ("-", None)


def test_times_in_either_spelling_are_read_in_one_file(parse):
    times = [
        TIME,
        "[2025-07-01T10:00:04+02:00]",
        "2025-07-01T08:00:04Z",
        "[2025-07-01 10:00:04]",
        "[1/jul/2025:10:00:04.000 +0200]",
        "[01/Jul/2025 10:00:04]",
    ]
    data = "".join(f"::1 - - {time} {REQUEST}\n" for time in times)
    rows = parse(data, format="combined", timezone="Europe/Berlin").rows
    assert [row["timestamp"] for row in rows] == ["2025-07-01T08:00:04+00:00"] * len(times)


def test_a_format_of_ones_own_and_a_text_column_get_the_time_as_written(parse):
    columns = {
        "timestamp": {"type": "timestamp", "format": "%d/%b/%Y:%H:%M:%S %z"},
        "written": {"type": "text", "from": "timestamp"},
    }
    [row] = parse(f"::1 - - {TIME} {REQUEST}", format="combined", columns=columns).rows
    assert (row["timestamp"], row["written"]) == ("2025-07-01T08:00:04+00:00", TIME[1:-1])


def test_the_fast_path_equals_the_general_one():
    chance, compared = random.Random(1), 0
    for _ in range(20_000):
        line = list(f"::1 - ann {TIME} {REQUEST} x")
        for _ in range(2):
            line[chance.randrange(len(line))] = chance.choice(["", *' ",-[]a'])
        if fields := combined.regular_fields([text := "".join(line)]):
            general = combined._ANY.fullmatch(text).groups()
            assert [value for [value] in fields] == [*general, None], text
            compared += 1
    assert compared > 1000


def test_the_fast_path_reads_no_field_across_two_lines():
    line = f"::1 - ann {TIME} {REQUEST}"
    for cut in range(1, len(line)):
        halves = [line[:cut], line[cut:]]
        assert not combined.regular_fields([line, *halves, line]), halves
        assert not combined.regular_fields([*halves, f"{line}\n{line}"]), halves

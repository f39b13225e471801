import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace.errors import Stop
from headrace.suggest import Guess, Proposal, Suggestion, routes_file, shown


@given(st.text())
def test_any_text_stays_text_in_a_name_a_value_and_a_comment(text):
    guess = Guess(("columns", text), {text: [text]}, evidence=text, doubt=text)
    file = routes_file(Suggestion([Proposal(text, [text], [guess])], [text]))
    assert tomllib.loads(file) == {text: {"columns": {text: {text: [text]}}}}
    assert file.replace("\n", "").isprintable()


def test_a_guess_stands_below_its_evidence_and_its_doubt():
    guess = Guess("pattern", r"\d+", "It fits all lines.", "it may not fit the next")
    assert routes_file(Suggestion([Proposal("app", ["Two files."], [guess])])) == (
        "# Two files.\n[app]\n# It fits all lines.\n# CHECK: it may not fit the next\n"
        "pattern = '\\d+'\n"
    )


def test_no_route_is_an_error_and_no_empty_file(capsys):
    with pytest.raises(Stop, match=r"^there is no route to suggest\nAll is binary\.$"):
        Suggestion([], ["All is binary."]).print()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("password", "hunter2", "********"),
        ("wifi.apiKey", 1234, "********"),
        ("config", {"ssid": "home", "psk": ["a"]}, '{"ssid":"home","psk":********}'),
        ("url", "/login?user=ann&pwd=hunter2&x=1", "'/login?user=ann&pwd=********&x=1'"),
        ("header", "Authorization: Bearer abc", "'Authorization: Bearer ********'"),
        ("dsn", "postgres://ann:hunter2@db/x", "'postgres://ann:********@db/x'"),
        ("note", "paid with 4111 1111 1111 1111", "'paid with ********'"),
        ("k", "a3f9c1d27b6e4f08a3f9c1d27b6e4f08", "'********'"),
        ("url", "/map?key=abc&sig=def&z=3", "'/map?key=********&sig=********&z=3'"),
        ("cmd", "mysql --password hunter2 -h db", "'mysql --password ******** -h db'"),
        ("cmd", "curl -u ann:hunter2 shop", "'curl -u ann:******** shop'"),
        ("sql", "ALTER ROLE a PASSWORD 'x y'", "'ALTER ROLE a PASSWORD ********'"),
        ("sql", "USER a IDENTIFIED BY 'x y'", "'USER a IDENTIFIED BY ********'"),
        ("line", "the password is hunter2", "'the password is ********'"),
        ("line", "Failed password for ann", "'Failed password for ann'"),
        ("passengers", 3, "3"),
        ("time", 1782892800123, "1782892800123"),
        ("topic", "zigbee2mqtt/0x00158d0001a2b3c4", "'zigbee2mqtt/0x00158d0001a2b3c4'"),
        ("line", "a\x1b[2J", r"'a\x1b[2J'"),
    ],
)
def test_what_looks_like_a_secret_is_not_quoted(name, value, expected):
    assert shown(name, value) == expected

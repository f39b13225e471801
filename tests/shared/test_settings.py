import ssl
from contextlib import suppress
from typing import ClassVar

import hypothesis
import pytest
from click.testing import CliRunner
from hypothesis import strategies as some

from headrace.cli.program import Program
from headrace.errors import BadSettings
from headrace.redaction import redact
from headrace.settings import (
    DaemonSettings,
    Duration,
    Endpoint,
    Environment,
    Share,
    ShareSetting,
    Size,
    TimeZone,
    setting,
)
from headrace.settings.envfile import read_env_file


class Web(Endpoint):
    default_ports: ClassVar = {"http": 80, "https": 443}
    several_nodes = True


class Sample(DaemonSettings):
    prefix = "T_"

    web: Web = setting(..., "the web server")
    wait: Duration = setting("1s", "A wait")
    room: Size = setting("1MiB", "A size")
    zone: TimeZone = setting("UTC", "A zone")
    share: ShareSetting = setting("0/1", "A share")


def load(**variables):
    given = {"web_url": "https://host"} | variables
    return Environment({f"T_{name.upper()}": str(given[name]) for name in given}).load(Sample)


def problems(**variables):
    with pytest.raises(BadSettings) as error:
        load(**variables)
    return dict(line.split(": ", 1) for line in str(error.value).splitlines())


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("wait", "500ms", 0.5),
        ("wait", " 1.5 H ", 5400),
        ("wait", "", 1),
        ("room", "64MiB", 64 * 2**20),
        ("room", "2gb", 2 * 10**9),
        ("room", "1000", 1000),
        ("http_port", "OFF", None),
        ("http_port", "80", 80),
        ("log_level", "DEBUG", "debug"),
        ("share", "1/3", Share(1, 3)),
    ],
)
def test_values_are_read_as_users_type_them(name, text, value):
    assert getattr(load(**{name: text}), name) == value


def test_all_mistakes_are_reported_together_by_variable():
    found = problems(web_url="", wait="5000", room="1,5MB", zone="berlin", share="2/2", http_port=0)
    assert set(found) == {"T_WEB_URL", "T_WAIT", "T_ROOM", "T_ZONE", "T_SHARE", "T_HTTP_PORT"}
    assert "Europe/Berlin" in found["T_ZONE"]


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_file_gives_the_value_less_one_newline(tmp_path, ending):
    (tmp_path / "secret").write_bytes(f" p$w\\ {ending}".encode())
    assert load(web_password_file=tmp_path / "secret").web.credentials == (None, " p$w\\ ")


def test_a_value_given_twice_or_in_a_missing_file_is_one_mistake(tmp_path):
    assert "given twice" in problems(wait="1s", wait_file=tmp_path)["T_WAIT"]
    assert "No such file" in problems(web_url="", web_url_file=tmp_path / "no")["T_WEB_URL"]


def test_a_misspelt_name_gets_the_nearest_real_one():
    given = dict.fromkeys(["T_WEB_ULR", "t_wait", "T_ROOM_FILE", "OTHER"], "x")
    assert dict(Environment(given).strangers(Sample)) == {
        "T_WEB_ULR": "T_WEB_URL",
        "t_wait": "T_WAIT",
    }


@pytest.mark.parametrize(
    "password", ["p@ss", "a/b/c", "ha#sh", "$HOME", "wh?at", "1234/x@y:z", "a b c"]
)
def test_a_password_may_stand_in_the_url_as_it_is(password):
    url = f"https://ann:{password}@host:8443/base"
    web = load(web_url=url).web
    assert (web.credentials, str(web.address)) == (("ann", password), "https://host:8443/base")
    assert password not in redact(url) + repr(web) + repr(web.address)


@pytest.mark.parametrize("password", ["a+b", "ha#sh", "a/b$c", "a=b"])
def test_a_password_may_stand_in_the_query_as_it_is(password):
    web = load(web_url=f"https://host/?user=ann&password={password}").web
    assert (web.credentials, web.address.query) == (("ann", password), {})


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:z z@host", "https://ann:********@host"),
        ("https://ann@corp:zz@a,https://b", "https://ann@corp:********@a, https://b"),
        ("https://zz@host:1", "https://********@host:1"),
        ("https://zz:@host", "https://********@host"),
        ("https://zz/z+z@zz=@a,https://zz@b", "https://********@a, https://********@b"),
        ("https://host?password=zz", "https://host?password=********"),
        ("https://host?password=z%40z&zz", "https://host?password=********"),
        ("https://host/mqtt?zz-token", "https://host/mqtt?********"),
        ("https://host?sslmode=require&token=zz", "https://host?sslmode=require&token=********"),
        ("https://host:1/db?sslmode=require", "https://host:1/db?sslmode=require"),
        ("ann:zz@host", "********"),
        ("https://ann:zz", "********"),
        ("host=db password=zz", "********"),
        ("jdbc:https://host?user=ann&password=zz", "********"),
    ],
)
def test_settings_shows_no_secret_of_a_url(url, shown):
    commands = Program("test", f"{__name__}:Sample", "A test.")._group
    result = CliRunner().invoke(commands, ["settings"], env={"T_WEB_URL": url})
    assert f"T_WEB_URL={shown}\n" in result.stdout
    assert "zz" not in result.output
    misplaced = CliRunner().invoke(commands, ["settings"], env={"T_WEB_URL_FILE": url})
    assert (misplaced.exit_code, "zz" in misplaced.output) == (78, False)


def test_a_short_password_in_json_is_masked():
    assert redact('[{"ssh_password": "z\\"z"}]') == '[{"ssh_password": "********"}]'


def test_a_token_in_a_url_is_masked_in_any_text():
    text = "mqtt://zz@host:1883 failed, as did sftp://ann@host/a and https://host/@ann"
    assert redact(text) == text.replace("zz", "********")


def test_a_url_may_be_percent_encoded_and_name_several_nodes():
    web = load(web_url="https://ann:p%40ss@a, https://[::1]:1", web_user="bob").web
    assert web.credentials == ("bob", "p@ss")
    assert [str(each) for each in web.addresses] == ["https://a:443", "https://[::1]:1"]


@pytest.mark.parametrize(
    "url",
    ["ann:hunter2@host", "https://ann:hunter2@", "https://ann:hunter2", "https://h/?u=hunter2@x"],
)
def test_a_wrong_url_is_refused_without_being_shown(url):
    assert "hunter2" not in problems(web_url=url)["T_WEB_URL"]


def test_certificates_are_pem_or_a_path(certificates):
    key = certificates.client_key.read_text()
    web = load(
        web_tls_ca=certificates.ca, web_tls_cert=certificates.client_cert, web_tls_key=key
    ).web
    context = web.tls_context()
    assert (context.check_hostname, len(context.get_ca_certs())) == (True, 1)
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT


def test_wrong_certificates_name_their_variable(certificates):
    assert set(problems(web_tls_ca=__file__)) == {"T_WEB_TLS_CA"}
    pair = {"web_tls_cert": certificates.client_cert, "web_tls_key": certificates.server_key}
    assert set(problems(**pair)) == {"T_WEB_TLS_KEY"}
    assert "https://" in problems(web_url="http://h", web_tls_ca=certificates.ca)["T_WEB_URL"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("A=p$w#d\\n", "p$w#d\\n"),
        ("A=#first", "#first"),
        ("\ufeff# note\r\n\r\nexport A = x y  # why\r\n", "x y"),
        ('A="\\bword\\b ${B} # kept" # cut', "\\bword\\b ${B} # kept"),
        ('A=\'{"a":\n  "int"}\'\n', '{"a":\n  "int"}'),
        ('A={"a": "int"}', '{"a": "int"}'),
        ('A="{"a": "int"}"', '{"a": "int"}'),
        ("A=", ""),
        ("A=пароль=", "пароль="),
    ],
)
def test_an_env_file_keeps_every_character(tmp_path, text, value):
    (tmp_path / "env").write_bytes(text.encode())
    assert read_env_file(tmp_path / "env") == {"A": value}


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"A=1\nB: 2", "line 2"), (b"A='open\nB=2", "line 1"), ("A=1".encode("utf-16"), "UTF-8")],
)
def test_a_broken_env_file_says_where(tmp_path, content, message):
    (tmp_path / "env").write_bytes(content)
    with pytest.raises(BadSettings, match=message):
        read_env_file(tmp_path / "env")


repeatable = hypothesis.settings(deadline=None, derandomize=True, database=None, max_examples=200)
env_text = some.text("Aa1 \t=#$\\'\"{}é\n", max_size=12)


@repeatable
@hypothesis.given(values=some.lists(env_text.map(lambda text: text.replace("'", "")), max_size=4))
def test_any_quoted_value_comes_out_of_an_env_file_as_it_went_in(tmp_path_factory, values):
    wanted = {f"V{number}": value for number, value in enumerate(values)}
    path = tmp_path_factory.getbasetemp() / "quoted.env"
    path.write_text("".join(f"{name}='{value}' # why\n" for name, value in wanted.items()))
    assert read_env_file(path) == wanted


@repeatable
@hypothesis.given(text=env_text)
def test_noise_in_an_env_file_is_an_error_or_leaves_its_neighbours_alone(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "noise.env"
    path.write_text(f"FIRST=1\nA={text}\nLAST=2\n")
    with suppress(BadSettings):
        variables = read_env_file(path)
        assert (variables["FIRST"], variables["LAST"]) == ("1", "2")


def test_each_key_belongs_to_one_share():
    holders = [[n for n in range(3) if Share(n, 3).holds(f"key{k}")] for k in range(300)]
    assert {tuple(each) for each in holders} == {(0,), (1,), (2,)}

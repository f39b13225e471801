import pytest
from click.testing import CliRunner

from headrace.errors import BadSettings
from headrace.settings import Environment
from headrace_harvester.cli import main
from headrace_harvester.settings import SourceSettings


def hosts(sources):
    return Environment({"HARVESTER_SOURCES": sources}).load(SourceSettings).hosts


@pytest.mark.parametrize(
    ("url", "name", "user", "password", "glob"),
    [
        ("sftp://u@Web1/var/log/a?.log", "web1", "u", None, "var/log/a?.log"),
        ("sftp://u@h:2222/C:/my%20logs/", "h:2222", "u", None, "C:/my logs/*"),
        ("sftp://u:p@s/s#$@h:22/a/**", "h", "u", "p@s/s#$", "a/**/*"),
        ("sftp://u@h:23/logs/a@b/x", "h:23", "u", None, "logs/a@b/x"),
        ("sftp://ann@corp@[::1]:23/x", "[::1]:23", "ann@corp", None, "x"),
    ],
)
def test_urls(url, name, user, password, glob):
    [host] = hosts(url)
    assert (host.name, host.server.user, host.server.password) == (name, user, password)
    assert host.globs == [tuple(glob.split("/"))]


def test_camels_options_are_refused_with_their_translation():
    with pytest.raises(BadSettings, match=r"write sftp://u@h/var/log/epf_perf\.log\* ") as error:
        hosts("sftp://u@h//var/log?include=epf_perf.log.*&password=hunter22&noop=true")
    assert "hunter22" not in str(error.value)


def test_one_host_cannot_have_two_users():
    why = "HARVESTER_SOURCES: h has one connection, so give its sources the same settings"
    with pytest.raises(BadSettings, match=f"^{why}$"):
        hosts("sftp://a@h/x sftp://b@h/y")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SOURCES", "sftp://u:open sesame1@h/x"),
        ("SOURCES", "u:sesame2@h/x"),
        ("SOURCES", "sftp://u:sesame3/x"),
        ("SOURCES", '[{"url": "sftp://u@h/x", "ssh_key": "sesame4"}]'),
        ("SOURCES", '[{"url": "sftp://u@h/x", "ssh_pass": "sesame5"}]'),
        ("SSH_JUMP", "u:sesame6@h/"),
    ],
)
def test_a_secret_in_a_mistyped_setting_is_not_shown(name, value):
    result = CliRunner().invoke(main._group, ["settings"], env={f"HARVESTER_{name}": value})
    assert (result.exit_code, "sesame" in result.output) == (78, False)


def test_include_narrows_each_host_or_one():
    def included(text):
        given = {"HARVESTER_SOURCES": "sftp://u@a/l/* sftp://u@b:23/l/*", "HARVESTER_INCLUDE": text}
        return {host.name: host.included for host in Environment(given).load(SourceSettings).hosts}

    assert included("x*, sftp://a/l/y%20z") == {
        "a": [("**", "x*"), ("l", "y z")],
        "b:23": [("**", "x*")],
    }
    assert included("sftp://b:23/l/y") == {"b:23": [("l", "y")]}
    with pytest.raises(BadSettings, match=r"^HARVESTER_INCLUDE: SOURCES has no host b$"):
        included("sftp://b/l/y")

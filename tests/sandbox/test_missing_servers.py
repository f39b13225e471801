"""What `make test-servers` says of a server that it can't download, or can't start."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from headrace_sandbox.packages import installed
from headrace_sandbox.process import make_scratch, remove_scratch

pytestmark = pytest.mark.servers


@pytest.fixture
def cache():
    """An empty cache, which the servers' user can enter."""
    folder = make_scratch("cache")
    folder.chmod(0o755)
    yield folder
    remove_scratch(folder)


@pytest.fixture
def offline(proxy, mosquitto):
    """Variables that send every download to a proxy that is down."""
    down = proxy(mosquitto.url)
    down.refuse()
    url = f"http://127.0.0.1:{down.port}"
    return {"HTTPS_PROXY": url, "https_proxy": url, "NO_PROXY": "", "no_proxy": ""}


def lend(cache, package):
    (cache / installed(package).name).symlink_to(installed(package))


def run_tests(cache, selection, **variables):
    file = Path(__file__).with_name("test_servers.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "", "-k", selection, file],
        env=os.environ | {"HEADRACE_CACHE": str(cache)} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout


def not_downloaded(output):
    return re.findall(r"^SKIPPED \[\d+\] \S+ (\S+) could not be downloaded: ", output, re.MULTILINE)


def test_conda_forge_out_of_reach_is_a_named_skip(cache, offline):
    code, output = run_tests(cache, "echoes and (rabbitmq or hivemq)", **offline)
    assert (code, sorted(not_downloaded(output))) == (0, ["java", "rabbitmq"]), output


def test_maven_out_of_reach_is_a_named_skip(cache):
    lend(cache, "java")
    code, output = run_tests(cache, "echoes and artemis", MAVEN_ARGS="--offline")
    artemis = "org.apache.activemq:apache-artemis:2.40.0:tar.gz:bin"
    assert (code, not_downloaded(output)) == (0, [artemis]), output


def test_a_server_of_the_quick_tests_is_never_skipped(cache, offline):
    code, output = run_tests(cache, "loopback_alone and couchdb", **offline)
    assert (code, not_downloaded(output)) == (1, []), output
    assert "NotDownloaded: couchdb could not be downloaded: " in output


def test_a_server_that_cannot_start_is_a_failure(cache):
    lend(cache, "openssh")
    broken = cache / installed("rclone").name
    (broken / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("false"), broken / "bin/rclone")
    (broken / ".complete").touch()

    code, output = run_tests(cache, "serves_its_folder and rclone")

    assert (code, not_downloaded(output)) == (1, []), output
    assert "ServerFailed: Rclone did not start:" in output

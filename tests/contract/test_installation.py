"""Each daemon, installed away from the checkout with its own extra alone, does its job."""

import sys
import zipfile

import pytest

from tests.contract.installing import ROOT, call, install


@pytest.fixture
def origin():
    """The repository. `test_two_commands.py` installs the wheel."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+file://localhost{ROOT}"  # older versions of pip want a host


def test_the_wheel_holds_the_library_and_the_services_alone(wheel):
    folders = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in folders if not name.endswith(".dist-info")} == {
        "headrace",
        "headrace_writer",
        "headrace_harvester",
        "headrace_enricher",
    }


async def test_an_installed_daemon_does_its_job(job, origin, daemon, tmp_path):
    installed = daemon(job.name, scripts=install(job.name, origin, tmp_path), **job.settings)
    if job.name == "writer":  # the broker keeps messages only for a session that exists
        assert (await installed.run("run", "--once")).code == 0
    job.feed()
    assert (await installed.run("run", "--once")).code == 0
    assert await job.is_done()


@pytest.mark.parametrize("name", ["writer", "harvester", "enricher"])
def test_the_commands_are_declared_without_the_libraries_that_are_slow_to_import(name):
    program = f"import sys, headrace_{name}.cli; print(*sys.modules)"
    imported = set(call(sys.executable, "-c", program).split())
    assert imported & {"click", "asyncio", "pydantic", "structlog"} == {"click"}


@pytest.mark.parametrize("name", ["writer", "harvester"])
def test_the_work_does_not_wait_for_the_http_server_or_for_rich_to_be_imported(name):
    modules = f"headrace.cli.launcher, headrace_{name}.pipeline"
    program = f"import sys, {modules}; print(*sys.modules); import rich.progress"
    assert set(call(sys.executable, "-c", program).split()) & {"aiohttp", "rich"} == set()

"""Each command in these pages of the manual prints what the page shows below it."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
NAMES = ("mapping.md", "payloads.md", "patterns.md", "log-formats.md", "containers.md")
PAGES = "".join((DOCS / name).read_text() for name in NAMES)
EXAMPLES = re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", PAGES, re.DOTALL)


def test_each_command_has_its_output():
    assert len(EXAMPLES) == PAGES.count("```sh") > 0


@pytest.mark.parametrize(("command", "shown"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example(command, shown):
    env = {"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}"}
    result = subprocess.run(
        ["sh", "-c", command], env=env, capture_output=True, text=True, check=False
    )
    assert result.stdout + result.stderr == shown

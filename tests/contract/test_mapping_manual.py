"""Each command in the manual's page on mappings prints what the page shows below it."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/mapping.md").read_text()
EXAMPLES = re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", PAGE, re.DOTALL)


def test_each_command_has_its_output():
    assert len(EXAMPLES) == PAGE.count("```sh") > 0


@pytest.mark.parametrize(("command", "shown"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example(command, shown):
    env = {"PATH": f"{sysconfig.get_path('scripts')}:{os.defpath}"}
    result = subprocess.run(
        ["sh", "-c", command], env=env, capture_output=True, text=True, check=False
    )
    assert result.stdout + result.stderr == shown

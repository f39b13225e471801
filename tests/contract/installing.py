"""Installs a daemon away from the checkout, with its own extra alone."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def call(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install(name, origin, folder):
    """Returns the folder of its command."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    call(
        *(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install"),
        *("--no-compile", "--constraint", ROOT / f"deploy/locks/{name}.txt"),
        f"headrace[{name}] @ {origin}",
        cwd=folder,
    )
    return folder / "bin"

import json
import os
import subprocess

import pytest
import yaml

from headrace_sandbox.packages import installed
from headrace_sandbox.promtool import find_promtool
from headrace_sandbox.reference import ROOT


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def compose(tmp_path):
    """`compose(text, *names)` gives the services as Compose sees them when .env holds the text."""

    def services(env="", *names, options=()):
        (tmp_path / ".env").write_text(env)
        program = installed("docker-compose") / "bin/docker-compose"
        arguments = [*options, "--env-file", tmp_path / ".env", "config", "--format=json", *names]
        text = output_of(program, *arguments, cwd=ROOT, env={"PATH": os.defpath})
        found = json.loads(text.replace("$$", "$"))["services"]  # `config` escapes each $ again
        for variables in (each.get("environment", {}) for each in found.values()):
            for name in [name for name, value in variables.items() if not value]:
                del variables[name]  # an empty one counts as unset
        return found

    return services


@pytest.fixture(scope="session")
def promtool():
    program = find_promtool() or pytest.skip("promtool is not on the PATH, and there is no apt")
    return lambda *arguments, **options: output_of(program, *arguments, **options)


@pytest.fixture(scope="session")
def stateful_sets():
    """What kustomize builds, by daemon."""
    text = output_of(installed("kustomize") / "bin/kustomize", "build", ROOT / "deploy/kubernetes")
    return {
        each["metadata"]["name"].removeprefix("headrace-"): each["spec"]
        for each in yaml.safe_load_all(text)
        if each["kind"] == "StatefulSet"
    }

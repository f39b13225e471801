import json
import tomllib

import pytest
from click.testing import CliRunner

from headrace_harvester.cli import main
from tests.harvester.suggest.support import put


def _invoke(arguments, settings, **more):
    env = {f"HARVESTER_{name.upper()}": str(value) for name, value in settings.items()}
    return CliRunner().invoke(main._group, list(map(str, arguments)), env=env, **more)


@pytest.fixture
def suggest(tmp_path):
    """Runs `suggest` on a folder of these files. Gives the result, with its TOML as `.routes`."""

    def run(files, *arguments, stdin=None, **settings):
        put(tmp_path / "logs", files)
        result = _invoke(["suggest", *(arguments or [tmp_path / "logs"])], settings, input=stdin)
        result.routes = tomllib.loads(result.stdout)
        result.comments = " ".join(
            line[2:] for line in result.stdout.splitlines() if line.startswith("# ")
        ).replace(f"{tmp_path}/logs/", "")
        return result

    return run


@pytest.fixture
def read(suggest, tmp_path):
    """The route that is suggested for one log, and the rows that `parse` then makes of it."""

    def run(content, **settings):
        suggested = suggest({"app.log": content}, **settings)
        assert suggested.exit_code == 0, suggested.output
        [route] = suggested.routes.values()
        arguments = ["parse", "-o", "json", tmp_path / "logs/app.log"]
        parsed = _invoke(arguments, settings | {"routes": suggested.stdout})
        assert parsed.exit_code == 0, parsed.output
        suggested.route = route
        suggested.rows = [json.loads(line) for line in parsed.stdout_bytes.splitlines()]
        suggested.rejects = [e for e in parsed.stderr.splitlines() if e.startswith("reject")]
        return suggested

    return run

"""Writes the files that follow from the daemons' settings and metrics."""

import textwrap
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from prometheus_client.metrics import MetricWrapperBase

from headrace.runtime.series import Family
from headrace.settings import DaemonSettings
from headrace.settings.model import Variable
from headrace_enricher.settings import EnricherSettings
from headrace_harvester.settings import HarvesterSettings
from headrace_writer.settings import WriterSettings

ROOT = Path(__file__).parents[3]
MODELS: dict[str, type[DaemonSettings]] = {
    "writer": WriterSettings,
    "harvester": HarvesterSettings,
    "enricher": EnricherSettings,
}

_NOTICE = "Generated from the code by `make docs`."
_LONGEST_DEFAULT_IN_A_TABLE = 40

_SETTINGS_OPENING = r"""
Each daemon reads environment variables with its own prefix. `headrace-writer settings` prints the
writer's with their present values and secrets masked, and the other daemons do likewise.

- An empty variable counts as unset.
- Any `NAME` can be given as `NAME_FILE`, the path of a file that holds the value. One final newline
  is dropped. Giving both is an error.
- A [routes file](routes.md) gives one process many sets of these settings. There `TABLE` and
  `ES_INDEX` are ignored: a route fills the table or index that it names, or else the one that has
  its own name.
- `--env-file FILE` reads variables from a file, and leaves `$` and `\` as they are. The environment
  wins over the file.
- Durations need a unit (`500ms`, `10s`, `5m`, `2h`, `7d`), and sizes take one (`512KiB`, `2GB`).
- Wrong settings are reported together, by name, with exit code 78. An unknown variable with the
  prefix gets a warning that names the nearest real one.
"""

_METRICS_OPENING = """
Each daemon serves these at `/metrics` on its `HTTP_PORT`, beside the standard `process_*` and
`python_*` series. All but `headrace_tasks` and `headrace_build_info` also have the label `route`,
which is empty without a [routes file](routes.md). [Operations](operations.md#monitoring)
covers the dashboard and the alerts. A back end is any server that a daemon reads from or writes to.
"""

_ENV_OPENING = """\
# Copy this file to .env, and remove the # before each variable that you set.
# Put a value in 'single quotes' if it holds $, # or a line break: Compose expands $ elsewhere.
#
# A daemon uses the sample servers until you name one of its servers or a routes file here. From
# then on it gets no sample setting at all. Start it alone with: docker compose up --no-deps writer

# Ports that the sample servers publish on 127.0.0.1
#GRAFANA_PORT=3000
#PROMETHEUS_PORT=9090
#MOSQUITTO_PORT=1883
#CRATEDB_PORT=4200
#ELASTICSEARCH_PORT=9200
#COUCHDB_PORT=5984"""

# In a container these are fixed by the image, the published ports and the spool's volume.
_LEAVE_ALONE = {
    "HTTP_HOST": "Leave it unset under Compose: the image listens on all of its interfaces",
    "HTTP_PORT": "Leave it unset under Compose: Prometheus and the published port expect it",
    "ROUTES": "The routes as TOML. Or set ROUTES_FILE to a path on this machine, which is mounted",
    "STATE_DIR": "Leave it unset under Compose: the spool's volume is at /var/lib/headrace",
}


def files() -> dict[Path, str]:
    """Each generated file, and what it should hold."""
    pages = {
        "docs/settings.md": _settings_page(),
        "docs/metrics.md": _metrics_page(),
        ".env.example": _env_example(),
    }
    pages |= {f"deploy/compose/{name}.names.env": _names(model) for name, model in MODELS.items()}
    return {ROOT / path: "\n".join(lines) + "\n" for path, lines in pages.items()}


def _variables(model: type[DaemonSettings]) -> list[Variable]:
    """Those of its servers first, and those that every daemon has last."""
    servers = {variable.path[0] for variable in model.variables() if variable.required}
    common = {variable.name for variable in DaemonSettings.variables()}
    return sorted(model.variables(), key=lambda v: (v.path[0] not in servers, v.name in common))


def _settings_page() -> Iterator[str]:
    yield f"# Settings\n\n<!-- {_NOTICE} -->\n{_SETTINGS_OPENING.rstrip()}"
    for daemon, model in MODELS.items():
        yield f"\n## {daemon.title()}\n"
        variables = {model.prefix + variable.name: variable for variable in _variables(model)}
        yield from _table(
            ("Variable", "Default", "Meaning"),
            ((f"`{name}`", _default(each), each.meaning) for name, each in variables.items()),
        )
        for name, variable in variables.items():
            if _is_long(variable):
                yield f"\nThe default of `{name}`:\n\n```json\n{variable.default}\n```"


def _is_long(variable: Variable) -> bool:
    return len(variable.default or "") > _LONGEST_DEFAULT_IN_A_TABLE


def _default(variable: Variable) -> str:
    if variable.required:
        return "**required**"
    if _is_long(variable):
        return "below"
    return f"`{variable.default}`" if variable.default else ""


def _metrics_page() -> Iterator[str]:
    yield f"# Metrics\n\n<!-- {_NOTICE} -->\n{_METRICS_OPENING.rstrip()}"
    packages = {"All daemons": "headrace.runtime"} | {
        name.title(): f"headrace_{name}" for name in MODELS
    }
    listed: set[MetricWrapperBase] = set()
    for title, package in packages.items():
        names = vars(import_module(f"{package}.metrics")).values()
        members = [each.metric if isinstance(each, Family) else each for each in names]
        own = [m for m in members if isinstance(m, MetricWrapperBase) and m not in listed]
        listed.update(own)
        yield f"\n## {title}\n"
        yield from _table(("Metric", "Type", "Labels", "Meaning"), map(_metric_row, own))


def _metric_row(metric: MetricWrapperBase) -> tuple[str, ...]:
    [family] = metric.describe()
    name = family.name + ("_total" if family.type == "counter" else "")
    labels = ", ".join(f"`{label}`" for label in metric._labelnames if label != "route")
    return f"`{name}`", family.type, labels, family.documentation


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    for row in (headings, ["---"] * len(headings), *rows):
        cells = (cell.replace("|", r"\|").replace("<", r"\<").replace("~", r"\~") for cell in row)
        yield f"| {' | '.join(cells)} |"


def _env_example() -> Iterator[str]:
    yield f"# {_NOTICE}\n{_ENV_OPENING}"
    for daemon, model in MODELS.items():
        yield f"\n\n### {daemon.title()}"
        for variable in _variables(model):
            about = _LEAVE_ALONE.get(variable.name, variable.meaning)
            about += ". Required with your own servers" * variable.required
            value = variable.default or ""
            yield ""
            yield from (f"# {line}" for line in textwrap.wrap(about, 98))
            quoted = f"'{value}'" if set(value) & set('$# "') else value
            yield f"#{model.prefix}{variable.name}={quoted}"


def _names(model: type[DaemonSettings]) -> Iterator[str]:
    yield f"# {_NOTICE}"
    yield "# Compose passes on each of these that .env or the shell sets."
    for variable in _variables(model):
        yield f"{model.prefix}{variable.name}"
        yield f"{model.prefix}{variable.name}_FILE"

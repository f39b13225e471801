"""The three daemons at work, as Prometheus, the dashboard and a reader of the logs see them."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from headrace_sandbox.process import Child
from headrace_sandbox.reference import ROOT
from headrace_sandbox.servers import Prometheus
from headrace_sandbox.traffic import companies, logs
from tests.support import eventually

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/headrace.json").read_text())
QUERIES = [
    target["expr"].replace("$__rate_interval", "1m")
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
]
WRITTEN = "headrace_records_written_total"
ROUTES = ["first", "second"]


@pytest.fixture
def traffic(tmp_path):
    children, log = [], tmp_path / "traffic.log"

    def start(*arguments):
        command = [sys.executable, "-m", "headrace_sandbox", "traffic", *arguments]
        children.append(Child(command, stdout=log, stderr=log))

    yield start
    for child in children:
        child.kill()


@pytest.fixture
async def daemons(mosquitto, sshd, couchdb, es_url, pg, name, daemon, traffic):
    families = list(companies.families(5))
    companies.load_couch(couchdb.url, name, companies.documents(families))
    companies.load_index(es_url, name, companies.with_markers(families))
    traffic("boxes", "--mqtt-url", mosquitto.url, "--topic", name)
    traffic("logs", "--folder", sshd.root, "--rotate-at", "200000")
    stores = ["--couch-url", couchdb.url, "--database", name, "--es-url", es_url, "--index", name]
    traffic("companies", *stores)
    writer = daemon(
        "writer",
        mqtt_url=mosquitto.url,
        mqtt_topics=f"{name}/#",
        db_url=pg.url,
        routes="".join(f'[{route}]\ntable = "{pg.table}_{route}"\n' for route in ROUTES),
    )
    harvester = daemon(
        "harvester",
        sources=sshd.source(f"{logs.NAME}*"),
        ssh_key_file=sshd.client_key,
        ssh_known_hosts=sshd.known_hosts,
        db_url=pg.url,
        table=f"{pg.table}_logs",
        poll_interval="500ms",
    )
    enricher = daemon(
        "enricher",
        couch_url=couchdb.url,
        couch_db=name,
        es_url=es_url,
        es_index=name,
        interval="500ms",
    )
    return [await each.start() for each in (writer, harvester, enricher)]


async def writes_more(daemon, records):
    goal = await daemon.metric(WRITTEN) + records
    await eventually(lambda: daemon.metric(WRITTEN), lambda written: written >= goal)


async def test_every_panel_has_data_by_route_while_the_logs_stay_quiet(daemons, serve, promtool):
    prometheus = serve(Prometheus({f"headrace-{each.name}": [each.port] for each in daemons}))
    for each in daemons:
        await writes_more(each, 60)
    await eventually(lambda: daemons[2].metric("headrace_sweep_passes_total"), lambda n: n > 1)
    opening_lines = [each.output for each in daemons]

    def routes_in(query, chosen=".*"):
        found = prometheus.query(query.replace("$route", chosen))
        return {each["metric"].get("route", "") for each in found if each["value"][1] != "NaN"}

    await eventually(lambda: [query for query in QUERIES if not routes_in(query)], [])
    for query in filter(lambda query: "$route" in query, QUERIES):
        if routes_in(query) != {""}:  # it covers the writer
            await eventually(lambda query=query: routes_in(query) - {""}, set(ROUTES))
        assert routes_in(query, "second") <= {"second", ""}
    [tiles] = [panel["targets"][0] for panel in DASHBOARD["panels"] if panel["title"] == "Routes"]
    states = prometheus.query(tiles["expr"].replace("$route", ".*"))
    assert {
        (*map(each["metric"].get, ("daemon", "route")), each["value"][1]) for each in states
    } == {
        *(("writer", route, "0") for route in ROUTES),
        ("harvester", None, "0"),
        ("enricher", None, "0"),
    }
    for each, records in zip(daemons, (300, 500, 100), strict=True):
        await writes_more(each, records)
    assert [each.output for each in daemons] == opening_lines
    assert not prometheus.query('ALERTS{alertstate="firing"}')

    # A misspelt metric would leave an alert silent for good, and pass its unit test.
    alerts = (ROOT / "deploy/prometheus/alerts.yml").read_text()
    alerts += "".join(
        f" headrace_{n}" for n in re.search(r"headrace_\((.*)\)", alerts)[1].split("|")
    )
    assert not [name for name in re.findall(r"headrace_\w+", alerts) if not prometheus.query(name)]

    reference = (ROOT / "docs/metrics.md").read_text()
    for each in daemons:
        _, text = await each.get("/metrics")
        promtool("check", "metrics", input=text)
        names = re.findall(r"(?m)^# TYPE (headrace_\w+)", text)
        assert not [name for name in names if f"`{name}`" not in reference]


def test_a_panel_that_follows_the_choice_of_routes_names_the_route():
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    for target in targets:
        is_of_routes = "headrace_" in target["expr"]
        assert ("$route" in target["expr"], "{{route}}" in target["legendFormat"]) == (
            is_of_routes,
            is_of_routes,
        ), target


def test_grafana_finds_the_dashboard_and_its_data_source(compose):
    grafana = compose()["grafana"]
    mounts = {volume["target"]: volume["source"] for volume in grafana["volumes"]}
    [provider] = yaml.safe_load((ROOT / "deploy/grafana/provider.yml").read_text())["providers"]
    [source] = yaml.safe_load((ROOT / "deploy/grafana/datasource.yml").read_text())["datasources"]
    folder = provider["options"]["path"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert home == f"{folder}/headrace.json"
    assert mounts[folder] == str(ROOT / "deploy/grafana/dashboards")
    used = {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel}
    assert used == {source["uid"]}


async def test_an_outage_is_two_log_lines_and_leaves_the_container_healthy(
    mosquitto, pg, proxy, daemon, name, traffic
):
    def healthcheck(path):
        command = ["bash", ROOT / "deploy/healthcheck.sh", str(writer.port), path]
        return subprocess.run(command, capture_output=True, check=False).returncode

    link = proxy(pg.url)
    writer = daemon(
        "writer",
        mqtt_url=mosquitto.url,
        mqtt_topics=f"{name}/#",
        db_url=link.url_for(pg.url),
        table=pg.table,
    )
    traffic("boxes", "--mqtt-url", mosquitto.url, "--topic", name)
    await writer.start()
    await writes_more(writer, 10)
    opening_lines = writer.output

    link.refuse()
    link.reset()
    await eventually(lambda: writer.metric("headrace_errors_total"), lambda errors: errors >= 5)
    assert (healthcheck("/healthz"), healthcheck("/readyz")) == (0, 1)
    link.allow()
    await writer.wait_ready()

    lines = writer.output.removeprefix(opening_lines).splitlines()
    events = [json.loads(line)["event"] for line in lines]
    assert events == ["back end is away; retrying", "back end is back"]
    await writer.terminate()
    assert healthcheck("/healthz") == 1

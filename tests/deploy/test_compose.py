import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from headrace.settings import Duration, Environment
from headrace_sandbox.__main__ import traffic
from headrace_sandbox.packages import installed
from headrace_sandbox.reference import MODELS, ROOT
from headrace_sandbox.traffic import logs

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
EXAMPLE = (ROOT / ".env.example").read_text()
MOUNTED_ROUTES = "/etc/headrace/routes.toml"
ONE_SHOTS = {"ssh-keys", "company-stores"}
TRAFFIC = {"boxes", "logs-a", "logs-b", "companies"}
SERVER_VARIABLES = [
    (daemon, model.prefix + variable.name + ending)
    for daemon, model in MODELS.items()
    for variable in model.variables()
    if variable.required
    for ending in ("", "_FILE")
]


def image_environment(target):
    [stage] = re.findall(rf"(?ms)^FROM \S+ AS {target}$(.*?)(?=^FROM|\Z)", DOCKERFILE)
    lines = re.findall(r"(?m)^ENV (.*)", stage)
    return dict(pair.split("=") for line in lines for pair in line.split())


def make_keys(folder):
    for part in ("client", "hosts"):
        (folder / part).mkdir(exist_ok=True)
    path = f"{installed('openssh')}/bin:{os.defpath}"
    script = ROOT / "deploy/compose/make-keys.sh"
    subprocess.run(["sh", script, folder], env={"PATH": path}, check=True)
    return {path.name: path.read_text() for path in folder.glob("*/*")}


def test_every_file_and_build_target_that_it_names_exists(compose):
    for service in compose().values():
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or Path(volume["source"]).exists()
        if build := service.get("build"):
            text = Path(build["context"], build["dockerfile"]).read_text()
            assert f" AS {build['target']}\n" in text


def test_every_file_that_the_images_copy_is_in_the_build_context():
    allowed = [
        ROOT / each for each in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    ]
    copies = re.findall(r"(?m)^COPY (?!--from)(?:--\S+ )*(.*) \S+$", DOCKERFILE)
    sources = [ROOT / source for line in copies for source in line.split()]
    assert sources
    for source in sources:
        assert source.exists()
        assert any(source.is_relative_to(each) for each in allowed), source


def test_the_dockerfile_needs_no_buildkit():
    instructions = re.sub(r"(?m)^#(?!\s*syntax\b).*\n", "", DOCKERFILE)
    options = re.findall(r"(?m)^(\w+)((?: +--\S+)+)", instructions)
    used = {(word, name) for word, flags in options for name in re.findall(r" --([\w-]+)", flags)}
    assert used <= {
        *(("COPY", name) for name in ("from", "chown")),
        *(("HEALTHCHECK", name) for name in ("interval", "timeout", "start-period", "retries")),
    }
    assert not re.findall(r"(?m)^#.*|<<|\b(?:TARGET|BUILD)(?:PLATFORM|OS|ARCH)\b", instructions)


def test_each_mounted_file_is_read_only_and_labelled_for_selinux(compose):
    for service in compose("WRITER_ROUTES_FILE=own.toml").values():
        binds = [each for each in service.get("volumes", []) if each["type"] == "bind"]
        labelled = {each["source"] for each in binds if each["bind"].get("selinux") == "z"}
        for each in binds:
            assert each["read_only"]
            assert each["source"] in labelled
            assert Path(each["source"]).is_relative_to(ROOT)  # never relabel the system's files


def test_a_checkout_with_windows_line_ends_gives_the_same_stack(compose, tmp_path):
    copy = tmp_path / "docker-compose.yml"
    copy.write_text((ROOT / copy.name).read_text(), newline="\r\n")
    own = "WRITER_MQTT_URL=mqtt://broker.example\nWRITER_ROUTES_FILE=routes.toml\n"
    services = compose(own)
    options = ["--file", copy, "--project-directory", ROOT]
    assert compose(own.replace("\n", "\r\n"), options=options) == services
    # What a container reads keeps its line ends, since it lies under deploy/.gitattributes.
    assert "* text=auto eol=lf" in (ROOT / "deploy/.gitattributes").read_text().splitlines()
    for service in compose().values():
        for each in service.get("volumes", []):
            assert each["type"] == "volume" or Path(each["source"]).is_relative_to(ROOT / "deploy")


def test_grafana_is_past_its_memory_leak_and_has_room(compose):
    grafana = compose()["grafana"]
    assert tuple(map(int, grafana["image"].partition(":")[2].split("."))) >= (13, 1, 5)
    assert int(grafana["mem_limit"]) >= 768 * 2**20


def test_services_are_pinned_private_and_fit_in_six_gibibytes(compose):
    services = compose()
    assert sum(int(service["mem_limit"]) for service in services.values()) <= 6 * 2**30
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert service["restart"] == ("no" if name in ONE_SHOTS else "unless-stopped")
        for other, wait in service.get("depends_on", {}).items():
            if other in ONE_SHOTS:
                assert wait["condition"] == "service_completed_successfully"
            else:
                assert wait["condition"] == "service_healthy"
                assert services[other]["healthcheck"]["test"]


@pytest.mark.parametrize("daemon", MODELS)
def test_a_daemon_accepts_exactly_the_environment_that_it_is_given(compose, tmp_path, daemon):
    make_keys(tmp_path)
    services = compose("", daemon)
    service = services[daemon]
    given = image_environment(daemon) | service["environment"]
    environment = Environment({k: v.replace("/keys", str(tmp_path)) for k, v in given.items()})

    settings = environment.load(MODELS[daemon])

    assert not list(environment.strangers(MODELS[daemon]))
    assert [port["target"] for port in service["ports"]] == [settings.http_port]
    assert (
        f'"{daemon}:{settings.http_port}"'
        in (ROOT / "deploy/prometheus/prometheus.yml").read_text()
    )
    assert service["read_only"]
    grace = TypeAdapter(Duration).validate_python(service["stop_grace_period"])
    assert grace > settings.shutdown_timeout
    hosts = set(re.findall(r"://(?:\S+?@)?([\w-]+):", " ".join(given.values())))
    assert hosts
    assert hosts <= services.keys()  # its back ends start with it,
    assert not TRAFFIC & services.keys()  # and the sample traffic doesn't


@pytest.mark.parametrize("on_samples", [True, False])
def test_the_spool_is_on_its_volume_and_samples_have_their_own(compose, monkeypatch, on_samples):
    own = "WRITER_MQTT_URL=mqtt://broker.example\nWRITER_DB_URL=postgresql://db.example"
    writer = compose("" if on_samples else own)["writer"]
    monkeypatch.setenv("XDG_STATE_HOME", image_environment("writer")["XDG_STATE_HOME"])
    [volume] = [each for each in writer["volumes"] if each["type"] == "volume"]
    folder = Environment(writer["environment"]).load(MODELS["writer"]).spool_folder
    assert folder == Path(volume["target"], "sample" if on_samples else "")


def test_the_harvester_is_set_up_for_the_sample_logs(compose):
    environment = compose()["harvester"]["environment"]
    assert environment["HARVESTER_PATTERN"] == logs.PATTERN
    assert json.loads(environment["HARVESTER_COLUMNS"]) == logs.COLUMNS
    assert f"/logs/{logs.NAME}*" in environment["HARVESTER_SOURCES"]


def test_keys_are_made_once(tmp_path):
    first = make_keys(tmp_path)
    assert first["authorized_keys"].split() == first["key.pub"].split()
    assert f"[sftp-b]:2222 {first['sftp-b.pub'].strip()}" in first["known_hosts"]
    assert make_keys(tmp_path) == first


def test_every_setting_reaches_its_own_daemon_unchanged_and_no_sample_traffic(compose):
    names = re.findall(r"(?m)^#((?:WRITER|HARVESTER|ENRICHER)_\w+)=", EXAMPLE)
    values = {
        name + ending: f'own.example $HOME \\b #{name} "a"\nb'
        for name in names
        for ending in ("", "_FILE")
    } | {"ENRICHER_MODE": "sync"}
    services = compose("".join(f"{name}='{value}'\n" for name, value in values.items()))
    for daemon, model in MODELS.items():
        own = {name: value for name, value in values.items() if name.startswith(model.prefix)}
        assert len(own) == 2 * len(list(model.variables()))
        own[f"{model.prefix}ROUTES_FILE"] = MOUNTED_ROUTES
        assert services.pop(daemon)["environment"] == own
    assert "own.example" not in json.dumps(services)


@pytest.mark.parametrize(("daemon", "variable"), SERVER_VARIABLES)
def test_naming_one_server_drops_every_sample_setting(compose, daemon, variable):
    assert compose(f"{variable}=own")[daemon]["environment"] == {variable: "own"}


@pytest.mark.parametrize("daemon", MODELS)
def test_a_routes_file_is_mounted_for_its_own_daemon_in_place_of_the_samples(compose, daemon):
    variable = f"{daemon.upper()}_ROUTES_FILE"
    services = compose(f"{variable}=./own.toml")
    service = services.pop(daemon)
    assert service["environment"] == {variable: MOUNTED_ROUTES}
    [mount] = [each for each in service["volumes"] if each["target"] == MOUNTED_ROUTES]
    assert mount["source"] == str(ROOT / "own.toml")
    assert "own.toml" not in json.dumps(services)


def test_the_manual_points_the_writer_at_its_readers_servers_in_three_lines(compose):
    section = (ROOT / "docs/operations.md").read_text().partition("### Your own servers")[2]
    lines, commands = re.findall(r"(?s)```\w+\n(.*?)```", section)[:2]
    given = dict(line.split("=", 1) for line in lines.splitlines())
    assert list(given) == ["WRITER_MQTT_URL", "WRITER_DB_URL", "WRITER_ROUTES_FILE"]

    writer = compose(lines)["writer"]

    assert writer["environment"] == given | {"WRITER_ROUTES_FILE": MOUNTED_ROUTES}
    mounts = {each["target"]: each["source"] for each in writer["volumes"]}
    assert mounts[MOUNTED_ROUTES] == str(ROOT / "routes.toml")
    build, *starts = commands.splitlines()
    assert build == "docker compose build writer"
    assert all(" --no-deps writer" in command for command in starts)


def test_a_tuning_setting_keeps_the_samples(compose):
    tuned = compose("WRITER_TABLE=readings")["writer"]["environment"]
    assert tuned == compose()["writer"]["environment"] | {"WRITER_TABLE": "readings"}


def test_a_copy_of_the_example_changes_nothing(compose):
    assert compose(EXAMPLE) == compose()


def test_the_traffic_commands_parse(compose, tmp_path):
    services = compose()
    for name in (*TRAFFIC, "company-stores"):
        command, *arguments = (
            w.replace("=/logs", f"={tmp_path}") for w in services[name]["command"]
        )
        assert traffic.commands[command].make_context(command, arguments).params

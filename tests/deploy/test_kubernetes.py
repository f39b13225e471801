"""The manifests, and two replicas of each daemon with the variables that their pods would get."""

from functools import partial
from urllib.parse import urlsplit

import pytest
import yaml

from headrace.settings import Share
from headrace_sandbox.ports import HOST
from headrace_sandbox.reference import MODELS, ROOT
from headrace_sandbox.servers import Sshd
from headrace_sandbox.traffic import boxes, companies, logs
from tests.support import eventually

WRITTEN = "headrace_records_written_total"


def variables(workload, ordinal):
    [container] = workload["template"]["spec"]["containers"]
    plain = {each["name"]: each["value"] for each in container["env"] if "value" in each}
    return {name: value.replace("$(ORDINAL)", str(ordinal)) for name, value in plain.items()}


@pytest.fixture
def replicas(stateful_sets, daemon):
    async def start(name, **settings):
        workload = stateful_sets[name]
        pods = [daemon(name, env=variables(workload, n), **settings) for n in range(2)]
        for pod in pods:
            await pod.start()
        for pod in pods:
            await pod.wait_ready()
        return pods

    return start


async def counts(pods, metric):
    return [await pod.metric(metric) for pod in pods]


@pytest.mark.parametrize("name", MODELS)
def test_a_pod_has_probes_limits_a_secret_and_its_ordinal(stateful_sets, name):
    pod = stateful_sets[name]["template"]["spec"]
    [container] = pod["containers"]
    [port] = container["ports"]
    assert port["containerPort"] == MODELS[name].model_fields["http_port"].default
    assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": port["name"]}
    assert container["readinessProbe"]["httpGet"]["port"] == port["name"]
    assert stateful_sets[name]["minReadySeconds"] > 0
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}
    assert container["envFrom"] == [{"secretRef": {"name": f"headrace-{name}"}}]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert pod["enableServiceLinks"] is False
    first = container["env"][0]  # $(ORDINAL) expands only in the variables after it
    assert first["name"] == "ORDINAL"
    assert "apps.kubernetes.io/pod-index" in first["valueFrom"]["fieldRef"]["fieldPath"]
    volumes = [each["name"] for each in pod["volumes"]]
    claims = stateful_sets[name].get("volumeClaimTemplates", [])
    volumes += [each["metadata"]["name"] for each in claims]
    assert sorted(volumes) == sorted(mount["name"] for mount in container["volumeMounts"])


async def test_a_rollout_goes_on_while_every_back_end_is_away(stateful_sets, daemon, sshd, proxy):
    link = proxy(sshd.source())
    link.refuse()
    away = urlsplit(link.url_for(sshd.source())).port
    settings = {
        "writer": {"mqtt_url": f"mqtt://{HOST}:{away}", "db_url": f"postgresql://{HOST}:{away}/a"},
        "harvester": {
            "sources": link.url_for(sshd.source()),
            "ssh_key_file": sshd.client_key,
            "ssh_known_hosts": sshd.known_hosts,
            "db_url": f"postgresql://{HOST}:{away}/a",
        },
        "enricher": {"couch_url": f"http://{HOST}:{away}", "es_url": f"http://{HOST}:{away}"},
    }
    for name, workload in stateful_sets.items():
        pod = await daemon(name, env=variables(workload, 0), **settings[name]).start()
        await eventually(partial(pod.metric, "headrace_errors_total"), lambda errors: errors > 0)
        [container] = workload["template"]["spec"]["containers"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert await pod.get(container[probe]["httpGet"]["path"]) == (200, "ok\n")
        assert not await pod.ready()


async def test_two_writers_share_the_messages_and_one_retires_without_loss(
    replicas, mosquitto, pg, name
):
    def publish(first):
        boxes.publish(mosquitto.url, boxes.messages(600, first=first, topic=name))

    staying, leaving = await replicas(
        "writer", mqtt_url=mosquitto.url, mqtt_topics=f"{name}/#", db_url=pg.url, table=pg.table
    )
    publish(0)
    await eventually(lambda: counts([staying, leaving], WRITTEN), [300, 300])

    assert (await leaving.terminate()).code == 0
    publish(600)  # the broker keeps half of these for the replica that is gone
    await eventually(pg.count, 900)
    job = yaml.safe_load((ROOT / "deploy/kubernetes/retire-writer.yaml").read_text())["spec"]
    leaving.env = variables(job, 1)
    result = await leaving.run(*job["template"]["spec"]["containers"][0]["args"])
    assert (result.code, await pg.count()) == (0, 1200), result.output

    publish(1200)
    await eventually(lambda: staying.metric(WRITTEN), 1200)
    rows = await pg.fetch(f"SELECT tool, timestamp FROM {pg.table}")
    expected = [(each["ID"], boxes.time_of(each["TS"])) for each in boxes.readings(1800)]
    assert sorted((row["tool"], row["timestamp"]) for row in rows) == sorted(expected)


async def test_two_harvesters_share_the_hosts(replicas, sshd, serve, pg):
    def owner(host):
        return int(Share(1, 2).holds(f"127.0.0.1:{host.port}"))

    hosts = [sshd]
    while len({owner(host) for host in hosts}) < 2:
        hosts.append(serve(Sshd(client_key=sshd.client_key)))
    for host in hosts:
        logs.append(host.root / logs.NAME, logs.records(200))

    pods = await replicas(
        "harvester",
        sources=" ".join(host.source() for host in hosts),
        ssh_key_file=sshd.client_key,
        ssh_known_hosts="".join(host.known_hosts for host in hosts),
        db_url=pg.url,
        table=pg.table,
    )

    shares = [200 * sum(owner(host) == ordinal for host in hosts) for ordinal in range(2)]
    await eventually(lambda: counts(pods, WRITTEN), shares)
    assert [host.logins for host in hosts] == [1] * len(hosts)
    lines = [line.decode().rstrip("\n") for line in logs.records(200)]
    expected = [(f"127.0.0.1:{host.port}", line) for host in hosts for line in lines]
    rows = await pg.rows()
    assert sorted((row["source_host"], row["message"]) for row in rows) == sorted(expected)


async def test_two_enrichers_share_the_keys(replicas, couchdb, es_url, name):
    families = list(companies.families(100))
    before = companies.by_id(companies.with_markers(families))
    after = companies.by_id(companies.enriched(families))
    companies.load_couch(couchdb.url, name, companies.documents(families))
    companies.load_index(es_url, name, before.values())

    pods = await replicas(
        "enricher", couch_url=couchdb.url, couch_db=name, es_url=es_url, es_index=name
    )

    to_fill = sum(before[key] != after[key] for key in before)
    written = await eventually(lambda: counts(pods, WRITTEN), lambda each: sum(each) == to_fill)
    assert all(written)
    assert await counts(pods, "headrace_conflicts_total") == [0, 0]
    assert companies.read_index(es_url, name) == after

"""TLS, logins, several nodes, and `check`."""

from base64 import b64encode

import pytest

from headrace_sandbox.servers import CouchDB
from tests.enricher.site import (
    Site,
    branch,
    errors,
    findings,
    office,
    once,
)

HQ, ONE = "111-111-111", "111-111-111-0001"


async def test_https_with_a_private_ca_on_both_servers(
    serve, proxy, daemon, certificates, es_url, name, request
):
    couch = serve(CouchDB(tls=certificates, password="p@ss/w#rd$"))
    site = Site(couch.url, es_url, name)
    request.addfinalizer(site.clear_away)
    site.save(office(HQ, "Acme"), office(ONE))
    site.index(branch(ONE))
    front = proxy(es_url, tls=certificates.server_context(client_certificates=True))
    secure = {
        "couch_url": f"https://127.0.0.1:{couch.tls_port}",
        "couch_user": couch.user,
        "couch_password": couch.password,
        "es_url": front.url_for(es_url),
        "es_tls_cert": certificates.client_cert,
        "es_tls_key": certificates.client_key,
    }
    enricher = daemon("enricher", env={"SSL_CERT_FILE": ""}, **site.settings | secure)

    untrusted = await enricher.run("check")
    assert untrusted.code == 1
    assert untrusted.stdout.count("TLS_CA") == 2
    assert (await enricher.run("check", es_tls_verify=False, couch_tls_verify=False)).code == 0

    enricher.settings |= {"es_tls_ca": certificates.ca, "couch_tls_ca": certificates.ca}
    await once(enricher)
    assert site.company(ONE) == "Acme"
    site.save(office(HQ, "Renamed"))
    await once(enricher, mode="sync", adopt=True)
    assert site.company(ONE) == "Renamed"


@pytest.mark.only_on("elasticsearch")
async def test_a_wrong_search_password_fails_check_with_the_remedy(site, enricher, elasticsearch):
    result = await enricher(es_url=elasticsearch.url_as("admin", "not-the-password")).run("check")

    [finding] = findings(result)
    assert finding.endswith(
        "check ENRICHER_ES_USER and ENRICHER_ES_PASSWORD, or ENRICHER_ES_API_KEY"
    )
    assert "not-the-password" not in result.output


@pytest.mark.only_on("opensearch")
@pytest.mark.parametrize(
    ("login", "header"),
    [
        ({"es_user": "me", "es_password": "s3cr@t"}, b"Basic " + b64encode(b"me:s3cr@t")),
        ({"es_api_key": "id:s3cr@t"}, b"ApiKey " + b64encode(b"id:s3cr@t")),
    ],
    ids=["password", "api_key"],
)
async def test_the_login_is_sent_and_never_shown(site, enricher, proxy, login, header):
    if "@" in site.es_url:
        pytest.skip("this search server has a login of its own")
    site.index(branch(ONE))
    search = proxy(site.es_url)
    search.cut_after(header)

    result = await once(enricher(es_url=search.url_for(site.es_url), log_level="debug", **login))

    assert search.cuts == 1
    assert "s3cr@t" not in result.output
    assert header.split()[1].decode() not in result.output


async def test_a_wrong_couchdb_password_ends_a_command_with_the_remedy(site, enricher):
    login = {"couch_user": "stranger", "couch_password": "not-the-password"}

    result = await enricher(log_level="debug", **login).run("run", "--once")

    assert result.code == 1
    assert errors(result) == [
        f"CouchDB answered 401 for {site.name} (Name or password is incorrect.):"
        " check ENRICHER_COUCH_USER and ENRICHER_COUCH_PASSWORD"
    ]
    assert "not-the-password" not in result.output


async def test_a_dead_node_is_passed_over(site, enricher, proxy):
    site.save(office(HQ, "Acme"))
    site.index(branch(ONE))
    dead, alive = proxy(site.es_url), proxy(site.es_url)
    dead.refuse()

    await once(enricher(es_url=f"{dead.url_for(site.es_url)},{alive.url_for(site.es_url)}"))

    assert site.company(ONE) == "Acme"


async def test_check_tells_what_would_stop_each_mode_and_writes_nothing(site, enricher):
    absent = await enricher().run("check", couch_db=f"{site.name}_absent")
    assert absent.code == 1
    assert findings(absent) == [
        f"couchdb: CouchDB answered 404 for {site.name}_absent (Database does not exist.):"
        " check ENRICHER_COUCH_DB",
        f"index: there is no index {site.name}: check ENRICHER_ES_INDEX",
    ]
    assert (await enricher().run("check", mode="sync")).code == 0
    assert site.es("GET", "*") == {}

    site.index(branch(ONE))
    ready = await enricher().run("check")
    assert ready.code == 0
    assert f"index: 1 documents in {site.name} may hold a marker" in findings(ready, "ok")
    assert site.writes() == 1

    site.es("PUT", "/_settings", {"index.blocks.write": True})
    blocked = await enricher().run("check", mode="sync")
    assert [each.split(": ")[0] for each in findings(blocked)] == ["index", "permissions"]
    assert findings(blocked)[0] == f"index: {site.plea_to_adopt(1)}"

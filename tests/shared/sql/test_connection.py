import ssl

import pytest

from headrace.errors import Stop
from headrace.runtime.lifecycle import Run
from headrace.settings import Address
from headrace.sql.database import Database
from headrace.sql.settings import DatabaseEndpoint
from headrace_sandbox.servers import Postgres

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


async def ask(query, budget=0, **endpoint):
    async with Database(
        DatabaseEndpoint(**endpoint), Run(once=True, retry_budget=budget)
    ) as database:
        return (await database.call(lambda session: session.fetch(query)))[0][0]


@pytest.fixture(scope="module")
def secured(certificates):
    with Postgres(tls=certificates) as server:
        yield server.add_role("ann", "p@ss/w#rd$")


@pytest.fixture
def off_loopback(monkeypatch):
    monkeypatch.setattr(Address, "is_loopback", False)


async def test_a_password_leaves_the_machine_only_over_tls(postgres, name, off_loopback):
    url = postgres.add_role(name, "secret")
    with pytest.raises(Stop, match=r"password was not sent.*sslmode=disable"):
        await ask(ENCRYPTED, url=url)
    assert await ask(ENCRYPTED, url=f"{url}?sslmode=disable") is False


async def test_that_tls_is_verified(secured, certificates, off_loopback):
    with pytest.raises(Stop, match="certificate verify failed"):
        await ask(ENCRYPTED, url=secured)
    assert await ask(ENCRYPTED, url=secured, tls_ca=str(certificates.ca))


async def test_sslmode_means_what_it_does_in_libpq(secured, certificates):
    assert await ask(ENCRYPTED, url=f"{secured}?sslmode=require")
    assert await ask(ENCRYPTED, url=f"{secured}?sslmode=verify-full&sslrootcert={certificates.ca}")
    with pytest.raises(Stop, match="certificate verify failed"):
        await ask(ENCRYPTED, url=f"{secured}?sslmode=verify-ca")
    context = DatabaseEndpoint(url=f"{secured}?sslmode=require", tls_ca=str(certificates.ca)).tls()
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, False)


async def test_a_stalled_link_is_given_up(db, proxy):
    link = proxy(db.url)
    endpoint = DatabaseEndpoint(url=link.url_for(db.url), timeout="500ms")
    async with Database(endpoint, Run(once=True, retry_budget=0)) as database:
        await database.call(lambda session: session.fetch("SELECT 1"))
        link.stall()
        with pytest.raises(Stop, match="no answer in time"):
            await database.call(lambda session: session.fetch("SELECT 1"))
        link.resume()
        assert (await database.call(lambda session: session.fetch("SELECT 2")))[0][0] == 2

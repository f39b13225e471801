"""From `suggest` on real hosts, through `check` and `run`, to rows."""

import gzip
import os
import re
import tomllib

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers import Sshd
from tests.harvester.suggest.support import ACCESS, JSON, PLAIN, SYSLOG, WTMP, docker, put
from tests.harvester.support import once

TRACE = "2026-01-04 10:00:01,227 ERROR shop.jobs failed\nTraceback (most recent call last):\n  x\n"
CONTAINER = "docker/{0}/{0}-json.log".format


def in_tables_of(db, routes):
    """Tests share a database, so each route's table gets the test's name in front."""
    return re.sub(r"(?m)^\[(\w+)\]$", rf'[\1]\ntable = "{db.table}_\1"', routes)


async def counts(db, routes):
    for name in tomllib.loads(routes):
        assert await db.rows(f"{db.table}_{name}_rejects") == []
    return {name: await db.count(f"{db.table}_{name}") for name in tomllib.loads(routes)}


async def test_a_mixed_folder_becomes_rows(harvester, sshd, db):
    files = {
        "nginx/access.log": "",
        "nginx/access.log.1": ACCESS * 2,
        "nginx/access.log.2.gz": gzip.compress(ACCESS.replace("cart", "old").encode()),
        "auth.log": SYSLOG,
        "my shop@1%/jobs-2026-01-04.log": TRACE,
        "orders.csv": "Preis;Ort\n2,50;Köln\n".encode("cp1252"),
        CONTAINER("a1" * 32): docker(JSON),
        "wtmp": WTMP,
    }
    put(sshd.root, files)
    program = harvester(db, sources=sshd.source("**"))
    suggested = await program.run("suggest", db_url=None)
    assert suggested.code == 0, suggested.output
    assert tomllib.loads(suggested.stdout)["auth"]["sources"] == [sshd.source("auth.log*")]
    put(sshd.root, {"my shop@1%/jobs-2026-01-05.log": TRACE, CONTAINER("b2" * 32): docker(JSON)})
    routes = in_tables_of(db, suggested.stdout)
    checked = await program.run("check", routes=routes)
    assert checked.code == 0, checked.output
    await once(program, routes=routes)
    expected = {"auth": 1, "container_json": 2, "jobs": 2, "nginx_access": 3, "orders": 1}
    assert await counts(db, routes) == expected
    [order] = await db.rows(f"{db.table}_orders")
    assert (float(order["preis"]), order["ort"]) == (2.5, "Köln")


async def test_passwords_and_options_stay_in_sources(daemon, serve, pg):
    one, other = (serve(Sshd(password=word)) for word in ("first-secret", "second-secret"))
    put(one.root, {"app.log": ACCESS, "auth.log": SYSLOG, "debug.log": PLAIN})
    put(other.root, {"app.log": SYSLOG})
    sources = [
        {"url": one.source().replace("@", ":first-secret@"), "labels": {"site": "ulm"}},
        {"url": other.source(), "ssh_password": "second-secret", "timezone": "Asia/Tokyo"},
    ]
    known = one.known_hosts + other.known_hosts
    program = daemon("harvester", sources=sources, ssh_known_hosts=known, exclude="debug.log")
    suggested = await program.run("suggest")
    assert suggested.code == 0, suggested.output
    assert "secret" not in suggested.output
    routes = in_tables_of(pg, suggested.stdout)
    checked = await program.run("check", routes=routes, db_url=pg.url)
    assert (checked.code, "warn" in checked.output.lower()) == (0, False), checked.output
    await once(program, routes=routes, db_url=pg.url)
    assert await counts(pg, routes) == {"app": 1, "syslog": 2}
    rows = await pg.rows(f"{pg.table}_syslog", order_by="timestamp")
    assert [(row["timestamp"].hour, row["site"]) for row in rows] == [(1, None), (10, "ulm")]


async def test_routes_from_local_files_run_once_sources_is_set(harvester, sshd, pg, tmp_path):
    put(tmp_path, {"access.log": ACCESS, "auth.log": SYSLOG})
    put(sshd.root, {"a/access.log": ACCESS, "b/auth.log": SYSLOG * 2, "b/other.log": PLAIN})
    program = harvester(pg, sources=sshd.source("*/*.log"))
    suggested = await program.run("suggest", *tmp_path.glob("*.log"), sources=None, db_url=None)
    routes = in_tables_of(pg, suggested.stdout)
    await once(program, routes=routes)
    assert await counts(pg, routes) == {"access": 1, "auth": 2}

    # A copy that INCLUDE matches and SOURCES does not is followed, as with SOURCES alone.
    with (sshd.root / "b/auth.log").open("a") as log:
        log.write(SYSLOG)
    (sshd.root / "b/auth.log").rename(sshd.root / "b/auth-20260104.log")
    await once(program, routes=routes)
    assert await counts(pg, routes) == {"access": 1, "auth": 3}


async def test_copies_outside_sources_are_named_and_not_counted(harvester, sshd, pg):
    put(sshd.root, {"app.log": JSON, "app.log.1": JSON, "app.log.2": JSON})
    suggested = await harvester(pg, sources=sshd.source("*.log")).run("suggest")
    assert f"{HOST}:{sshd.port}: 1 file in 1 log, 1 sampled" in suggested.stderr.splitlines()
    first, _, outside, *_ = suggested.stdout.splitlines()
    assert first == "# Suggested from 1 file on 1 host, of which 1 gave a sample."
    assert outside.startswith("# SOURCES does not match these files of its logs, so they stay out")


async def test_the_routes_stay_within_the_users_include(harvester, sshd_pair, pg):
    one, other = sshd_pair
    put(one.root, {"app.log": JSON})
    put(other.root, {"web.log": ACCESS})
    sources, include = f"{one.source('*')} {other.source('*')}", f"app* {other.source('web*')}"
    program = harvester(
        pg,
        sources=sources,
        include=include,
        ssh_key_file=one.client_key,
        ssh_known_hosts=one.known_hosts + other.known_hosts,
    )
    suggested = await program.run("suggest")
    assert suggested.code == 0, suggested.output
    put(one.root, {"private.log": JSON})
    await once(program, routes=(routes := in_tables_of(pg, suggested.stdout)))
    assert await counts(pg, routes) == {"app": 1, "web": 1}


async def test_what_cannot_be_read_is_named(harvester, sshd_pair, pg):
    sshd, away = sshd_pair
    away.stop()
    put(sshd.root, {"app.log": JSON, "locked.log": JSON})
    (sshd.root / "locked.log").chmod(0)
    program = harvester(pg, sources=f"{sshd.source()} {sshd.source('gone/*')} {away.source()}")
    suggested = await program.run("suggest")
    comments = suggested.stdout.replace("\n# ", " ")
    here = f"{HOST}:{sshd.port}{sshd.root}"
    assert f"CHECK: a host is in no route: cannot reach {HOST}:{away.port}" in comments
    assert f"CHECK: left out, since it cannot be read (No such file): {here}/gone/" in comments
    if os.geteuid():
        assert f"since it cannot be read (Permission denied): {here}/locked.log" in comments
    checked = await program.run("check", routes=in_tables_of(pg, suggested.stdout))
    assert checked.code == 0, checked.output

    nothing = await program.run("suggest", sources=sshd.source("*.txt"))
    assert (nothing.code, nothing.stdout) == (1, "")
    assert "error: no file matches SOURCES" in nothing.stderr.splitlines()

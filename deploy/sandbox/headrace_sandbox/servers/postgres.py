"""PostgreSQL, with its durable defaults."""

import signal
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from headrace_sandbox.certificates import Certificates
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import START_TIMEOUT, Server, ServerFailed


class Postgres(Server):
    """The superuser `postgres` needs no password; the roles of `add_role` do.

    With `tls` those roles must use TLS, and with `client_certificates` show a certificate too.
    With `standby_of` it streams from that running server, under the name `standby`.
    """

    package = "postgresql"
    stop_signal = signal.SIGINT  # SIGTERM would wait for clients to leave

    def __init__(
        self,
        *,
        settings: Mapping[str, object] | None = None,
        tls: Certificates | None = None,
        client_certificates: bool = False,
        standby_of: "Postgres | None" = None,
    ) -> None:
        super().__init__()
        self.psql = self.prefix / "bin/psql"
        where = "--pgdata=data", "--no-sync"
        if standby_of is None:
            self._tool("initdb", *where, "--username=postgres", "--encoding=UTF8")
        else:
            primary = f"--dbname={standby_of.url}?application_name=standby"
            self._tool("pg_basebackup", *where, primary, "--write-recovery-conf", "-c", "fast")
        access = self._write(
            "pg_hba.conf",
            f"host all postgres {HOST}/32 trust",
            f"host replication postgres {HOST}/32 trust",
            f"{'hostssl' if tls else 'host'} all all {HOST}/32 scram-sha-256"
            + (" clientcert=verify-ca" if client_certificates else ""),
        )
        self._settings: dict[str, object] = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "hba_file": access,
            "timezone": "UTC",
            "dynamic_shared_memory_type": "mmap",  # a kill then leaves nothing in /dev/shm
        }
        if tls:
            ca, certificate, key = self._copy_certificates(tls)
            self._settings.update(
                ssl="on", ssl_ca_file=ca, ssl_cert_file=certificate, ssl_key_file=key
            )
        self._settings.update(settings or {})

    @property
    def url(self) -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/postgres"

    def sql(self, statement: str) -> str:
        """Run it as the superuser, and return psql's bare output."""
        return self._tool("psql", self.url, "--no-align", "--tuples-only", "--command", statement)

    def catch_up(self, primary: "Postgres") -> None:
        """Wait until this standby has all that the primary has committed."""
        position = primary.sql("SELECT pg_current_wal_flush_lsn()")
        deadline = time.monotonic() + START_TIMEOUT
        while self.sql(f"SELECT pg_last_wal_replay_lsn() >= '{position}'") != "t":
            if time.monotonic() > deadline:
                raise ServerFailed(f"the standby did not catch up:\n{self.log[-4000:]}")
            time.sleep(0.05)

    def stop_streaming(self) -> None:
        """Leave this standby behind: it gets no later commit."""
        self.sql("ALTER SYSTEM SET primary_conninfo = ''")
        self.sql("SELECT pg_reload_conf()")
        while self.sql("SELECT count(*) FROM pg_stat_wal_receiver") != "0":
            time.sleep(0.05)

    def promote(self) -> None:
        self.sql("SELECT pg_promote()")

    def add_role(self, name: str, password: str) -> str:
        """Create a role that may create tables and nothing more, and return its URL."""
        role, secret = name.replace('"', '""'), password.replace("'", "''")
        self.sql(
            f"""CREATE ROLE "{role}" LOGIN PASSWORD '{secret}';"""
            f'GRANT CREATE ON SCHEMA public TO "{role}"'
        )
        login = f"{quote(name, safe='')}:{quote(password, safe='')}"
        return f"postgresql://{login}@{HOST}:{self.port}/postgres"

    def _command(self) -> list[str | Path]:
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        return [self.prefix / "bin/postgres", "-D", "data", *options]

    def _is_ready(self) -> bool:
        try:
            self._tool("pg_isready", "--dbname", self.url)
        except ServerFailed:
            return False
        return True

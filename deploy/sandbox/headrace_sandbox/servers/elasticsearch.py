"""Elasticsearch 9, as a single node with its security on."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import bcrypt

from headrace_sandbox import json_http, maven
from headrace_sandbox.certificates import Certificates
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import ServerFailed
from headrace_sandbox.servers.java import CONSOLE_LOG, QUICK_START, JavaServer

_ARCHIVE = "org.elasticsearch.distribution.integ-test-zip:elasticsearch:9.5.2:zip"
_RELOAD_TIMEOUT = 30


class Elasticsearch(JavaServer):
    """`.url` holds a superuser's login, and is https with `tls`.

    `settings` are those of elasticsearch.yml. This is the build for integration tests, the only
    one that Maven serves. It has no `GET /`, no ingest processors, no scripts and no reindex.
    Nor can it create its security index, so users live in files and there are no API keys.
    """

    user, password = "admin", "sandbox-secret"

    def __init__(
        self,
        *,
        settings: Mapping[str, object] | None = None,
        heap: str = "768m",
        full_jit: bool = False,
        tls: Certificates | None = None,
        client_certificates: bool = False,
    ) -> None:
        self._home = maven.unpacked(_ARCHIVE)
        super().__init__()
        self._make_folder("config")
        self._context = tls.client_context(with_certificate=True) if tls else None
        node = {
            "discovery.type": "single-node",
            "node.name": "sandbox",
            "network.host": HOST,
            "http.port": self.port,
            "transport.port": self._reserve_port(),
            "path.data": f"{self.folder}/data",
            "path.logs": str(self._make_folder("logs")),
            "cluster.routing.allocation.disk.threshold_enabled": False,
            "telemetry.metrics.enabled": False,
            "telemetry.tracing.enabled": False,
            "xpack.security.enabled": True,
            "resource.reload.interval.high": "200ms",  # how soon it sees a new user
            **(self._tls_settings(tls, client_certificates) if tls else {}),
            **(settings or {}),
        }
        lines = (f"{name}: {json.dumps(value)}" for name, value in node.items())
        self._write("config/elasticsearch.yml", *lines)
        self._write(
            "config/jvm.options",
            f"-Xms{heap}",
            f"-Xmx{heap}",
            f"-Djava.io.tmpdir={self._make_folder('tmp')}",
            "-Djava.net.preferIPv4Stack=true",
            "--add-modules=jdk.incubator.vector",
            "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
            *(["-XX:+UseG1GC"] if full_jit else QUICK_START),
        )
        self._write("config/log4j2.properties", *CONSOLE_LOG)
        for name in ("users", "users_roles", "roles.yml"):
            self._write(f"config/{name}")
        self._add_login(self.user, self.password, "superuser")

    @property
    def url(self) -> str:
        return self.url_as(self.user, self.password)

    def url_as(self, user: str, password: str) -> str:
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        return f"{'https' if self._context else 'http'}://{login}@{HOST}:{self.port}"

    def request(self, method: str, path: str, body: object = None) -> Any:
        return json_http.request(method, self.url + path, body, tls=self._context)

    def add_user(self, user: str, rights: Mapping[str, object], password: str = password) -> str:
        """Give the user these rights alone, in a role's form, and return its URL.

        add_user("reader", {"indices": [{"names": ["logs*"], "privileges": ["read"]}]})
        """
        self._append("roles.yml", f"{user}: {json.dumps(rights)}")
        self._add_login(user, password, user)
        url = self.url_as(user, password)
        deadline = time.monotonic() + _RELOAD_TIMEOUT
        while not self._has_rights(url):
            if time.monotonic() > deadline:
                raise ServerFailed(f"Elasticsearch gave {user} no rights:\n{self.log[-4000:]}")
            time.sleep(0.05)
        return url

    def _add_login(self, user: str, password: str, role: str) -> None:
        hashed = bcrypt.hashpw(password.encode(), bcrypt.gensalt(4, b"2a")).decode()
        self._append("users_roles", f"{role}:{user}")
        self._append("users", f"{user}:{hashed}")

    def _append(self, name: str, line: str) -> None:
        with (self.folder / "config" / name).open("a") as file:
            file.write(f"{line}\n")

    def _has_rights(self, url: str) -> bool:
        reply = json_http.request(
            "GET", f"{url}/_security/user/_privileges", tolerate=(401,), tls=self._context
        )
        return bool(reply.get("cluster") or reply.get("indices"))

    def _tls_settings(self, tls: Certificates, client_certificates: bool) -> dict[str, object]:
        ca, certificate, key = self._copy_certificates(tls, "config")  # it reads no other folder
        settings = {
            "enabled": True,
            "certificate_authorities": str(ca),
            "certificate": str(certificate),
            "key": str(key),
            "client_authentication": "required" if client_certificates else "none",
        }
        return {f"xpack.security.http.ssl.{name}": value for name, value in settings.items()}

    def _command(self) -> list[str | Path]:
        return [self._home / "bin/elasticsearch"]

    def _environment(self) -> dict[str, str]:
        return {
            "ES_JAVA_HOME": str(self.prefix / "lib/jvm"),
            "ES_PATH_CONF": str(self.folder / "config"),
            "ES_TMPDIR": str(self.folder / "tmp"),
            "CLI_JAVA_OPTS": " ".join(QUICK_START),
        }

    def _is_ready(self) -> bool:
        health = f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s"
        return json_http.answers(health, tls=self._context)

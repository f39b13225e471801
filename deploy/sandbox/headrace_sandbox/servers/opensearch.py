"""OpenSearch, as a single node. The quick tests use it, since it needs no Maven."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headrace_sandbox import json_http
from headrace_sandbox.certificates import Certificates
from headrace_sandbox.ports import HOST
from headrace_sandbox.proxy import Proxy
from headrace_sandbox.servers.base import Server
from headrace_sandbox.servers.java import CONSOLE_LOG, QUICK_START


class OpenSearch(Server):
    """`settings` are those of opensearch.yml. Benchmarks want more `heap`, and `full_jit`.

    This build has no security plugin, so it checks no login, and a proxy serves `.tls_url`.
    """

    package = "opensearch"

    def __init__(
        self,
        *,
        settings: Mapping[str, object] | None = None,
        heap: str = "512m",
        full_jit: bool = False,
        tls: Certificates | None = None,
        client_certificates: bool = False,
    ) -> None:
        super().__init__()
        self._home = self.prefix / "libexec/opensearch"
        (self._home / "plugins").mkdir(exist_ok=True)  # the server would, but may not write here
        node = {
            "discovery.type": "single-node",
            "node.name": "sandbox",
            "network.host": HOST,
            "http.port": self.port,
            "transport.port": self._reserve_port(),
            "path.data": f"{self.folder}/data",
            "path.logs": f"{self.folder}/logs",
            "cluster.routing.allocation.disk.threshold_enabled": False,
            **(settings or {}),
        }
        self._write("opensearch.yml", *(f"{name}: {json.dumps(node[name])}" for name in node))
        self._write(
            "jvm.options",
            f"-Xms{heap}",
            f"-Xmx{heap}",
            f"-Djava.io.tmpdir={self.folder}",
            "-javaagent:agent/opensearch-agent.jar",
            "--add-modules=jdk.incubator.vector",
            *(["-XX:+UseG1GC", "-XX:-UsePerfData"] if full_jit else QUICK_START),
        )
        self._write("log4j2.properties", *CONSOLE_LOG)
        if tls:
            context = tls.server_context(client_certificates=client_certificates)
            front = self._cleanup.enter_context(Proxy(self.port, tls=context))
            self.tls_url = front.url_for(self.url)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def request(self, method: str, path: str, body: object = None) -> Any:
        return json_http.request(method, self.url + path, body)

    def _command(self) -> list[str | Path]:
        return [self._home / "bin/opensearch"]

    def _environment(self) -> dict[str, str]:
        return {
            "OPENSEARCH_JAVA_HOME": str(self.prefix / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(self.folder),
            "OPENSEARCH_TMPDIR": str(self.folder),
        }

    def _is_ready(self) -> bool:
        return json_http.answers(f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s")

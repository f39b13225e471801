"""HAProxy, as a writer of real logs."""

from pathlib import Path

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import DebianServer


class HAProxy(DebianServer):
    """Passes HTTP on `.port`, and TCP on `.tcp_port`, to a back end. `.log` is in syslog's form."""

    package = "haproxy"

    def __init__(self, backend_port: int) -> None:
        super().__init__()
        self.tcp_port = self._reserve_port()
        self._config = self._write(
            "haproxy.cfg",
            "global\n maxconn 50\n nbthread 1\n log stdout format rfc3164 local0",
            "defaults\n log global\n option dontlognull",
            *(f" timeout {step} 30s" for step in ("connect", "client", "server")),
            f"listen sql\n mode tcp\n option tcplog\n bind {HOST}:{self.tcp_port}",
            f" server db1 {HOST}:{backend_port}",
            f"listen web\n mode http\n option httplog\n bind {HOST}:{self.port}",
            " capture request header Host len 40",
            f" server app1 {HOST}:{backend_port}",
        )

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def _command(self) -> list[str | Path]:
        return [self.prefix / "usr/sbin/haproxy", "-f", self._config]

"""nginx and Apache, as writers of real logs."""

import os
import signal
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import DebianServer, Server


class WebServer(Server):
    """It writes `access.log` and `error.log` in `logs`, which its user must be able to write.

    `log_format` is the whole directive, for a format that is named `main`.
    """

    default_format: ClassVar[str]

    def __init__(self, log_format: str = "", logs: Path | None = None) -> None:
        super().__init__()
        self.logs = logs or self._make_folder("logs")
        self.access_log, self.error_log = self.logs / "access.log", self.logs / "error.log"
        self._pages = self._make_folder("pages")
        self._write("pages/index.html", "Hello")
        self._config = self._write("server.conf", *self._lines(log_format or self.default_format))

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def reopen_logs(self) -> None:
        """As logrotate asks for after it has renamed them. Returns before that is done."""
        os.kill(self.pid, signal.SIGUSR1)

    @abstractmethod
    def _lines(self, log_format: str) -> list[str]: ...


class Nginx(WebServer):
    """`/retried` tries a closed port and then itself. `/redirected` asks two groups of servers."""

    package = "nginx"
    stop_signal = signal.SIGQUIT
    default_format = """log_format main '$remote_addr - $remote_user [$time_local] "$request" '
        '$status $body_bytes_sent "$http_referer" "$http_user_agent"';"""

    def _lines(self, log_format: str) -> list[str]:
        closed, backend = (f"{HOST}:{self._reserve_port()}" for _ in range(2))
        spools = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        return [
            f"daemon off; pid {self.folder}/nginx.pid; error_log {self.error_log};",
            "events {}",
            "http {",
            *(f"{each}_temp_path {self.folder}/{each};" for each in spools),
            log_format,
            f"upstream retried {{ server {closed} max_fails=0; server {backend} backup; }}",
            f"server {{ listen {backend}; access_log off; return 200; }}",
            f"server {{ listen {HOST}:{self.port}; root {self._pages};",
            f"access_log {self.access_log} main;",
            "location /retried { proxy_pass http://retried; }",
            f"location /redirected {{ proxy_pass http://{closed}; error_page 502 = /retried; }}",
            "}}",
        ]

    def _command(self) -> list[str | Path]:
        return [self.prefix / "sbin/nginx", "-e", "stderr", "-p", self.folder, "-c", self._config]


class Apache(DebianServer, WebServer):
    package = "apache2-bin"
    stop_signal = signal.SIGWINCH  # lets each request end, and be logged
    default_format = (
        r'LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" main'
    )

    def _lines(self, log_format: str) -> list[str]:
        modules = self.prefix / "usr/lib/apache2/modules"
        return [
            *(
                f"LoadModule {name}_module {modules}/mod_{name}.so"
                for name in ("mpm_event", "authz_core", "dir")
            ),
            f"ServerRoot {self.folder}",
            f"DefaultRuntimeDir {self.folder}",
            f"PidFile {self.folder}/httpd.pid",
            "ServerName localhost",
            f"Listen {HOST}:{self.port}",
            f"DocumentRoot {self._pages}",
            f"ErrorLog {self.error_log}",
            log_format,
            f"CustomLog {self.access_log} main",
        ]

    def _command(self) -> list[str | Path]:
        return [self.prefix / "usr/sbin/apache2", "-DFOREGROUND", "-f", self._config]

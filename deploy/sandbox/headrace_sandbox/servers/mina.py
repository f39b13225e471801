"""Apache MINA SSHD, the SFTP server inside many Java products."""

from pathlib import Path
from typing import Any

from headrace_sandbox import maven
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.java import JavaServer
from headrace_sandbox.servers.sftp import SftpServer

_LIBRARIES = (
    "org.apache.sshd:sshd-sftp:2.16.0",
    "net.i2p.crypto:eddsa:0.3.0",
    "org.slf4j:slf4j-simple:1.7.36",
)


class Mina(SftpServer, JavaServer):
    def __init__(self, **options: Any) -> None:
        self._jars = maven.class_path(*_LIBRARIES)
        super().__init__(**options)

    def _command(self) -> list[str | Path]:
        return self._java(
            *("-cp", self._jars, self._launcher("MinaLauncher.java")),
            *(HOST, str(self.port), self.user, self._password or ""),
            heap="256m",
        )

"""MySQL, as a writer of a real slow log."""

from pathlib import Path

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import Server

_COMMON = ("--no-defaults", "--performance-schema=OFF", "--innodb-redo-log-capacity=8M")


class MySQL(Server):
    """It runs `statements` at each start, and notes every one of them in `.slow_log`."""

    package = "mysql"

    def __init__(self, *statements: str) -> None:
        super().__init__()
        self.slow_log = self.folder / "slow.log"
        self._script = self._write("init.sql", *statements)
        self._data = f"--datadir={self.folder}/data"
        self._tool("mysqld", *_COMMON, self._data, "--initialize-insecure")

    @property
    def url(self) -> str:
        return f"mysql://root@{HOST}:{self.port}"

    def _command(self) -> list[str | Path]:
        return [
            *(self.prefix / "bin/mysqld", *_COMMON, self._data, f"--init-file={self._script}"),
            *(f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.folder}/socket"),
            *("--mysqlx=OFF", "--slow-query-log", f"--slow-query-log-file={self.slow_log}"),
            "--long-query-time=0",
        ]

    def _is_ready(self) -> bool:
        return "ready for connections" in self.log  # it listens before the statements have run

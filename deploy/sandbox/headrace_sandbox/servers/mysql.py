"""MySQL, as a writer of a real slow log."""

from pathlib import Path

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import Server

_COMMON = ("--no-defaults", "--performance-schema=OFF", "--innodb-redo-log-capacity=8M")


class MySQL(Server):
    """It notes every statement in `.slow_log`."""

    package = "mysql"

    def __init__(self) -> None:
        super().__init__()
        self.slow_log = self.folder / "slow.log"
        self._data = f"--datadir={self.folder}/data"
        self._tool("mysqld", *_COMMON, self._data, "--initialize-insecure")

    @property
    def url(self) -> str:
        return f"mysql://root@{HOST}:{self.port}"

    def sql(self, statements: str) -> str:
        login = "--no-defaults", "--user=root", f"--socket={self.folder}/socket"
        return self._tool("mysql", *login, "--execute", statements)

    def _command(self) -> list[str | Path]:
        return [
            *(self.prefix / "bin/mysqld", *_COMMON, self._data),
            *(f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.folder}/socket"),
            *("--mysqlx=OFF", "--slow-query-log", f"--slow-query-log-file={self.slow_log}"),
            "--long-query-time=0",
        ]

    def _is_ready(self) -> bool:
        return "ready for connections" in self.log

"""What every SFTP server has."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import psutil

from headrace_sandbox.packages import installed
from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.base import Server


class SftpServer(Server):
    """Write logs in `.root`, and reach them at `.source(glob)` with `.client_key`.

    Clients know that folder as `.remote_root`. Pass another server's `client_key` to have one key
    open both.
    """

    shows_links: ClassVar[bool] = True
    _login_words: ClassVar[str] = "Accepted "

    def __init__(
        self,
        *,
        user: str = "logs",
        password: str | None = None,
        client_key: Path | None = None,
        authorized_keys: Sequence[str] = (),
        host_key_type: str = "ed25519",
    ) -> None:
        self._keygen = str(installed("openssh") / "bin/ssh-keygen")
        super().__init__()
        self.user, self._password = user, password
        self.root = self._make_folder("logs")
        self._add_account()
        self._host_key_type = host_key_type
        self._host_key = self._new_key("host_key", host_key_type)
        self.client_key = client_key or self._new_key("client_key", "ed25519")
        self._authorized_keys = self._write(
            "authorized_keys", _public_half(self.client_key), *authorized_keys
        )

    @property
    def remote_root(self) -> str:
        return str(self.root)

    @property
    def url(self) -> str:
        return f"sftp://{self.address}{self.remote_root}"

    @property
    def address(self) -> str:
        """`user@host:port`, as a jump host is named."""
        return f"{self.user}@{HOST}:{self.port}"

    def source(self, glob: str = "*") -> str:
        return f"{self.url}/{glob}"

    @property
    def known_hosts(self) -> str:
        return self.known_hosts_at(self.port)

    def known_hosts_at(self, port: int) -> str:
        """The known_hosts line for this server when it is reached through a proxy's port."""
        return f"[{HOST}]:{port} {_public_half(self._host_key)}\n"

    @property
    def fingerprint(self) -> str:
        return self._tool(self._keygen, "-l", "-f", self._host_key).split()[1]

    @property
    def logins(self) -> int:
        """Successful logins so far."""
        return sum(self._login_words in line for line in self.log.splitlines())

    @property
    def open_connections(self) -> int:
        return sum(
            connection.status == psutil.CONN_ESTABLISHED and connection.laddr == (HOST, self.port)
            for connection in psutil.net_connections("tcp4")
        )

    def stop(self) -> None:
        self.kill()  # SIGTERM would end OpenSSH's listener alone, and leave its connections open

    def forget_listings(self) -> None:
        """Make a server that caches its listings show the folder as it is now."""

    def authorize(self, public_key: str) -> None:
        self._write("authorized_keys", self._authorized_keys.read_text(), public_key)

    def change_host_key(self) -> None:
        """Restart with a new key, which `.known_hosts` and `.fingerprint` then describe."""
        self.stop()
        self._new_key("host_key", self._host_key_type)
        self.start()

    def _add_account(self) -> None:
        """For a server that takes its users from the system."""

    def _new_key(self, name: str, key_type: str) -> Path:
        key = self.folder / name
        key.unlink(missing_ok=True)
        self._tool(self._keygen, "-q", "-t", key_type, "-N", "", "-C", "", "-f", key)
        return key


def _public_half(key: Path) -> str:
    return Path(f"{key}.pub").read_text().strip()

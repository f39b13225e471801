"""rclone's SFTP server, which stands for gateways to object stores."""

from pathlib import Path

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.sftp import SftpServer


class Rclone(SftpServer):
    """It serves `.root` as `/`, hides symbolic links, and keeps each listing for a second.

    It reads the authorized keys at its start, so restart it after `authorize`.
    """

    package = "rclone"
    shows_links = False
    _login_words = "SSH login from"

    @property
    def remote_root(self) -> str:
        return ""

    def forget_listings(self) -> None:
        self.restart()

    def _command(self) -> list[str | Path]:
        return [
            *(self.prefix / "bin/rclone", "serve", "sftp", self.root, "--verbose"),
            *("--addr", f"{HOST}:{self.port}"),
            *("--key", self._host_key),
            *("--authorized-keys", self._authorized_keys),
            *("--dir-cache-time", "1s"),
            *(("--user", self.user, "--pass", self._password) if self._password else ()),
        ]

"""OpenSSH, serving a folder over SFTP."""

from collections.abc import Sequence
from pathlib import Path

from headrace_sandbox.ports import HOST
from headrace_sandbox.servers.sftp import SftpServer


class Sshd(SftpServer):
    """`config` holds lines of sshd_config.

    It also forwards to loopback ports, so it serves as a jump host. Its account lives in a private
    passwd file, which nss_wrapper shows to sshd alone, so a `password` changes nothing on the
    machine.
    """

    package = "openssh"

    def __init__(
        self,
        *,
        user: str = "logs",
        password: str | None = None,
        client_key: Path | None = None,
        authorized_keys: Sequence[str] = (),
        host_key_type: str = "ed25519",
        config: Sequence[str] = (),
    ) -> None:
        super().__init__(
            user=user,
            password=password,
            client_key=client_key,
            authorized_keys=authorized_keys,
            host_key_type=host_key_type,
        )
        self._config = self._write(
            "sshd_config",
            f"ListenAddress {HOST}:{self.port}",
            f"HostKey {self._host_key}",
            "Subsystem sftp internal-sftp",
            f"Include {self._write('extra_config', *config)}",  # the first value given wins
            f"AuthorizedKeysFile {self._authorized_keys}",
            f"PasswordAuthentication {'no' if password is None else 'yes'}",
            "KbdInteractiveAuthentication no",
            f"PermitOpen {HOST}:* localhost:*",
            "PidFile none",
            "StrictModes no",  # the temporary folder's parent is writable by all
            "PerSourcePenalties no",  # one test's failed logins would lock out the next
            "MaxStartups 200",
        )

    def _add_account(self) -> None:
        self._write("group", f"{self.user}:x:{self._gid}:")
        self._write_account("x")
        if self._password is not None:
            secret = self._write("secret", self._password)
            self._write_account(self._tool("openssl", "passwd", "-6", "-in", secret))

    def _write_account(self, password_hash: str) -> None:
        ids = f"{self._uid}:{self._gid}"
        self._write("passwd", f"{self.user}:{password_hash}:{ids}::{self.root}:/bin/sh")

    def _command(self) -> list[str | Path]:
        return [self.prefix / "bin/sshd", "-D", "-e", "-f", self._config]

    def _environment(self) -> dict[str, str]:
        return {
            "LD_PRELOAD": str(self.prefix / "lib/libnss_wrapper.so"),
            "NSS_WRAPPER_PASSWD": str(self.folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.folder / "group"),
        }

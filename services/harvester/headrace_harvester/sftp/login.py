"""Logs in to a host, through its jump host if it has one. Host keys are always checked."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import asyncssh

from headrace.errors import BadSettings, TryAgain, describe
from headrace_harvester import PREFIX
from headrace_harvester.hosts.sources import SSH_PORT, Host, Server, Ssh

WINDOW = 16 * 2**20
KEEPALIVE = 15
# AES-GCM comes first, since it costs less than half of the default.
CIPHERS = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"
SYSTEM_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")

Connection = asyncssh.SSHClientConnection


class HostAway(TryAgain):
    """The host cannot be reached, or the link to it broke."""


class Refused(HostAway):
    """The host's key or our credentials were refused, which waiting will not mend."""


class _KeyRecorder(asyncssh.SSHClient):
    """asyncssh asks it only about a key that known_hosts does not have."""

    unknown_key: asyncssh.SSHKey | None = None

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.unknown_key = key
        return False


async def connect(host: Host, timeout: float, cleanup: ExitStack) -> Connection:
    tunnel = await _tunnel(host, timeout, cleanup)
    return await _log_in(host.server, host.ssh, tunnel, timeout, cleanup)


async def offered_key(host: Host, timeout: float, *, of_jump: bool) -> tuple[str, str]:
    """A known_hosts line for the key that the host shows, unchecked, and its fingerprint."""
    server = host.ssh.ssh_jump if of_jump and host.ssh.ssh_jump else host.server
    with ExitStack() as cleanup:
        tunnel = {} if of_jump else await _tunnel(host, timeout, cleanup)
        # ~/.ssh/config may give the name another address or port, and known_hosts has those.
        options = asyncssh.SSHClientConnectionOptions(**_address(server), client_keys=None)
        try:
            async with asyncio.timeout(timeout):
                key = await asyncssh.get_server_host_key(**_address(server), **tunnel)
        except (OSError, asyncssh.Error) as error:
            raise HostAway(f"cannot reach {server}: {describe(error)}") from None
    if key is None:
        raise HostAway(f"{server} shows no host key")
    name = options.host_key_alias or options.host
    name = name if options.port == SSH_PORT else f"[{name}]:{options.port}"
    return f"{name} {key.export_public_key().decode().strip()}", key.get_fingerprint()


def check_keys(hosts: Sequence[Host]) -> None:
    for host in hosts:
        _credentials(host.ssh, None)


async def _tunnel(host: Host, timeout: float, cleanup: ExitStack) -> dict[str, Any]:
    """A connection, since a jump host that is given by name would not get our known_hosts."""
    if host.ssh.ssh_jump is None:
        return {}
    common, own = host.common_ssh, host.ssh
    known = "\n".join(filter(None, (common.ssh_known_hosts, own.ssh_known_hosts))) or None
    ssh = common if common.ssh_key or common.ssh_password else own
    ssh = ssh.model_copy(update={"ssh_known_hosts": known})
    return {"tunnel": await _log_in(host.ssh.ssh_jump, ssh, {}, timeout, cleanup)}


async def _log_in(
    server: Server, ssh: Ssh, tunnel: dict[str, Any], timeout: float, cleanup: ExitStack
) -> Connection:
    recorder = _KeyRecorder()
    try:
        async with asyncio.timeout(timeout):
            connection = await asyncssh.connect(
                **_address(server),
                **_credentials(ssh, server.password),
                **tunnel,
                username=server.user or (),
                known_hosts=_known_hosts(ssh),
                client_factory=lambda: recorder,
                encryption_algs=CIPHERS,
                compression_algs=["none", "zlib@openssh.com"],
                keepalive_interval=KEEPALIVE,
                agent_forwarding=False,
                window=WINDOW,
            )
    except asyncssh.HostKeyNotVerifiable as error:
        raise Refused(_distrust(server, recorder.unknown_key, error.reason)) from None
    except asyncssh.PermissionDenied as error:
        raise Refused(
            f"{server} refused the login ({error.reason}): "
            "check the user in SOURCES, and SSH_KEY or SSH_PASSWORD"
        ) from None
    except (OSError, ValueError, asyncssh.Error) as error:
        if "host key" in str(error):  # it has none of the type that we know
            key = await _any_key(server, tunnel, timeout)
            raise Refused(_distrust(server, key, str(error))) from None
        raise HostAway(f"cannot reach {server}: {describe(error)}") from None
    cleanup.callback(connection.abort)  # close() would wait for a stalled link
    return connection


async def _any_key(
    server: Server, tunnel: dict[str, Any], timeout: float
) -> asyncssh.SSHKey | None:
    try:
        async with asyncio.timeout(timeout):
            return await asyncssh.get_server_host_key(**_address(server), **tunnel)
    except (OSError, asyncssh.Error):
        return None


def _distrust(server: Server, key: asyncssh.SSHKey | None, reason: str) -> str:
    shown = f"{key.get_algorithm()} {key.get_fingerprint()}" if key else reason
    return (
        f"the host key of {server} is unknown or has changed ({shown}): if its administrator "
        "confirms it, put the line from `headrace-harvester trust` in SSH_KNOWN_HOSTS"
    )


def _address(server: Server) -> dict[str, Any]:
    return {"host": server.host, "port": server.port or ()}


def _known_hosts(ssh: Ssh) -> asyncssh.SSHKnownHosts:
    """Always an object: left to ~/.ssh/config, the check could be turned off."""
    files = [Path(name).expanduser() for name in SYSTEM_KNOWN_HOSTS]
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    return _parsed_known_hosts(ssh.ssh_known_hosts or "\n".join(texts))


@lru_cache(4)
def _parsed_known_hosts(text: str) -> asyncssh.SSHKnownHosts:
    """Otherwise each of many hosts would have the keys of them all decoded."""
    return asyncssh.import_known_hosts(text)


def _credentials(ssh: Ssh, password_in_url: str | None) -> dict[str, Any]:
    passphrase = ssh.ssh_key_passphrase and ssh.ssh_key_passphrase.get_secret_value()
    password = password_in_url or (ssh.ssh_password and ssh.ssh_password.get_secret_value())
    options: dict[str, Any] = {"password": password}
    if ssh.ssh_key:
        key = _private_key(ssh.ssh_key.get_secret_value(), passphrase)
        return options | {"client_keys": [key], "agent_path": None}
    if password:  # each of the agent's keys would use up one of the server's few tries
        return options | {"client_keys": None, "agent_path": None}
    return options | {"passphrase": passphrase}


@cache
def _private_key(text: str, passphrase: str | None) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(text, passphrase)
    except ValueError as error:
        needs_phrase = "passphrase" in str(error).lower() or "decrypt" in str(error)
        name = "SSH_KEY_PASSPHRASE" if needs_phrase else "SSH_KEY"
        raise BadSettings(f"{PREFIX}{name}: cannot open the private key: {error}") from None

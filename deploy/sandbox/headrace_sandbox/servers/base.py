"""What every server has: a folder, a port, a log, and a process to start and stop."""

import os
import pwd
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

from headrace_sandbox.certificates import Certificates
from headrace_sandbox.debian import unpack
from headrace_sandbox.packages import cached, installed
from headrace_sandbox.ports import is_listening, release_port, reserve_port
from headrace_sandbox.process import Child, make_scratch, remove_scratch

START_TIMEOUT = 180
STOP_TIMEOUT = 60


class ServerFailed(Exception):
    pass


class Server(ABC):
    """Its URL is known before it starts, and its port and data last until `close()`."""

    package: ClassVar[str]
    stop_signal: ClassVar[int] = signal.SIGTERM

    def __init__(self) -> None:
        self.prefix = self._install()
        # PostgreSQL and OpenSearch refuse root, and file permissions mean nothing to it.
        self._uid, self._gid = os.geteuid(), os.getegid()
        self._run_as: dict[str, Any] = {}
        if self._uid == 0:
            nobody = pwd.getpwnam("nobody")
            self._uid, self._gid = nobody.pw_uid, nobody.pw_gid
            self._run_as = {"user": self._uid, "group": self._gid, "extra_groups": []}
        self._child: Child | None = None
        self._cleanup = ExitStack()
        self.folder = make_scratch(type(self).__name__.lower())
        self._cleanup.callback(remove_scratch, self.folder)
        os.chown(self.folder, self._uid, self._gid)
        self._log_file = self._write("server.log", "")
        self.port = self._reserve_port()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    @abstractmethod
    def url(self) -> str: ...

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.exit_code is None

    @property
    def pid(self) -> int:
        assert self._child is not None, "the server was never started"
        return self._child.pid

    def launch(self) -> None:
        """Start without waiting, so that several servers can come up side by side."""
        if not self.running:
            log = self._log_file
            self._child = Child(self._command(), stdout=log, stderr=log, **self._options())

    def start(self) -> None:
        """Returns once the server answers."""
        self.launch()
        deadline = time.monotonic() + START_TIMEOUT
        while not self._is_ready():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise ServerFailed(f"{type(self).__name__} did not start:\n{self.log[-4000:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        if self._child is not None:
            self._child.stop(self.stop_signal, STOP_TIMEOUT)

    def kill(self) -> None:
        if self._child is not None:
            self._child.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """Stop for good, and remove the data."""
        with self._cleanup:
            self.stop()

    @abstractmethod
    def _command(self) -> list[str | Path]: ...

    def _install(self) -> Path:
        return installed(self.package)

    def _environment(self) -> dict[str, str]:
        return {}

    def _is_ready(self) -> bool:
        return is_listening(self.port)

    def _options(self) -> dict[str, Any]:
        environment = {
            "PATH": f"{self.prefix}/bin:{os.defpath}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            **self._environment(),
        }
        return {"env": environment, "cwd": self.folder, **self._run_as}

    def _tool(self, name: str, *arguments: str | Path) -> str:
        """Run one of the package's programs as the server's user, and return its output."""
        done: subprocess.CompletedProcess[str] = subprocess.run(
            [self.prefix / "bin" / name, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            **self._options(),
        )
        if done.returncode:
            raise ServerFailed(f"{name} failed: {done.stderr or done.stdout}")
        return done.stdout.strip()

    def _reserve_port(self) -> int:
        port = reserve_port()
        self._cleanup.callback(release_port, port)
        return port

    def _write(self, name: str, *lines: str) -> Path:
        """Write a file that only the server's user can read."""
        path = self.folder / name
        path.write_text("".join(f"{line}\n" for line in lines if line))
        path.chmod(0o600)
        os.chown(path, self._uid, self._gid)
        return path

    def _make_folder(self, name: str) -> Path:
        path = self.folder / name
        path.mkdir()
        os.chown(path, self._uid, self._gid)
        return path

    def _copy_certificates(self, tls: Certificates, folder: str = ".") -> tuple[Path, Path, Path]:
        """The CA, certificate and key, where the server's user can read them."""
        ca, certificate, key = (
            self._write(f"{folder}/{path.name}", path.read_text())
            for path in (tls.ca, tls.server_cert, tls.server_key)
        )
        return ca, certificate, key


class DebianServer(Server):
    """One that conda-forge lacks."""

    def _install(self) -> Path:
        return cached(self.package, lambda to: unpack(to, self.package, with_libraries=True))

    def _environment(self) -> dict[str, str]:
        return {"LD_LIBRARY_PATH": ":".join(map(str, self.prefix.glob("usr/lib/*-linux-*")))}

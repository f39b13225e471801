"""Installs the servers and tools from conda-forge into a cache folder, once."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# One prefix for each server, since their dependencies conflict.
PINS = {
    "couchdb": {"couchdb": "3.3.1"},
    "docker-compose": {"docker-compose": "5.5.1"},
    "java": {"openjdk": "25", "maven": "3.9"},
    "kustomize": {"kustomize": "5.8.1"},
    "mosquitto": {"mosquitto": "2.0.20"},
    "mysql": {"mysql-server": "9.6.0", "mysql-client": "9.6.0"},
    "nginx": {"nginx": "1.31.1"},
    "opensearch": {"opensearch": "3.5.0", "openjdk": "25"},
    "openssh": {"openssh": "10.5p1", "nss_wrapper": "1.1.16"},
    "postgresql": {"postgresql": "18.6"},
    "prometheus": {"prometheus": "2.34.0"},
    "rabbitmq": {"rabbitmq-server": "4.2.5"},
    "rclone": {"rclone": "1.73.3"},
}


class NotDownloaded(Exception):
    """The registry is out of reach, or doesn't have the package."""

    def __init__(self, package: str, reason: object) -> None:
        super().__init__(f"{package} could not be downloaded: {' '.join(str(reason).split()):.600}")


def cache_folder() -> Path:
    if chosen := os.environ.get("HEADRACE_CACHE"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        # Root's servers run as an unprivileged user, who cannot enter root's home.
        return Path("/var/cache/headrace")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headrace"


def installed(package: str) -> Path:
    """The prefix that holds the package. Only the first call on a machine uses the network."""
    pins = PINS[package]

    def install(prefix: Path) -> None:
        # The caller's thread may be running an event loop already.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _install(package, prefix)).result()

    return cached("-".join(f"{name}-{version}" for name, version in pins.items()), install)


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder of this name. `fill` creates it, unless an earlier call finished that."""
    folder = cache_folder() / name
    complete = folder / ".complete"
    if complete.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    # One lock for each folder, since filling one may need another, as Maven needs its JDK.
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            fill(folder)
            complete.touch()
    return folder


async def _install(package: str, prefix: Path) -> None:
    import rattler  # slow to load, and needed only once
    from rattler.exceptions import GatewayError, InstallerError, SolverError

    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{name}={version}" for name, version in PINS[package].items()],
            gateway=rattler.Gateway(cache_dir=prefix.parent / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    except (GatewayError, SolverError) as error:
        raise NotDownloaded(package, error) from error
    try:
        await rattler.install(
            records, prefix, cache_dir=prefix.parent / "packages", show_progress=False
        )
    except InstallerError as error:
        if "failed to fetch" in str(error):
            raise NotDownloaded(package, error) from error
        raise

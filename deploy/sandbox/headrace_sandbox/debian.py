"""Programs that conda-forge lacks, unpacked from the system's apt packages."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from headrace_sandbox.packages import NotDownloaded


def unpack(folder: Path, *names: str, with_libraries: bool = False) -> None:
    """The first of these packages that apt has, and the dependencies that the system lacks.

    With package lists of its own, apt needs no root and changes nothing on the system.
    """
    if not shutil.which("apt-get"):
        raise NotDownloaded(names[0], "it comes from apt, which this system lacks")
    fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"]
    with tempfile.TemporaryDirectory() as work:

        def apt(*arguments: str) -> subprocess.CompletedProcess[str]:
            private = [f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
            command = ["apt-get", *private, "-oDebug::NoLocking=1", *arguments]
            return subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)

        for part in ("lists", "archives"):
            Path(work, part, "partial").mkdir(parents=True)
        problems = apt("update").stderr  # one unreachable repository need not matter
        for name in names:
            download = apt(*(fetch if with_libraries else ["download"]), name)
            if download.returncode == 0:
                for archive in Path(work).rglob("*.deb"):
                    subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
                return
            problems += download.stderr
    raise NotDownloaded(names[0], problems)

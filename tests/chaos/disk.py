"""Two ways for the kernel to refuse the writer's spool: ENOSPC and EFBIG."""

import asyncio
import resource
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from headrace_sandbox.process import Child, make_scratch, remove_scratch
from tests.chaos.faults import happens

PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
FILE_SIZE_LIMIT = 200_000  # less than the spool's files, and more than the writer's log


class SmallDisk:
    """A tmpfs in a mount namespace of its own, which an ordinary user may have on most systems.

    A writer that is started from `.scripts` finds it at `.path`.
    """

    def __init__(self, cleanup):
        self.scripts = make_scratch("disk")
        cleanup.callback(remove_scratch, self.scripts)
        self.path = self.scripts / "spool"
        self.path.mkdir()
        mount = shlex.join(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", str(self.path)])
        subprocess.run([*PRIVATE_MOUNTS, "sh", "-c", mount], check=True, capture_output=True)

        log = self.scripts / "holder.log"
        command = [*PRIVATE_MOUNTS, "sh", "-c", f"{mount} && echo mounted && exec sleep infinity"]
        holder = Child(command, stdout=log, stderr=log)
        cleanup.callback(holder.kill)
        while not log.read_text():
            assert holder.exit_code is None
        self._ballast = Path(f"/proc/{holder.pid}/root{self.path}/ballast")

        enter = f"nsenter --target {holder.pid} --user --mount --preserve-credentials"
        program = shlex.quote(str(Path(sys.executable).with_name("headrace-writer")))
        script = self.scripts / "headrace-writer"
        script.write_text(f'#!/bin/sh\nexec {enter} {program} "$@"\n')
        script.chmod(0o700)

    async def overflow(self, writer, seconds):
        """Keep the disk full. In the longer half of these faults, the writer dies meanwhile."""
        # SQLite reuses the room in its log, so only a new log is sure to need more.
        await writer.stop()
        await writer.start()

        async def is_felt():
            self._fill()
            return await _is_full(writer)

        hit = await happens(is_felt, within=10)
        for _ in range(int(seconds * 10)):
            self._fill()
            await asyncio.sleep(0.1)
        if dies := seconds > 1.3:
            await writer.daemon.kill()
        self._ballast.unlink()
        if dies:
            await writer.start()
        return hit

    def _fill(self):
        with self._ballast.open("ab", buffering=0) as ballast, suppress(OSError):
            while ballast.write(bytes(2**20)):
                pass


async def limit_file_size(writer, seconds):
    pid, usual = writer.daemon.pid, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (FILE_SIZE_LIMIT, usual[1]))
    hit = await happens(lambda: _is_full(writer), within=6)
    await asyncio.sleep(seconds / 2)
    if writer.daemon.running:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    return hit


async def _is_full(writer):
    return bool(await writer.metric("headrace_spool_full"))

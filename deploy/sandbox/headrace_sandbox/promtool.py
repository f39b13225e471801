"""Finds promtool. conda-forge's Prometheus lacks it, so it may come out of an apt package."""

import shutil
import tempfile
from pathlib import Path

from headrace_sandbox.debian import unpack
from headrace_sandbox.packages import cache_folder

_PACKAGES = ("promtool", "prometheus")  # it has had a package of its own since Debian 13


def find_promtool() -> Path | None:
    """The one on the PATH, or one unpacked into the cache. None on a system without apt."""
    if found := shutil.which("promtool"):
        return Path(found)
    cached = cache_folder() / "promtool"
    if not cached.exists():
        if not shutil.which("apt-get"):
            return None
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            unpack(Path(folder), *_PACKAGES)
            Path(folder, "usr/bin/promtool").replace(cached)
    return cached

"""Globs as a shell reads them, on paths that are matched a folder at a time."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache

ANY_DEPTH = "**"

Glob = tuple[str, ...]


def parse_glob(text: str) -> Glob:
    """A glob that ends in a slash or in `**` means the files in there."""
    steps = tuple(step for step in text.split("/") if step not in ("", "."))
    return (*steps, "*") if text.endswith("/") or steps[-1:] == (ANY_DEPTH,) else steps


def is_literal(step: str) -> bool:
    return not any(mark in step for mark in "*?[")


@lru_cache(maxsize=1024)
def name_pattern(step: str) -> re.Pattern[str]:
    """A wildcard passes over hidden names, such as the temporary files of rsync and editors."""
    return re.compile(("" if step.startswith(".") else r"(?!\.)") + fnmatch.translate(step))


def matches(glob: Sequence[str], steps: Sequence[str]) -> bool:
    if not glob or not steps:
        return not glob and not steps
    if glob[0] == ANY_DEPTH:
        return matches(glob[1:], steps) or matches(glob, steps[1:])
    return bool(name_pattern(glob[0]).match(steps[0])) and matches(glob[1:], steps[1:])


def leads_into(glob: Sequence[str], folder: Sequence[str]) -> bool:
    """Whether it could match a file in this folder, or further down."""
    if not folder or not glob or glob[0] == ANY_DEPTH:
        return bool(glob)
    return bool(name_pattern(glob[0]).match(folder[0])) and leads_into(glob[1:], folder[1:])


def parse_exclusion(text: str) -> Glob:
    """One that does not start at the root holds in any folder."""
    return parse_glob(text if text.startswith("/") else f"{ANY_DEPTH}/{text}")


def matches_any(globs: Sequence[Glob], path: str) -> bool:
    return any(matches(glob, path.split("/")[1:]) for glob in globs)

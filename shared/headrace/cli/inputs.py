"""Lets several routes read the files of one command line, standard input among them."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any


def for_each(routes: int, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The options for each route, with every file at its start."""
    if routes == 1:
        yield options
        return
    files: list[IO[bytes]] = []
    with ExitStack() as copies:

        def rereadable(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(rereadable, value))
            if not isinstance(value, io.BufferedIOBase):
                return value
            file: Any = value
            if not file.seekable():
                copy: Any = copies.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                copy.raw.name, file = file.name, copy
            files.append(file)
            return file

        options = {name: rereadable(value) for name, value in options.items()}
        for _ in range(routes):
            for file in files:
                file.seek(0)
            yield options

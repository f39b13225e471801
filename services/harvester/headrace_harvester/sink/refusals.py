"""Files of which the table takes no row, as when a trigger drops them. No I/O.

That looks the same as a table that is broken. So those files sit out a poll: if the host's other
files then load, the trouble is theirs alone.
"""

from collections.abc import Iterable

from headrace.sql.storing import TakesNoRows


class FilesRefused(TakesNoRows):
    def __init__(self, error: TakesNoRows, paths: Iterable[str]) -> None:
        super().__init__(str(error))
        self.paths = frozenset(paths)


class Refusals:
    """Of one host."""

    def __init__(self) -> None:
        self.sitting_out: dict[str, str] = {}  # by path: why
        self._loaded_before = 0  # when no file was refused

    def note(self, error: FilesRefused) -> None:
        self.sitting_out |= dict.fromkeys(error.paths, str(error))

    def end_round(self, loaded: int) -> dict[str, str]:
        """Once the other files are read. Give each file's problem, and let it be tried again.

        `loaded` counts the host's committed bytes. While those stand still, nothing shows that
        the table works: this raises `TakesNoRows`, and the caller waits for the database.
        """
        refused, self.sitting_out = self.sitting_out, {}
        if not refused:
            self._loaded_before = loaded
        elif loaded == self._loaded_before:
            raise TakesNoRows(next(iter(refused.values())))
        return {path: f"waits, since for its records {why}" for path, why in refused.items()}

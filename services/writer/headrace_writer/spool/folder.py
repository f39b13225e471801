"""The spools in STATE_DIR. Reads, never writes."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from headrace.errors import HeadraceError
from headrace_writer.spelling import ID_PREFIX
from headrace_writer.spool.owner import Owner, read_owner


@dataclass(frozen=True)
class Found:
    path: Path
    owner: Owner | None

    @property
    def client_id(self) -> str:
        return unquote(self.path.stem)

    @property
    def table(self) -> str | None:
        """A spool without an owner's note has its table in its name, unless a user named it."""
        if self.owner:
            return self.owner.spelling.table
        is_default = self.client_id.startswith(ID_PREFIX)
        return self.client_id.removeprefix(ID_PREFIX) if is_default else None


def spool_path(folder: Path, client_id: str) -> Path:
    return folder / f"{quote(client_id, safe='')}.spool"


def spools_in(folder: Path) -> list[Found]:
    """A note that cannot be read counts as none here. It stops only the writer that owns it."""
    paths = {
        each.with_suffix(".spool") for end in ("spool", "owner") for each in folder.glob(f"*.{end}")
    }
    found = []
    for path in sorted(paths):
        owner = None
        with suppress(HeadraceError):
            owner = read_owner(path)
        found.append(Found(path, owner))
    return found

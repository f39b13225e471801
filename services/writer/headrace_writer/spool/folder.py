"""The spools in STATE_DIR: which is ours, and which has been left behind. Reads, never writes."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from urllib.parse import quote, unquote

from headrace.errors import HeadraceError
from headrace_writer import topics
from headrace_writer.spool.file import Contents, is_in_use, peek
from headrace_writer.spool.owner import ID_PREFIX, Owner, owner_path, read_owner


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


@dataclass(frozen=True)
class Orphan:
    description: str  # with the remedy
    is_urgent: bool  # or else it may well belong to a writer that runs now and then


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


def choose(spools: Sequence[Found], wanted: Owner, spellings: Sequence[str]) -> Found | None:
    """The spool of this table, for a writer that has no client id of its own.

    `spellings` are the ways to write the table's name, best first.
    """
    owned = [(each, each.owner) for each in spools if each.owner and not each.owner.is_named]
    owned.sort(key=lambda pair: pair[1].broker != wanted.broker)
    choices = (
        *(
            each
            for each, owner in owned
            if owner.spelling == wanted.spelling or owner.has_table_of(wanted)
        ),
        *(each for name in spellings for each in spools if not each.owner and each.table == name),
        *(each for each, owner in owned if owner.may_be(wanted) and not is_in_use(each.path)),
    )
    return next(iter(choices), None)


def orphans(folder: Path, ours: Path, wanted: Owner) -> Iterator[Orphan]:
    """Spools that no writer uses, and that hold messages or have a session on our topics."""
    for found in spools_in(folder):
        if found.path == ours:
            continue
        try:
            contents = peek(found.path)
        except HeadraceError as error:
            yield Orphan(str(error), is_urgent=False)
            continue
        if contents and (contents.messages or _was_replaced(found, contents, wanted)):
            owner = found.owner
            may_return = owner.is_drained or owner.is_named if owner else not found.table
            yield Orphan(_describe(found, contents), bool(contents.messages) or not may_return)


def _was_replaced(found: Found, contents: Contents, wanted: Owner) -> bool:
    if owner := found.owner:
        ours, theirs = (
            (each.broker, each.spelling.servers, each.spelling.database) for each in (wanted, owner)
        )
        if ours != theirs:
            return False
    filters = map(topics.unshared, contents.subscriptions)
    return any(topics.overlap(*pair) for pair in product(filters, wanted.topics))


def _describe(found: Found, contents: Contents) -> str:
    target = found.owner.spelling if found.owner else found.table and f"the table {found.table}"
    variables = {"WRITER_TABLE": found.table, "WRITER_MQTT_CLIENT_ID": found.client_id}
    given = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items() if value)
    return (
        f"no writer uses the spool {found.path}, which holds {contents.messages:,} messages for "
        f"{target or 'a table that it does not name'}, and its session at the broker may hold "
        f"more. To write them, run `{given} headrace-writer run --once` with that writer's other "
        f"settings. To give them up, delete the spool and {owner_path(found.path).name}"
    )

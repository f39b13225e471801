"""The spool on disk. Every call blocks, and a write is durable when it returns."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from headrace.errors import Stop
from headrace.sql.commits import Commit, History
from headrace_writer.messages import DiskTrouble
from headrace_writer.spool import nodes
from headrace_writer.spool.entries import ROW_OVERHEAD, Entry
from headrace_writer.spool.lock import looking, own
from headrace_writer.spool.rejected import Note
from headrace_writer.standings import Birth, Changes, SavedNodes

FORMAT_VERSION = 1
SHRINK_ABOVE = 64 * 2**20
PROBE_BYTES = 256 * 1024

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SETUP = """
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = OFF;
    PRAGMA journal_size_limit = 16777216;
"""
_CREATE = f"""
    BEGIN;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY, received INTEGER, messages INTEGER, checksum INTEGER, data BLOB
    );
    CREATE TABLE rejected (packet_id INTEGER PRIMARY KEY, digest TEXT, received INTEGER);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
    PRAGMA wal_checkpoint(TRUNCATE);
"""
# A spool works without these, so they need no new format.
_ADD = "CREATE TABLE IF NOT EXISTS receipts (id INTEGER PRIMARY KEY, receipt BLOB);"


class Contents(NamedTuple):
    messages: int
    subscriptions: list[str]
    commits: list[Commit]


class SpoolFile:
    def __init__(self, path: Path, cache_bytes: int) -> None:
        self.path, self._cache_bytes = path, cache_bytes
        self.subscriptions: list[str] = []  # what the broker's session may hold
        self._nodes_to_restore: SavedNodes | None = None  # of a file that was started afresh
        self._has_nodes = False
        self._connection: sqlite3.Connection | None = None
        self._lock: int | None = None

    def lock(self) -> None:
        self._lock = own(self.path)

    def close(self) -> None:
        self._disconnect()
        if self._lock is not None:
            os.close(self._lock)

    def survey(self) -> tuple[int, int, int]:
        """The number of messages, their size, and the last entry's id."""
        with self._transaction() as db:
            self.subscriptions = _subscriptions(db)
            query = "SELECT total(messages), total(length(data) + ?), max(id) FROM entries"
            messages, size, last = db.execute(query, [ROW_OVERHEAD]).fetchone()
        return int(messages), int(size), last or 0

    def oldest(self) -> int | None:
        with self._transaction() as db:
            row = db.execute("SELECT received FROM entries ORDER BY id LIMIT 1").fetchone()
        return row[0] if row else None

    def append(
        self, entries: Sequence[Entry], receipt: tuple[int, bytes], changes: Changes | None
    ) -> None:
        # A commit that reported an error may be there all the same, under an id that we use again.
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", entries)
            if entries:
                db.execute("REPLACE INTO receipts VALUES (?, ?)", receipt)
            if changes:
                nodes.save(db, changes)

    def open_nodes(self) -> SavedNodes:
        with self._transaction() as db:
            db.executescript(nodes.CREATE)
            self._has_nodes = True
            return nodes.load(db)

    def births(self, ids: Collection[str]) -> list[Birth]:
        with self._transaction() as db:
            return nodes.find_births(db, ids)

    def receipts(self) -> list[tuple[int, bytes]]:
        with self._transaction() as db:
            return db.execute("SELECT * FROM receipts ORDER BY id").fetchall()

    def forget_receipts(self) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM receipts")

    def read(self, after: int, largest: int, most: float) -> list[Entry]:
        entries: list[Entry] = []
        size = messages = 0
        query = "SELECT * FROM entries WHERE id > ? ORDER BY id"
        with self._transaction() as db, closing(db.execute(query, [after])) as rows:
            for entry in map(Entry._make, rows):
                if not entry.is_intact:
                    if entries:
                        break
                    raise _damaged(self.path, f"entry {entry.id} fails its checksum")
                entries.append(entry)
                size, messages = size + entry.size, messages + entry.messages
                if size >= largest or messages >= most:
                    break
        return entries

    def rejected(self) -> list[Note]:
        with self._transaction() as db:
            return db.execute("SELECT * FROM rejected").fetchall()

    def commits(self) -> list[Commit]:
        with self._transaction() as db:
            return _commits(db)

    def remove(
        self,
        spans: Sequence[tuple[int, int]],
        rejected: Sequence[Note],
        horizon: int,
        first_receipt: int,
        commits: Sequence[Commit],
    ) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO notes VALUES ('commits', ?)", [orjson.dumps(commits)])
            db.execute("DELETE FROM receipts WHERE id < ?", [first_receipt])
            db.executemany("REPLACE INTO rejected VALUES (?, ?, ?)", rejected)
            db.execute("DELETE FROM rejected WHERE received <= ?", [horizon])
            db.executemany("DELETE FROM entries WHERE id BETWEEN ? AND ?", spans)
            if self._has_nodes:
                nodes.remove_unused(db)

    def note_subscriptions(self, filters: list[str]) -> None:
        with self._transaction() as db:
            db.execute("REPLACE INTO notes VALUES ('subscriptions', ?)", [json.dumps(filters)])
        self.subscriptions = filters
        emptied_mark(self.path).unlink(missing_ok=True)

    def probe(self) -> None:
        """Fail unless the disk takes writes again."""
        with self._transaction() as db:
            db.execute("REPLACE INTO notes VALUES ('probe', randomblob(?))", [PROBE_BYTES])
        with self._transaction() as db:
            db.execute("DELETE FROM notes WHERE name = 'probe'")
        with self._transaction() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self) -> None:
        """Give back the room that an outage took. This is quick when the spool is empty."""
        with self._transaction() as db:
            if self.path.stat().st_size > SHRINK_ABOVE:
                db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def start_afresh(self) -> None:
        """For a spool whose entries are all in the database: on a full disk, DELETE fails too."""
        if self._has_nodes and not self._nodes_to_restore:
            with self._transaction() as db:
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                saved = nodes.load(db)
                size = sum(each.stat().st_size for each in self._files if each.exists())
            # Until the new file has the births, a crash would lose them. That needs a real gain.
            if saved.births and size - nodes.size_on_disk(saved) < 3 * PROBE_BYTES:
                return
            self._nodes_to_restore = saved
        self._disconnect()
        with _translated(self.path):
            with suppress(OSError):
                emptied_mark(self.path).touch(0o600)
            for each in self._files:  # in this order: SQLite discards a log that has no file
                each.unlink(missing_ok=True)
            if self._nodes_to_restore:
                self._connection = self._connect()

    @property
    def _files(self) -> tuple[Path, Path]:
        return self.path, Path(f"{self.path}-wal")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with _translated(self.path):
            self._connection = self._connection or self._connect()
            with self._connection:
                yield self._connection

    def _connect(self) -> sqlite3.Connection:
        self.path.touch(0o600)
        db = sqlite3.connect(self.path, check_same_thread=False)
        try:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # needs no shared memory file
            is_new = _is_new(db, self.path)
            db.execute(f"PRAGMA cache_size = -{self._cache_bytes // 1024}")
            db.executescript(
                _SETUP + (_CREATE if is_new else "") + _ADD + nodes.CREATE * self._has_nodes
            )
            if is_new and self.subscriptions:
                with db:
                    noted = json.dumps(self.subscriptions)
                    db.execute("INSERT INTO notes VALUES ('subscriptions', ?)", [noted])
                emptied_mark(self.path).unlink(missing_ok=True)
            if self._nodes_to_restore:
                with db:
                    nodes.save(db, Changes(self._nodes_to_restore))
                self._nodes_to_restore = None
        except BaseException:
            db.close()
            raise
        return db

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def emptied_mark(path: Path) -> Path:
    """Tells a spool that we deleted from a lost one. It has no content, so a full disk takes it."""
    return path.with_suffix(".emptied")


def check_writable(path: Path) -> None:
    existing = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not os.access(existing, os.W_OK) or (existing != path and not existing.is_dir()):
        raise Stop(f"cannot write to {existing}: allow it, or change WRITER_STATE_DIR")


def peek(path: Path) -> Contents | None:
    """Look at a spool without changing it. None if there is none, or a writer is using it."""
    if not path.exists():
        return None
    with _translated(path), ExitStack() as stack:
        if not stack.enter_context(looking(path)):
            return None
        # After a crash the latest commits are in the log, which `immutable` would not read.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        uri = f"{path.absolute().as_uri()}?{mode}"
        db = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
        if _is_new(db, path):
            return Contents(0, [], [])
        [messages] = db.execute("SELECT total(messages) FROM entries").fetchone()
        return Contents(int(messages), _subscriptions(db), _commits(db))


def is_in_use(path: Path) -> bool:
    with _translated(path), looking(path) as is_free:
        return not is_free


def _subscriptions(db: sqlite3.Connection) -> list[str]:
    noted = db.execute("SELECT value FROM notes WHERE name = 'subscriptions'").fetchone()
    return list(json.loads(noted[0])) if noted else []


def _commits(db: sqlite3.Connection) -> list[Commit]:
    noted = db.execute("SELECT value FROM notes WHERE name = 'commits'").fetchone()
    commits = json.loads(noted[0]) if noted else []
    return [Commit(**each | {"history": History(**each["history"])}) for each in commits]


def _is_new(db: sqlite3.Connection, path: Path) -> bool:
    [version] = db.execute("PRAGMA user_version").fetchone()
    if version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchall():
        return True
    if version != FORMAT_VERSION:
        raise Stop(
            f"the spool {path} has format {version}, and this writer reads {FORMAT_VERSION}: "
            "empty it with the writer that made it, or move it away"
        )
    return False


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
            raise _damaged(path, str(error)) from None
        raise DiskTrouble(f"cannot use the spool {path}: {error}") from None
    except OSError as error:
        raise DiskTrouble(f"cannot use the spool {path}: {error.strerror}") from None


def _damaged(path: Path, why: str) -> Stop:
    return Stop(
        f"the spool {path} is damaged ({why}). It may hold messages, so it was kept: "
        "salvage it with sqlite3, or move it away to start with an empty one"
    )

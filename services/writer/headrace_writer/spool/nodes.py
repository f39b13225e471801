"""The spool's tables for Sparkplug. They change in the transaction that adds the messages.

A spool works without them, so they need no new format.
"""

import sqlite3
from collections.abc import Collection

from headrace_writer.standings import Birth, Changes, SavedNodes

# `ended` is the last entry that may need a birth which no longer holds.
CREATE = """
    CREATE TABLE IF NOT EXISTS nodes (name TEXT PRIMARY KEY, state BLOB) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS births (
        id TEXT PRIMARY KEY, ended INTEGER, node TEXT, device TEXT, declarations TEXT
    );
    CREATE INDEX IF NOT EXISTS ended_births ON births (ended) WHERE ended IS NOT NULL;
"""


def load(db: sqlite3.Connection) -> SavedNodes:
    holding = db.execute("SELECT node, device, id, declarations FROM births WHERE ended IS NULL")
    births = [(node, device, Birth(*birth)) for node, device, *birth in holding]
    return SavedNodes(db.execute("SELECT name, state FROM nodes").fetchall(), births)


def size_on_disk(saved: SavedNodes) -> int:
    """About, with SQLite's own overhead."""
    births = sum(len(birth.declarations) + 200 for *_, birth in saved.births)
    return 2 * (births + sum(len(name) + len(state) for name, state in saved.nodes))


def find_births(db: sqlite3.Connection, ids: Collection[str]) -> list[Birth]:
    query = "SELECT id, declarations FROM births WHERE id = ?"
    return [Birth(*row) for each in ids for row in db.execute(query, [each])]


def save(db: sqlite3.Connection, changes: Changes) -> None:
    [last_entry] = db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()
    if changes.forgets_all:
        db.execute("DELETE FROM nodes")
        db.execute("UPDATE births SET ended = ? WHERE ended IS NULL", [last_entry])
    db.executemany("DELETE FROM nodes WHERE name = ?", zip(changes.forgotten_nodes))
    db.executemany("REPLACE INTO nodes VALUES (?, ?)", changes.saved.nodes)
    db.executemany(
        "INSERT INTO births VALUES (?, NULL, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET ended = NULL",
        (
            (birth.id, node, device, birth.declarations)
            for node, device, birth in changes.saved.births
        ),
    )
    ended = ((last_entry, each) for each in changes.ended_births)
    db.executemany("UPDATE births SET ended = ? WHERE id = ?", ended)
    remove_unused(db)


def remove_unused(db: sqlite3.Connection) -> None:
    [first_entry] = db.execute("SELECT min(id) FROM entries").fetchone()
    db.execute("DELETE FROM births WHERE ended < ?", [first_entry or 2**63 - 1])

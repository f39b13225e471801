"""A row of the ledger, and its stored form. Format 1 is read too, and is rewritten as 2."""

import json
from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

import orjson

from headrace.rows import Column
from headrace.sql.dialect import Version
from headrace.sql.escapes import escaped, is_ascii, is_text, unescaped
from headrace_harvester.identity.content import NOTHING, Content, Seen
from headrace_harvester.identity.marks import PackedMarks
from headrace_harvester.identity.names import log_name
from headrace_harvester.identity.position import Position, Span, Stream
from headrace_harvester.parse.hours import Trail

VERSION = 2

_NUMBERS = ("bytes_seen", "bytes_loaded", "row_count", "reject_count", "revision", "version")
COLUMNS = (
    Column("host", "text"),
    Column("slot", "int"),
    Column("file", "text", index=True),
    Column("path", "text"),
    *(Column(name, "int") for name in _NUMBERS),
    Column("state", "text"),
)


class Owner(NamedTuple):
    """Whom a row belongs to. Format 1 knows only the host's name."""

    host: str
    host_key: str = ""  # its fingerprint
    table: str = ""  # by the server's own word


class Reload(NamedTuple):
    """A file's records are being replaced."""

    id: str
    settings: str  # the fingerprint of those that it was begun with
    until: int  # the old records end here
    cleared: int = 0  # those before this are gone


class LedgerRow(NamedTuple):
    owner: Owner
    content: Content
    rows: int = 0
    rejects: int = 0
    provisional: Mapping[int, str] = NOTHING
    revision: int = 0  # 0 until it is in the table
    row_version: Version = (0, 0)
    trail: Trail = Trail()
    reload: Reload | None = None
    former: tuple[str, ...] = ()  # its `source_file` before each reload, where that changes

    @property
    def host(self) -> str:
        return self.owner.host


def encode(row: LedgerRow, *, is_unicode: bool = True) -> tuple[object, ...]:
    """The values of `COLUMNS`. Unless the database is Unicode, names and headers are escaped."""
    content = row.content
    state = {
        "host_key": row.owner.host_key,
        "table": row.owner.table,
        "log": content.log,
        "target": content.target,
        "first_modified": content.since,
        "modified": content.modified,
        "marks": list(content.marks.items()),
        "ends": content.ends,
        "digests": list(content.digests.items()),
        "chain": content.chain,
        "position": content.position[:-1],
        "streams": content.position.streams,
        "continued": content.continued,
        "names": content.names,
        "archives": content.archives,
        "absent_since": content.absent_since,
        "left_out": content.is_left_out,
        "met_as_copy": content.is_met_as_copy,
        "provisional": list(row.provisional.items()),
        "trail": row.trail,
    }
    if row.reload or row.former:
        state |= {"reload": row.reload, "former": row.former}
    path = escaped(content.path, is_text if is_unicode else is_ascii)
    text = orjson.dumps(state, default=list).decode()
    return (
        *(row.host, content.slot, content.id, path),
        *(max(content.length, content.position.loaded), content.position.loaded),
        *(row.rows, row.rejects, row.revision, VERSION),
        text if is_unicode else json.dumps(orjson.loads(text)),
    )


@lru_cache(64, typed=True)
def _shared(value: Any) -> Any:
    """An equal value that was met lately, if there is one."""
    return value


def decode(values: Any, row_version: Version) -> LedgerRow:
    """Rows share what they have in common, since all of a host's stay in memory."""
    state = orjson.loads(values["state"])
    if values["version"] == 1:
        state = _from_format_1(state, values["path"])
    streams = (
        Stream(name, _spans(spans), *rest) for name, spans, *rest in state.get("streams", ())
    )
    position = Position(*map(_shared, state["position"]))._replace(streams=tuple(streams))
    continued = {name: _spans(spans) for name, spans in state.get("continued", {}).items()}
    content = Content(
        *(
            values["slot"],
            values["file"],
            intern(str(unescaped(values["path"]))),
            intern(state["log"]),
            state["target"],
        ),
        *(_shared(state["first_modified"]), _shared(values["bytes_seen"])),
        _shared(state["modified"]),
        marks=PackedMarks(dict(state["marks"])),
        ends=tuple(state["ends"]),
        digests={_shared(end): digest for end, digest in state["digests"]},
        chain=_shared(state["chain"]),
        position=position,
        names={intern(path): Seen(*map(_shared, seen)) for path, seen in state["names"].items()},
        archives=state["archives"] or NOTHING,
        absent_since=state["absent_since"],
        is_left_out=state["left_out"],
        is_met_as_copy=state.get("met_as_copy", False),
        continued=continued or NOTHING,
    )
    return LedgerRow(
        _shared(Owner(values["host"], state["host_key"], state["table"])),
        content,
        *(values["row_count"], values["reject_count"], dict(state["provisional"]) or NOTHING),
        revision=values["revision"],
        row_version=_shared(row_version),
        trail=_shared(Trail.of(state.get("trail"))),
        reload=Reload(*state["reload"]) if state.get("reload") else None,
        former=tuple(state.get("former", ())),
    )


def _spans(stored: list[list[int]]) -> tuple[Span, ...]:
    return tuple(Span(*each) for each in stored)


def _from_format_1(state: dict[str, Any], path: str) -> dict[str, Any]:
    names = state["sightings"]
    if not names and state["absent_since"] is None and not state["modified"]:
        names = {path: (0, 0, 0)}  # claimed on CrateDB, just before a crash
    logs = [log_name(name) for name in (path, *names)]
    return state | {
        "host_key": "",
        "table": "",
        "log": next((log for log in logs if log in names), logs[0]),
        "target": "",
        "first_modified": state["modified"],
        "digests": [],
        "chain": None,
        "names": names,
        "left_out": False,
    }

"""`replay`: a reject is the only copy of its message, so it gives way only to a row that has it."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from headrace.documents.paths import ABSENT, Blocked, Path
from headrace.errors import SetAside, quote
from headrace.rows import Column, parse_json
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql import commands
from headrace.sql.database import Database
from headrace.sql.rejects import Reject
from headrace.sql.session import Session
from headrace_writer import topics
from headrace_writer.decode.mapping import Mapping
from headrace_writer.settings import ReplaySettings
from headrace_writer.sink.tables import Sink, rejects_of
from headrace_writer.sources import may_be_arrival

_BLAMED_COLUMN = re.compile(r"column (.+?): ")
LIKENESS = 0.75  # of a field's name to a path that finds nothing, from which we suspect a typo


async def replay_all(
    settings: ReplaySettings, run: Run, *, dry_run: bool, reason: str | None
) -> None:
    doubts, kept = Doubts(settings), dict[str, str]()

    async def load(session: Session, rejects: Sequence[Reject]) -> dict[int, SetAside]:
        staying, tried = {}, []
        for at, reject in enumerate(rejects):
            if why := doubts.about(reject):
                staying[at], kept[reject.id] = SetAside(reject.reason, reject.detail), why
            else:
                tried.append(at)
        faults = await sink.load_again(mapping, session, [rejects[at] for at in tried])
        return staying | {tried[at]: fault for at, fault in faults.items()}

    async with Database(settings.db, run) as database:
        sink = await database.call(lambda session: Sink.find(session, settings))
        mapping = Mapping(settings, partitions=sink.partitions, is_in_order=False)
        await commands.replay(
            run, database, rejects_of(settings.table), load, dry_run=dry_run, reason=reason
        )
    for why, number in Counter(kept.values()).most_common(10):
        log.warning("these rejects stay as they are", rejects=number, why=why)


class Doubts:
    def __init__(self, settings: ReplaySettings) -> None:
        self._topics, self._exclude = (
            topics.matcher(each) if each else None
            for each in (settings.mqtt_topics, settings.mqtt_exclude)
        )
        mapping = settings.mapping
        fields = ([path for path in each.paths if not path.reserved] for each in mapping.sources)
        self._paths = {c: paths for c, paths in zip(mapping.columns, fields, strict=True) if paths}
        self._keeps_all = mapping.loses_nothing

    def about(self, reject: Reject) -> str | None:
        """Why a row from this reject would not stand for it, if so."""
        topic = reject.context["topic"]
        if (self._topics and not self._topics(topic)) or (self._exclude and self._exclude(topic)):
            return "their topic is outside MQTT_TOPICS, or in MQTT_EXCLUDE"
        with suppress(SetAside):  # the mapping will say so
            document = parse_json(reject.payload)
            is_whole_array = type(document) is list and reject.context["element"] is None
            elements = [each for each in document if type(each) is dict] if is_whole_array else []
            doubts = (self._about_document(each, reject) for each in elements or [document])
            return next(filter(None, doubts), None)
        return None

    def _about_document(self, document: Any, reject: Reject) -> str | None:
        if self._keeps_all or not isinstance(document, dict | list):
            return None
        absent = [
            each for each, paths in self._paths.items() if not any(_has(document, p) for p in paths)
        ]
        if any((each.key or each.required) and not may_be_arrival(each) for each in absent):
            return None  # the mapping refuses it, and names the column
        blamed = _BLAMED_COLUMN.match(reject.detail) if reject.reason != "missing_value" else None
        for column in absent:
            if blamed and blamed[1] == column.name:
                return f"column {column.name} had a value, and {quote(column.origin)} finds none"
            if alike := self._unread_field_like(column, document):
                return (
                    f"column {column.name}: {quote(column.origin)} finds nothing, and no column "
                    f"reads {quote(alike)}. Mend the path, or replay without that column"
                )
        return None

    def _unread_field_like(self, column: Column, document: Any) -> str | None:
        path = self._paths[column][0].steps
        depth = next(n for n in range(len(path)) if not _has(document, Path(path[: n + 1])))
        parent = Path(path[:depth]).find(document)
        if type(parent) is not dict:
            return None
        others = [each.steps for paths in self._paths.values() for each in paths]
        onward = (each[depth:] for each in others if each[:depth] == path[:depth] and each[depth:])
        ways = (step for steps in onward for step, _ in Path(steps).ways[0])
        read = {key for step in ways for key in step.keys_in(parent)}
        unread = {name.casefold(): name for name in parent if name not in read}
        for name in (path[depth].key, column.name):
            for alike in difflib.get_close_matches(name.casefold(), unread, 1, LIKENESS):
                return str(unread[alike])
        return None


def _has(document: Any, path: Path) -> bool:
    """A field that holds null or NaN is there all the same."""
    return (found := path.find(document)) is not ABSENT and not isinstance(found, Blocked)

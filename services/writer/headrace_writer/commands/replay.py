"""`replay`: a reject is the only copy of its message, so it gives way only to a row that has it."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from headrace.errors import SetAside, quote
from headrace.rows import Column, parse_json, pluck
from headrace.runtime.lifecycle import Run
from headrace.runtime.logs import log
from headrace.sql import commands
from headrace.sql.database import Database
from headrace.sql.rejects import Reject
from headrace.sql.session import Session
from headrace_writer import sources, topics
from headrace_writer.decode import payloads
from headrace_writer.decode.mapping import Mapping
from headrace_writer.settings import ReplaySettings
from headrace_writer.sink.tables import Sink, rejects_of

_BLAMED_COLUMN = re.compile(r"column (.+?): ")
LIKENESS = 0.75  # of a field's name to a path that finds nothing, from which we suspect a typo


async def replay_all(settings: ReplaySettings, run: Run) -> None:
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
        await commands.replay(run, database, rejects_of(settings.table), load)
    for why, number in Counter(kept.values()).most_common(10):
        log.warning("these rejects stay as they are", rejects=number, why=why)


class Doubts:
    def __init__(self, settings: ReplaySettings) -> None:
        self._topics, self._exclude = (
            topics.matcher(each) if each else None
            for each in (settings.mqtt_topics, settings.mqtt_exclude)
        )
        paths = {each: sources.payload_path(each) for each in settings.columns}
        self._paths = {column: path for column, path in paths.items() if path}
        self._keeps_all = any(each.origin == sources.PAYLOAD for each in settings.columns)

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
        absent = [each for each, path in self._paths.items() if not payloads.has(document, path)]
        if any(each.key or each.required for each in absent):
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
        values = [each for each in self._paths if not each.key]
        if values and len(absent) == len(values):
            return "no column outside the key finds its path in them"
        return None

    def _unread_field_like(self, column: Column, document: Any) -> str | None:
        path = self._paths[column]
        depth = next(n for n in range(len(path)) if not payloads.has(document, path[: n + 1]))
        [parent] = pluck([document], path[:depth])
        if type(parent) is not dict:
            return None
        read = {
            each[depth]
            for each in self._paths.values()
            if each[:depth] == path[:depth] and len(each) > depth
        }
        unread = {name.casefold(): name for name in parent if name not in read}
        for name in (path[depth], column.name):
            for alike in difflib.get_close_matches(name.casefold(), unread, 1, LIKENESS):
                return str(unread[alike])
        return None

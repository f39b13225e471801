"""Whether the row that a reject would now give stands for it. No I/O."""

import difflib
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from headrace.documents.paths import ABSENT, Blocked, Path
from headrace.documents.syntax import ROOT
from headrace.errors import quote
from headrace.rows import Column
from headrace.sql.rejects import Reject
from headrace_writer import topics
from headrace_writer.decode.decoded import UNREADABLE
from headrace_writer.decode.documents import DIVIDED_OTHERWISE, Reader
from headrace_writer.decode.formats import open_format
from headrace_writer.settings import ReplaySettings
from headrace_writer.sink.tables import as_message
from headrace_writer.sources import may_be_arrival

_BLAMED_COLUMN = re.compile(r"column (.+?): ")
_RECORD = "record"
LIKENESS = 0.75  # of a field's name to a path that finds nothing, from which we suspect a typo


class Doubts:
    def __init__(self, settings: ReplaySettings) -> None:
        self._topics, self._exclude = (
            topics.matcher(each) if each else None
            for each in (settings.mqtt_topics, settings.mqtt_exclude)
        )
        mapping = settings.mapping
        fields = (_fields(each.paths) for each in mapping.sources)
        self._paths = {c: paths for c, paths in zip(mapping.columns, fields, strict=True) if paths}
        self._keeps_all = mapping.loses_nothing or settings.takes_readings
        self._reader = Reader(settings, open_format(settings))
        self._has_each = bool(settings.each_path)

    def about(self, reject: Reject) -> str | None:
        """Why a row from this reject would not stand for it, if so."""
        topic = reject.context["topic"]
        if (self._topics and not self._topics(topic)) or (self._exclude and self._exclude(topic)):
            return "their topic is outside MQTT_TOPICS, or in MQTT_EXCLUDE"
        message = as_message(reject)
        if message.element is not None and not message.payload:
            return "the reject that held their message's payload was deleted"
        if self._keeps_all and not self._has_each:
            return None
        with suppress(*UNREADABLE):  # the mapping will say so
            found, refusals, _ = self._reader.select(self._reader.read([message], math.inf)[0])
            if any(each.fault.detail == DIVIDED_OTHERWISE for each in refusals):
                return DIVIDED_OTHERWISE
            roots = [each.root for each in found.places] or found.documents
            doubts = (
                self._about_document({_RECORD: document, ROOT: root}, reject)
                for document, root in zip(found.documents, roots, strict=True)
                if isinstance(document, dict | list) and not self._keeps_all
            )
            return next(filter(None, doubts), None)
        return None

    def _about_document(self, document: Any, reject: Reject) -> str | None:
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


def _fields(paths: Sequence[Path]) -> list[Path]:
    """From an object that holds a record and its root, so that both are judged alike."""
    inside = (each for each in paths if each.steps)
    return [Path(Path.of(each.reserved or _RECORD).steps + each.steps) for each in inside]


def _has(document: Any, path: Path) -> bool:
    """A field that holds null or NaN is there all the same."""
    return (found := path.find(document)) is not ABSENT and not isinstance(found, Blocked)

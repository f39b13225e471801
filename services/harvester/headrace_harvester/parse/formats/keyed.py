"""Formats in which each record names its own fields: `json` and `logfmt`."""

import re
from collections.abc import Sequence
from typing import Any

from headrace.errors import SetAside
from headrace.rows import Column, parse_json, parse_objects, pluck
from headrace_harvester.parse.formats.base import CR_ALONE, EXTRA, Context, Fields, Format, each
from headrace_harvester.parse.formats.logfmt import pairs

IN_ARRAY = "["  # the header of a file that is one JSON array
NOT_AN_ARRAY = "the format json takes one object a line, as `jq -c '.[]'` writes them"
_OPEN_ARRAY = re.compile(r"\s*+\[[ \t]*+(?:\{(?:[^\n]*[^\s\]])?)?[ \t\r]*+\n")


class Json(Format):
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = (*columns, EXTRA)

    def opening(self, start: str) -> str:
        """Some lines of an array are objects, but only its last element, or parts of others."""
        return IN_ARRAY if _OPEN_ARRAY.match(start) else ""

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        if context.header == IN_ARRAY:
            fault = SetAside("not_json", f"is part of a file that is one array: {NOT_AN_ARRAY}")
            return Fields([()] * len(self.columns), dict.fromkeys(range(len(texts)), fault))
        plain = parse_objects(list(map(str.encode, texts)))
        documents, faults = (plain, {}) if plain else each(_json_object, texts)
        paths = [column.path for column in self.columns[:-1]]
        values = [pluck(documents, path) for path in paths]
        for path in paths:
            if not any(other == path[: len(other)] != path for other in paths):
                _remove(documents, path)
        return Fields([*values, [document or None for document in documents]], faults)


def _json_object(text: str) -> dict[str, Any]:
    if text.strip() == "{":
        advice = "if objects take several lines, set RECORD_START to \\{"
        raise SetAside("not_json", f"is only the start of an object: {advice}")
    if "}\r{" in text:
        raise SetAside("not_json", CR_ALONE)
    document = parse_json(text.encode())
    if isinstance(document, list):
        raise SetAside("not_json", f"is an array, not an object: {NOT_AN_ARRAY}")
    if not isinstance(document, dict):
        raise SetAside("not_json", "is JSON, but not an object")
    return document


def _remove(documents: Sequence[dict[str, Any]], path: Sequence[str]) -> None:
    step, *rest = path
    if rest:
        documents = [each for each in documents if type(inner := each.get(step)) is dict and inner]
        _remove([each[step] for each in documents], rest)
        documents = [each for each in documents if not each[step]]
    for document in documents:
        document.pop(step, None)


class Logfmt(Format):
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = (*columns, EXTRA)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        records, faults = each(pairs, texts)
        keys = [".".join(column.path) for column in self.columns[:-1]]
        taken = {key: [record.pop(key, None) for record in records] for key in set(keys)}
        return Fields([*map(taken.__getitem__, keys), [rest or None for rest in records]], faults)

"""Formats in which each record names its own fields: `json` and `logfmt`."""

import json
import re
from collections.abc import Sequence
from typing import Any

from headrace.errors import SetAside
from headrace.rows import Column, parse_json, parse_objects, pluck
from headrace_harvester.parse.formats.base import EXTRA, Context, Fields, Format, distinct, each

Pair = tuple[str, ...]  # the key, its = if it has one, and its value in quotes or bare

_PAIR = r'([^\s="]++)(?:(=)(?:("(?:[^"\\]++|\\.)*+")|((?!")\S*+)))?(?:\s++|\Z)'
_PAIRS = re.compile(_PAIR, re.DOTALL)
_ONLY_PAIRS = re.compile(rf"\s*+(?:{re.sub(r'[(](?![?])', '(?:', _PAIR)})++", re.DOTALL)


class Json(Format):
    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = (*columns, EXTRA)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        plain = parse_objects(list(map(str.encode, texts)))
        documents, faults = (plain, {}) if plain else each(_json_object, texts)
        paths = [column.path for column in self.columns[:-1]]
        values = [pluck(documents, path) for path in paths]
        for path in paths:
            if not any(other == path[: len(other)] != path for other in paths):
                _remove(documents, path)
        return Fields([*values, [document or None for document in documents]], faults)


def _json_object(text: str) -> dict[str, Any]:
    document = parse_json(text.encode())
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
        records, faults = each(_pairs, texts)
        keys = [".".join(column.path) for column in self.columns[:-1]]
        taken = {key: [record.pop(key, None) for record in records] for key in set(keys)}
        return Fields([*map(taken.__getitem__, keys), [rest or None for rest in records]], faults)


def _pairs(text: str) -> dict[str, str]:
    if "=" not in text or not _ONLY_PAIRS.fullmatch(text):
        raise SetAside("no_match", 'is not logfmt: key=value or key="some text", between spaces')
    return _record(_PAIRS.findall(text))


def _record(pairs: Sequence[Pair]) -> dict[str, str]:
    record = {
        key: _unquoted(quoted) if quoted else bare if sign else "true"
        for key, sign, quoted, bare in pairs
    }
    return record if len(record) == len(pairs) else _numbered(pairs)


def _numbered(pairs: Sequence[Pair]) -> dict[str, str]:
    keys = distinct(key for key, *_ in pairs)
    return _record([(key, *pair[1:]) for key, pair in zip(keys, pairs, strict=True)])


def _unquoted(quoted: str) -> str:
    if "\\" in quoted:
        try:
            return str(json.loads(quoted, strict=False)).encode().decode()
        except ValueError:
            pass  # such as a Windows path, whose backslashes mean themselves
    return quoted[1:-1]

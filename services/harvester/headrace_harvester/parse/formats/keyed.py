"""Formats in which each record names its own fields: `json` and `logfmt`."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from headrace.documents.records import Documents
from headrace.documents.syntax import Vocabulary
from headrace.errors import SetAside
from headrace.rows import Column, parse_json, parse_objects
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import (
    CR_ALONE,
    RESERVED,
    Context,
    Fields,
    Format,
    all_refused,
    each,
    sound,
    with_extra,
)
from headrace_harvester.parse.formats.logfmt import pairs

IN_ARRAY = "["  # the header of a file that is one JSON array
NOT_AN_ARRAY = "the format json takes one object a line, as `jq -c '.[]'` writes them"
_OPEN_ARRAY = re.compile(r"\s*+\[[ \t]*+(?:\{(?:[^\n]*[^\s\]])?)?[ \t\r]*+\n")


class Json(Format):
    vocabulary = Vocabulary(RESERVED)

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(with_extra(columns), options)

    def opening(self, start: str) -> str:
        """Some lines of an array are objects, but only its last element, or parts of others."""
        return IN_ARRAY if _OPEN_ARRAY.match(start) else ""

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        if context.header == IN_ARRAY:
            fault = SetAside("not_json", f"is part of a file that is one array: {NOT_AN_ARRAY}")
            return all_refused(texts, fault)
        encoded = list(map(str.encode, texts))
        plain = parse_objects(encoded, exact=context.is_exact)
        read = partial(_json_object, exact=context.is_exact)
        documents, faults = (plain, {}) if plain else each(read, texts)
        records = Documents(
            documents, are_spare=True, positions=sound(texts, faults), has_types=True
        )
        return Fields(records, faults, encoded)


def _json_object(text: str, *, exact: bool) -> dict[str, Any]:
    if text.strip() == "{":
        advice = "if objects take several lines, set RECORD_START to \\{"
        raise SetAside("not_json", f"is only the start of an object: {advice}")
    if "}\r{" in text:
        raise SetAside("not_json", CR_ALONE)
    document = parse_json(text.encode(), exact=exact)
    if isinstance(document, list):
        raise SetAside("not_json", f"is an array, not an object: {NOT_AN_ARRAY}")
    if not isinstance(document, dict):
        raise SetAside("not_json", "is JSON, but not an object")
    return document


class Logfmt(Format):
    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(with_extra(columns), options)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        records, faults = each(pairs, texts)
        return Fields(Documents(records, positions=sound(texts, faults), are_texts=True), faults)

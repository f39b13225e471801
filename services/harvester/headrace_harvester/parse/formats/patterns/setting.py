"""From the texts of `PATTERN` and `GROK_PATTERNS` to compiled patterns. All raise `ValueError`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from headrace.settings.fields import Array
from headrace_harvester.parse.formats.patterns.choices import Choice, Choices
from headrace_harvester.parse.formats.patterns.expressions import python_pattern, regex

WITH_PATTERN = {
    "regex": "with groups like (?P<name>...)",
    "grok": "with fields like %{WORD:name}",
    "nginx": "as the log_format line of the server's configuration",
    "apache": "as the LogFormat line of the server's configuration",
}
_GROK_NAME = re.compile(r"%\{[A-Za-z]")
_LONE_VARIABLE = re.compile(r"\$\w+|\$\{\w+\}|%[!<>,0-9]*(?:\{[^}]*\})?[<>]?\w")


def read_pattern(format_name: str, text: str, grok_patterns: Mapping[str, str]) -> Choices:
    read, items = _reader(format_name, grok_patterns), _items(text)
    if items is None or (not isinstance(text, Array) and all(map(_LONE_VARIABLE.fullmatch, items))):
        return Choices([_one(read, text)])
    try:
        return Choices(_each(read, items))
    except ValueError:
        # A regular expression can start and end with a set of characters that has a quote in it.
        if format_name == "regex" and not isinstance(text, Array):
            with suppress(ValueError):
                if _is_no_list(items):
                    return Choices([read(text)])
        raise


def read_record_start(text: str, grok_patterns: Mapping[str, str]) -> re.Pattern[str]:
    if not _GROK_NAME.search(text):
        return python_pattern(text)
    from headrace_harvester.parse.formats.patterns.grok.translation import translate

    return translate(text, grok_patterns).pattern


def _reader(format_name: str, grok_patterns: Mapping[str, str]) -> Callable[[str], Choice]:
    """A start imports only the format that it uses."""
    if format_name == "grok":
        from headrace_harvester.parse.formats.patterns.grok.expression import Grok

        return partial(Grok, definitions=grok_patterns)
    if format_name == "nginx":
        from headrace_harvester.parse.formats.patterns.access.nginx import log_format

        return log_format
    if format_name == "apache":
        from headrace_harvester.parse.formats.patterns.access.apache import log_format

        return log_format
    return regex


def _items(text: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        items = json.loads(text)
        if isinstance(items, list) and items and all(isinstance(each, str) for each in items):
            return items
    if isinstance(text, Array) or text.strip() == "[]":
        raise ValueError("must be a text, or a list of one or more texts")
    return None


def _is_no_list(items: Sequence[str]) -> bool:
    """A list with one mistake in it might also compile as a whole, and then match nothing."""
    for item in items:
        with suppress(ValueError):
            regex(item)
            return False
    return True


def _one(read: Callable[[str], Choice], text: str) -> Choice:
    try:
        return read(text)
    except ValueError as error:
        is_like_list = re.fullmatch(r"""\s*\[\s*["'].*["'],?\s*\]\s*""", text, re.DOTALL)
        advice = ". A list must be JSON, with double quotes and each backslash doubled"
        raise ValueError(f"{error}{advice if is_like_list else ''}") from None


def _each(read: Callable[[str], Choice], items: Sequence[str]) -> list[Choice]:
    choices = []
    for number, item in enumerate(items, 1):
        try:
            choices.append(read(item))
        except ValueError as error:
            raise ValueError(f"number {number} of the list {error}") from None
    return choices

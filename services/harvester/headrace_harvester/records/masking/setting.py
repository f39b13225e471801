"""The `MASK` setting: a JSON list, or items between commas."""

import re
from typing import Annotated

from pydantic import PlainValidator

from headrace.errors import quote
from headrace.settings import FromJson
from headrace_harvester.parse.formats.patterns.expressions import python_pattern
from headrace_harvester.records.masking.mask import KINDS

Masks = list[str | re.Pattern[str]]

_ESCAPE_OR_CLASS = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]"
_MISSPELT_KIND = re.compile(
    r"(?i)(?:[\s;|\[\]']*(?:e-?mails?|mail|ips?(?:v[46])?)\b[\s;,|\[\]']*)+"
)


def _mask_items(text: str) -> list[str]:
    """A comma in a pattern's brackets, as in {2,4}, divides nothing."""
    if re.match(r'\s*\[\s*(?:"|\]\s*$)', text):
        items = FromJson.func(text)  # type: ignore[call-arg]
        if not all(isinstance(each, str) and each for each in items):
            raise ValueError("must be a list of texts")
        return list(items)
    items, depth = [""], 0
    for token in re.findall(rf"{_ESCAPE_OR_CLASS}|.", text, re.DOTALL):
        depth += (token in "({") - (token in ")}")
        if token == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += token
    return [each.strip() for each in items if each.strip()]


def _masks(text: str) -> Masks:
    masks: Masks = []
    for item in _mask_items(text):
        if item.lower() in KINDS:
            masks.append(item.lower())
        elif _MISSPELT_KIND.fullmatch(item):
            raise ValueError(
                f"{quote(item)} would mask only that very text: write email or ip, "
                f"or (?:{item}) if it is a pattern"
            )
        else:
            try:
                masks.append(python_pattern(item))
            except ValueError as error:
                raise ValueError(f"{quote(item)} {error}") from None
    return masks


MaskSetting = Annotated[Masks, PlainValidator(_masks)]

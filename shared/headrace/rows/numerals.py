"""Numbers as people write them: with a decimal point or comma, and with their digits in groups."""

import re

from headrace.errors import SetAside, quote

NUMBER = re.compile(r"[+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][+-]?[0-9]{1,3})?")
# One mark before three digits may set off a fraction or a thousand. No thousand starts with 0.
TWO_READINGS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"

_TWO_READINGS = re.compile(TWO_READINGS)
_WITH_COMMA = re.compile(r"[+-]?[0-9]*+,[0-9]++(?:[eE][+-]?[0-9]{1,3})?")
_GROUPED = re.compile(
    r"""(?P<whole>[+-]?[1-9][0-9]{0,2}(?P<gap>[.,'\u2019\ \u00a0\u2009\u202f])
                  [0-9]{3}(?:(?P=gap)[0-9]{3})*+
                | [+-]?[1-9][0-9]?(?:,[0-9]{2}(?=,))++,[0-9]{3}(?!,))  # lakh and crore
        (?:(?!(?P=gap))(?P<mark>[.,])(?P<fraction>[0-9]++))?""",
    re.VERBOSE,
)
_IP_ADDRESS = re.compile(r"[12]?[0-9]{1,2}(?:\.[12][0-9]{2}){3}")
_GAPS = re.compile(r"[^0-9+-]")
_MINUS = "\u2212"


def plain(text: str, mark: str | None, *, trusts_point: bool) -> str | None:
    """The number in the form of `NUMBER`, with all its digits, or None if the text is no number.

    `mark` is the setting DECIMAL. Raises SetAside for a number that has two readings without it.
    """
    text = text.strip().replace(_MINUS, "-")
    if _TWO_READINGS.fullmatch(text):
        mark = mark or ("." if trusts_point and "." in text else None)
        if mark is None:
            raise _in_doubt(text)
        return text.replace(",", ".") if mark in text else _GAPS.sub("", text)
    if NUMBER.fullmatch(text):
        return text
    if _WITH_COMMA.fullmatch(text):
        return text.replace(",", ".")
    if not (grouped := _GROUPED.fullmatch(text)) or (mark != "," and _IP_ADDRESS.fullmatch(text)):
        return None
    whole = _GAPS.sub("", grouped["whole"])
    return f"{whole}.{grouped['fraction']}" if grouped["fraction"] else whole


def shows_comma(text: str) -> bool:
    """Whether this can only be a number with a decimal comma, as 2,50 and 1.234,5 are."""
    text = text.strip().replace(_MINUS, "-")
    if _WITH_COMMA.fullmatch(text):
        return not _TWO_READINGS.fullmatch(text)
    return bool((grouped := _GROUPED.fullmatch(text)) and grouped["mark"] == ",")


def _in_doubt(text: str) -> SetAside:
    fraction = text.replace(",", ".").rstrip("0").rstrip(".")
    detail = f"{quote(text)} may be {fraction} or {_GAPS.sub('', text)}"
    return SetAside("bad_value", f'{detail}: set DECIMAL to the decimal mark, "." or ","')

"""The type of a field that holds no times. A sample is small, so the type has room for more."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from headrace.rows import Clock, Column, Kind, Notation, convert
from headrace.rows.numerals import TWO_READINGS, shows_comma
from headrace.rows.values import EXACT_IN_A_FLOAT
from headrace.suggest.names import words
from headrace.suggest.secrets import is_secret, shown

# Each is tried on the last word of a name, and on the last two as one.
_LABEL = re.compile(
    r"u?u?id|guid|no|nr|number|zip|plz|(?:zip|post(?:al)?)code|phone|tel|mobile|serial|sn|version"
    r"|ver|fw|firmware|sku|ean|imei|iccid|mac|eui|ip|addr(?:ess)?|name|user(?:name)?|model|ref"
    r"|hash|key"
)
_COUNT = re.compile(r"seq(?:uence)?|count(?:er)?|f?cnt|status|code|port|pid|index|bytes|qos")
_MONEY = re.compile(
    r"price|amount|cost|balance|revenue|fee|tax|preis|betrag|saldo|prix|montant|precio|importe"
    r"|prezzo|importo|prijs|bedrag|eur|usd|gbp|chf"
)
_MEASURE = re.compile(
    r"temp(?:erature)?|humidity|pressure|voltage|current|power|energy|k?wh?|value|weight|rate|ratio"
    r"|speed|load|score|percent|total|duration|latency|elapsed|time|seconds|secs?|ms|lat|lon|lng"
)
# As a number each of these would lose something: 007, +4930123, 12e34.
_CODE = re.compile(r"0[0-9]+|\+[0-9 ]{7,}|[0-9]+[eE][0-9]+|[0-9]{16,}|[0-9]+(?: [0-9]+){2,}")
_SHOWS_POINT = re.compile(rf"(?!{TWO_READINGS}\Z)[+-]?[0-9,]*[0-9]\.[0-9]+")
_TWO_READINGS = re.compile(TWO_READINGS)
_SIGNIFICANT = 17  # digits: a program that prints a float writes no more


class KindGuess(NamedTuple):
    kind: Kind
    evidence: str
    doubt: str = ""


def decimal_mark(values: Iterable[Any]) -> Literal[".", ","] | None:
    """The mark that numbers in text show, unless they show none or both."""
    texts = {each.strip() for each in values if isinstance(each, str) and len(each) < 40}
    has_comma, has_point = any(map(shows_comma, texts)), any(map(_SHOWS_POINT.fullmatch, texts))
    return None if has_comma == has_point else "," if has_comma else "."


def has_two_readings(value: Any) -> bool:
    return isinstance(value, str) and bool(_TWO_READINGS.fullmatch(value.strip()))


def guess_kind(
    name: str, values: Sequence[Any], notation: Notation, *, are_measures: bool
) -> KindGuess:
    """With `are_measures`, 21 is taken for a reading that may be 21.5 the next time."""
    present = [each for each in values if not notation.is_null(each)]
    if present and all(type(each) is list for each in present):
        items = [item for each in present for item in each if item is not None]
        if items and not any(isinstance(each, list | dict | bool) for each in items):
            are_numbers = not any(isinstance(each, str) for each in items)
            kind = are_numbers and guess_kind(name, items, notation, are_measures=are_measures).kind
            if kind in ("int", "float"):
                return KindGuess("int[]" if kind == "int" else "float[]", "lists of numbers")
            return KindGuess("text[]", "lists of texts")
    if any(isinstance(each, list | dict) for each in present):
        return KindGuess("json", "objects or lists")
    if present and all(str(each).lower() in ("true", "false") for each in present):
        return KindGuess("bool", "true or false")
    texts = [each.strip() for each in present if isinstance(each, str)]
    is_label = _is(_LABEL, name) or is_secret(name)
    if not present or (texts and (is_label or any(map(_CODE.fullmatch, texts)))):
        return KindGuess("text", "text")
    return _number(name, present, notation, are_measures and not is_label)


def _number(name: str, values: Sequence[Any], notation: Notation, is_measure: bool) -> KindGuess:
    exact = convert([Column("it", "decimal")], [values], Clock(), notation=notation)
    if exact.refused:
        odd = values[min(exact.refused)]
        if all(has_two_readings(values[at]) for at in exact.refused):
            why = f"{shown(name, odd)} has two readings: for a number, set decimal and the type"
            return KindGuess("text", "numbers", why)
        if len(exact.refused) * 5 <= len(values):
            why = f'most are numbers, but not {shown(name, odd)}: with "float", add it to nulls'
            return KindGuess("text", "text", why)
        return KindGuess("text", "text")
    numbers = [str(each) for each in exact.cells[0] if each is not None]
    is_whole = not any("." in each for each in numbers)
    if _is(_MONEY, name):
        return KindGuess("decimal", "amounts")
    if is_whole:
        largest = max((abs(int(each)) for each in numbers if len(each) < 40), default=2**63)
        whole = convert([Column("it", "int")], [values], Clock(), notation=notation)
        if largest >= 2**63 or whole.refused:
            return KindGuess("decimal", "whole numbers")
        is_measure = (is_measure and not _is(_COUNT, name)) or _is(_MEASURE, name)
        if is_measure and largest <= EXACT_IN_A_FLOAT:
            return KindGuess("float", "numbers, so far whole")
        return KindGuess("int", "whole numbers")
    if any(len(re.sub("[^0-9]", "", each).strip("0")) > _SIGNIFICANT for each in numbers):
        return KindGuess("decimal", "numbers with more digits than a float has")
    return KindGuess("float", "numbers")


def _is(pattern: re.Pattern[str], name: str) -> bool:
    return any(pattern.fullmatch("".join(words(name)[-last:])) for last in (1, 2))

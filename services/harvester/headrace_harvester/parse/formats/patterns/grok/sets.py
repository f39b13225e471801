"""Oniguruma's escapes and sets of characters, in the spelling of `re`. All raise `ValueError`."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import groupby

ESCAPE = r"\\(?:[pPux]\{[^}]*\}|x[0-9A-Fa-f]{1,2}|u[0-9A-Fa-f]{4}|0[0-7]{0,2}|[1-3][0-7]{2}|c.|.)"
_IN_SET = re.compile(rf"\[:\^?[a-z]+:\]|{ESCAPE}|&&|.", re.DOTALL)
_HEX = "0-9A-Fa-f"
_ASCII_SETS = {"xdigit": _HEX, "ascii": r"\x00-\x7f", "digit": "0-9", "any": r"\s\S"}
# The Unicode categories of each class, and the characters that it has besides.
_CLASSES = {
    "alpha": ("L|M|Nl", ""),
    "alnum": ("L|M|Nl|Nd", ""),
    "upper": ("Lu", ""),
    "lower": ("Ll", ""),
    "word": ("L|M|Nd|Pc", ""),
    "punct": ("P", r"$+<=>\^`|~"),
    "space": ("Z", r"\t-\r\x85"),
    "blank": ("Zs", r"\t"),
    "cntrl": ("Cc", ""),
    "graph": ("[LMNPS]|Cf|Co", ""),
    "print": ("[LMNPS]|Cf|Co|Zs", ""),
}
_LAST = 0x323AF  # no letter comes after it


def escape(token: str) -> str:
    """One that stands for a character, or for one of several."""
    members, is_negated = _members(token)
    return f"[{'^' * is_negated}{members}]" if token[1] in "hHpP" else members


def character_set(text: str, start: int) -> tuple[str, int]:
    """The set whose bracket is before `start`, and where it ends."""
    is_negated = text.startswith("^", start)
    at = first = start + is_negated
    operands: list[tuple[list[str], list[str]]] = [([], [])]  # the members, and the sets inside
    while (token := _IN_SET.match(text, at)) and (token[0] != "]" or at == first):
        (members, inner), at = operands[-1], token.end()
        if token[0] == "&&":
            operands.append(([], []))
        elif token[0] == "[":
            nested, at = character_set(text, at)
            inner.append(nested)
        elif token[0] == "-":
            is_range = members and _is_one(members[-1]) and members[-2:-1] != ["-"]
            following = _IN_SET.match(text, at)
            ends_range = following and not re.fullmatch(r"\]|\[.*|\\[dDhHsSwWpP].*", following[0])
            members.append("-" if is_range and ends_range and members[-1] != "-" else r"\-")
        elif (found := _members(token[0]))[1]:
            inner.append(f"[^{found[0]}]")
        else:
            members.append(found[0])
    if not token:
        raise ValueError("has a [ without its ]")
    if len(operands) == 1 and not operands[0][1]:
        return f"[{'^' * is_negated}{''.join(operands[0][0])}]", token.end()
    unions = ("|".join([f"[{''.join(own)}]"] * bool(own) + inner) for own, inner in operands)
    tests = "".join(f"(?={union})" for union in unions if union)
    return rf"(?:(?{'!' if is_negated else '='}{tests})[\s\S])", token.end()


def _is_one(member: str) -> bool:
    return bool(re.fullmatch(r"\\U.{8}|\\[^dDsSwW]|.", member, re.DOTALL))


def _members(token: str) -> tuple[str, bool]:
    """As they stand in a set, and whether all other characters are meant."""
    if token.startswith("[:"):
        return _class(token.strip("[:^]")), "^" in token
    if len(token) == 1:
        return re.escape(token), False
    letter, rest = token[1], token[2:].strip("{}")
    if letter in "pP" and rest:
        return _class(rest.lstrip("^")), (letter == "P") != rest.startswith("^")
    if letter in "hH":
        return _HEX, letter == "H"
    if letter in "dDsSwWtnrfvab":
        return token, False
    if letter in "xu" and rest:
        return rf"\U{int(rest, 16):08x}", False
    if letter in "01234567":
        return rf"\U{int(token[1:], 8):08x}", False
    if letter == "e" or (letter == "c" and rest):
        return rf"\U{ord(rest or '[') & 0x1F:08x}", False
    return re.escape(letter), False  # an escape without a meaning is that character


@cache
def _class(name: str) -> str:
    if name.lower() in _ASCII_SETS:
        return _ASCII_SETS[name.lower()]
    if name.lower() not in _CLASSES and not re.fullmatch("[LMNPSZC][a-z]?", name):
        raise ValueError(f"has the class {name}, which is not one of POSIX's or a Unicode category")
    categories, more = _CLASSES.get(name.lower(), (name, ""))
    fits: Callable[[str], bool] = cache(lambda category: bool(re.match(categories, category)))
    runs = groupby(range(_LAST + 1), lambda code: fits(unicodedata.category(chr(code))))
    ranges = (list(codes) for is_in, codes in runs if is_in)
    return more + "".join(rf"\U{codes[0]:08x}-\U{codes[-1]:08x}" for codes in ranges)

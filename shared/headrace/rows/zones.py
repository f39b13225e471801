"""What stands after a time: `Z`, `+02:00`, `CEST`, `+0000 UTC`, `+02:00[Europe/Berlin]`."""

import re
from datetime import datetime, timedelta, tzinfo

OFFSET = r"[+\u2212-](?:[0-9]{4}(?:[0-9]{2})?|[0-9]{1,2}(?::[0-9]{2}){0,2})"
NAME = r"(?![ap]m\b)[a-z]++(?:/[a-z_][a-z0-9_+-]*+){0,2}"

# The tz database has no other names for today's zones. To it, SGT and BRT are only +08 and -03.
ABBREVIATIONS = (
    *("ACDT", "ACST", "ADT", "AEDT", "AEST", "AKDT", "AKST", "AST", "AWST", "BST", "CAT", "CDT"),
    *("CEST", "CET", "CHST", "CST", "EAT", "EDT", "EEST", "EET", "EST", "HDT", "HKT", "HST", "IDT"),
    *("IST", "JST", "KST", "MDT", "MSK", "MST", "NDT", "NST", "NZDT", "NZST", "PDT", "PKT", "PST"),
    *("SAST", "SST", "WAT", "WEST", "WET", "WIB", "WIT", "WITA", "MET", "MEST"),
)
FARTHEST = 14  # hours. A larger lone number, as in 10:15-30, is something else
_UTC_NAMES = {"Z", "UT", "UTC", "GMT", "UCT", "ZULU", "ETC/UTC", "ETC/GMT"}
_ZONE = re.compile(
    rf"""(?:(?:UTC?|GMT|[a-z]{{3,5}}(?=\s*+.[0-9:]{{4}}))?\s*+(?P<offset>{OFFSET})
        |(?P<utc>Z|UTC?|GMT)\b)?\s*+
    (?:(?P<bare>{NAME})|(?<=\s)[+-][0-9]{{2,4}}|[\[(]!?(?P<enclosed>[^\[\]()=]++)[\])])?
    (?:\[u-ca=(?:iso8601|gregory)\]|\sm=[+-][0-9.]++)?  # as Temporal and Go write them
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SEASONS = [timedelta(days) for days in (0, -91, 91, -182, 182, -273, 273)]
_NONE = timedelta(0)


class WrongZone(ValueError):
    """Its text ends a sentence that starts with the time."""


def offset_of(text: str, local: datetime, zone: tzinfo) -> timedelta | None:
    """How far `local` is ahead of UTC, or None if the text only names `zone`, which is TIMEZONE.

    Raises ValueError for a text that is no zone.
    """
    if not (found := _ZONE.fullmatch(text)):
        raise ValueError(text)
    name = found["bare"] or found["enclosed"] or ""
    is_utc, is_ours = name.upper() in _UTC_NAMES, name.upper() == str(zone).upper()
    if found["offset"]:
        offset = _amount(found["offset"])
        if found["bare"] and not (is_utc or "/" in name or (name.isupper() and len(name) <= 5)):
            raise ValueError(text)
        ours = (zone.utcoffset(local.replace(fold=fold)) for fold in (0, 1))
        if (is_utc and offset) or (is_ours and "/" in name and offset not in ours):
            raise WrongZone(f"has an offset that {name} does not have at that time")
        return offset
    if found["utc"] and found["bare"] and not is_utc:
        raise WrongZone("names two zones")
    if found["utc"] or is_utc:
        return _NONE
    # IST and CST each stand for three zones, so such a name is only known within one.
    for season in _SEASONS:
        for fold in (0, 1):
            then = (local + season).replace(fold=fold)
            if (zone.tzname(then) or "").upper() == name.upper():
                return zone.utcoffset(then)
    if is_ours:
        return None
    remedy = "set it to a zone of that name"
    if name.upper() not in ABBREVIATIONS and "/" not in name:
        remedy = 'if that is the same, write the name as plain text in a "format"'
    raise WrongZone(f"names the zone {name}, and TIMEZONE is {zone}: {remedy}")


def _amount(offset: str) -> timedelta:
    parts = offset[1:].split(":") if ":" in offset else re.findall("..?", offset[1:])
    hours, minutes, seconds = [*map(int, parts), 0, 0][:3]
    amount = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if hours > 23 or max(minutes, seconds) > 59 or (len(parts) == 1 and hours > FARTHEST):
        raise ValueError(offset)
    return amount if offset[0] == "+" else -amount

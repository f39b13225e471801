"""What a topic's own text says: which levels look like ids, and which products are known."""

import re
from typing import NamedTuple

from headrace_writer.sparkplug.addresses import NAMESPACE
from headrace_writer.suggest.secrets import names_a_secret

LONGEST_LEVEL = 200
_NOUNS = ("application", "device", "sensor", "node", "gateway", "site", "room", "user", "client")
# The words that products put before their ids, with the number of those.
_BEFORE_IDS = dict.fromkeys(("tele", "stat", "cmnd", "shellies", "homie"), 1) | {"owntracks": 2}
# Words for a kind of message, which no device is named.
_KINDS = re.compile(
    r"(?:event|state|stat|log|message|reading|measurement|metric|alarm|value)s?|status|data|json"
    r"|telemetry|up|info|v[0-9.]+",
    re.IGNORECASE,
)
_PLURAL = re.compile(r"[a-z]{2,}[^siu]s", re.IGNORECASE)
_VERSION = re.compile(r"v[0-9.]{1,5}", re.IGNORECASE)
_SERIAL = re.compile(r"(?=[a-f]{0,8}[0-9])[0-9a-f]{4}|^[0-9]+$|@", re.IGNORECASE)
_NUMBERED = re.compile(r"[0-9][a-z]?$|[0-9]{2}", re.IGNORECASE)


def can_be_spelt(level: str) -> bool:
    """In a filter. A setting's reader drops the spaces around it."""
    is_plain = level.isprintable() and level == level.strip() and len(level) <= LONGEST_LEVEL
    return is_plain and not {"+", "#"} & set(level) and level != "$share"


def is_serial(level: str) -> bool:
    """Whether it is an id wherever it stands, as a MAC address is."""
    return bool(_SERIAL.search(level)) or not can_be_spelt(level)


def is_numbered(level: str) -> bool:
    """As `plug1` is. At a topic's start or end, such a word may as well be `esp32` or `co2`."""
    return is_serial(level) or (bool(_NUMBERED.search(level)) and not _VERSION.fullmatch(level))


def is_known_word(level: str) -> bool:
    return level in _BEFORE_IDS or level in _NOUNS or level.startswith("$")


def may_be_a_name(level: str) -> bool:
    """Of a device, a site or a customer."""
    is_common = is_known_word(level) or _KINDS.fullmatch(level) or _PLURAL.fullmatch(level)
    return bool(level) and not is_common


def is_known_id(levels: list[str], at: int) -> bool:
    """By a product's convention. A secret counts as one, so that no filter spells it out."""
    is_by_product = any(_BEFORE_IDS.get(levels[at - n], 0) >= n for n in (1, 2) if n <= at)
    return is_by_product or _is_a_secret(levels, at)


def _is_a_secret(levels: list[str], at: int) -> bool:
    return at > 0 and names_a_secret(levels[at - 1])


def follows_a_noun(levels: list[str], at: int) -> bool:
    """As `kitchen` does in `sensors/kitchen`. But `power` may stand there too."""
    return bool(_noun_before(levels, at)) or is_known_id(levels, at)


def name_of_id(levels: list[str], at: int, ids: list[int]) -> str:
    """For its column: `sensors/+` has a sensor."""
    if _is_a_secret(levels, at):
        return "secret"
    if is_known_id(levels, at):
        return "user" if levels[at - 1] == "owntracks" else "device"
    noun = "" if at - 1 in ids else _noun_before(levels, at)
    return noun or ("device" if len(ids) == 1 else f"topic {at}")


def _noun_before(levels: list[str], at: int) -> str:
    """In the singular."""
    word = levels[at - 1].lower() if at else ""
    if _PLURAL.fullmatch(word):
        return re.sub("ies$", "y", re.sub("(?<=x)es$", "", word)).removesuffix("s")
    return word if word in _NOUNS else ""


class Product(NamedTuple):
    """Its topics have one filter, whatever a short sample shows of them."""

    name: str
    pattern: str  # the group `prefix` is kept in the filter, and each level of `ids` becomes a +
    rest: str  # of the filter
    remark: str
    is_data: bool = True


_PREFIX = "(?P<prefix>(?:[^/]*+/){0,8}?"
PRODUCTS = (
    Product("sparkplug", rf"{_PREFIX}{re.escape(NAMESPACE)}/)", "#", "These are Sparkplug B's."),
    Product(
        "bridge",
        rf"{_PREFIX}zigbee2mqtt[^/]*/bridge/)",
        "#",
        "Zigbee2MQTT's log and its lists of devices",
        is_data=False,
    ),
    Product(
        "zigbee2mqtt",
        rf"{_PREFIX}zigbee2mqtt[^/]*/)",
        "#",
        "In Zigbee2MQTT each kind of device has its own fields, and a name may hold a /.",
    ),
    Product(
        "discovery",
        rf"{_PREFIX}homeassistant/)(?P<ids>(?:[^/]*/){{2,3}})config$",
        "config",
        "Home Assistant's discovery, which describes devices and has none of their data",
        is_data=False,
    ),
    Product(
        "discovery",
        rf"{_PREFIX}tasmota/discovery/)",
        "#",
        "Tasmota's discovery, which describes devices and has none of their data",
        is_data=False,
    ),
    Product(
        "shelly",
        r"(?P<prefix>)(?P<ids>(?:[^/$][^/]*/){1,3})events/rpc$",
        "events/rpc",
        "A Shelly sends only what has changed, so its fields vary.",
    ),
)
_PATTERNS = [re.compile(each.pattern) for each in PRODUCTS]
_HINT = re.compile(rf"{re.escape(NAMESPACE)}|zigbee2mqtt|homeassistant|tasmota/|events/rpc")


def product_of(topic: str) -> tuple[Product, str, str] | None:
    """With the start and the end of the filter that takes this topic."""
    for product, pattern in zip(PRODUCTS, _PATTERNS, strict=True) if _HINT.search(topic) else ():
        if found := pattern.match(topic):
            ids = "+/" * found.groupdict().get("ids", "").count("/")
            return product, spelt(found["prefix"].split("/")), ids + product.rest
    return None


def spelt(levels: list[str]) -> str:
    """The narrowest filter that can be written for these levels."""
    is_hidden = (not can_be_spelt(e) or _is_a_secret(levels, at) for at, e in enumerate(levels))
    return "/".join("+" if no else each for each, no in zip(levels, is_hidden, strict=True))

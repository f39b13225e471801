"""Keeps what looks like a secret out of a file that people will commit and pass around."""

import re

from headrace.errors import SetAside, quote
from headrace.redaction import MASK, redact
from headrace.rows.values import to_text
from headrace.suggest.names import words

LONGEST_SHOWN = 40
NAMING_KEYS = ("name", "key")  # as in {"name": "DB_PASSWORD", "value": …}
_READ = 2000  # characters of a value; far more than is ever shown

_STEMS = (
    "passw(?:or)?d|passphrase|passcode|secret|token|credential|cookie|authorization|signature"
    "|(?:api|access|private|priv|app|network|session|install)[_-]?(?:key|code)|session[_-]?id"
    "|(?:app|nwk)_?s?_?(?:enc_?|int_?)?key"  # LoRaWAN's
)
_SECRET_NAME = re.compile(
    rf"{_STEMS}|(?:^|_)(?:pass|pwd?|psk|pin|otp|auth|jwt|session|salt|card|cvv|cvc|iban|ssn)(?:_|$)"
)
# The name stays, and the value after it goes: `password=x`, `"token": "x y"`, `--token x`.
_AFTER_A_NAME = re.compile(
    rf"""((?:(?:{_STEMS}|\b(?:pass|pwd?|psk|pin|auth))s?\w{{0,12}}\\?["']?\s{{0,3}}[=:]\s{{0,3}}
            (?:bearer\ |basic\ )?|\bbearer\ |[?&](?:key|sig|code)=|\s(?:-u|--user)\ [^\s:]{{1,64}}:
            |--[\w-]{{0,20}}(?:{_STEMS})\ |\bpassword\ (?:is\ |(?=["']))|\bidentified\ by[ ]
            |\bpassword[12]\ ))
        (?:"[^"]*"?|'[^']*'?|[^\s&,;]+)""",
    re.IGNORECASE | re.VERBOSE,
)
_BY_ITS_LOOK = re.compile(
    r"""-----BEGIN.*|\beyJ[\w-]{8,}[\w.-]*|\$(?:2[abxy]?|[156y]|argon2\w*|scrypt)\$\S+
    |\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\b(?:[sr]k_(?:live|test)_|gh[pousr]_|xox[abp]-|sk-)[\w-]{8,}
    |\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
    |(?<![A-Za-z0-9+])(?=[A-Za-z+]*+[0-9])(?=[0-9+]*+[A-Za-z])[A-Za-z0-9+]{20,}[\w+/=-]*
    |(?<![0-9.])[3-6][0-9]{3}(?:[\ -]?[0-9]){11,12}(?![0-9.])  # a card's number""",
    re.VERBOSE | re.DOTALL,
)


def is_secret(name: str) -> bool:
    """Whether a field of this name, or at this path, is likely to hold one."""
    return bool(_SECRET_NAME.search("_".join(words(name))))


def withheld(text: str) -> str:
    """The text, with a mask in place of each likely secret inside it."""
    return _BY_ITS_LOOK.sub(MASK, _AFTER_A_NAME.sub(rf"\1{MASK}", redact(text)))


def shown(name: str, value: object) -> str:
    """A field's value as a comment or a preview may quote it: escaped, and short."""
    if is_secret(name) and value is not None:
        return MASK
    try:
        text = withheld(to_text(_without_secrets(value, depth=4))[:_READ])
    except SetAside:
        return "…"
    text = text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}…"
    return quote(text) if isinstance(value, str) else text


def _without_secrets(value: object, depth: int) -> object:
    if not isinstance(value, list | dict):
        return value
    if not depth:
        return "…"
    if isinstance(value, list):
        return [_without_secrets(each, depth - 1) for each in value[:LONGEST_SHOWN]]
    names = [each for each in map(value.get, NAMING_KEYS) if isinstance(each, str)]
    if "value" in value and any(is_secret(each[:100]) for each in names):
        value = value | {"value": MASK}
    return {
        key: MASK if is_secret(str(key)) else _without_secrets(each, depth - 1)
        for key, each in list(value.items())[:LONGEST_SHOWN]
    }

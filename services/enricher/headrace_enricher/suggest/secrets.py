"""Which fields look like secrets, and so should stay out of an index.

This is narrower than what is not quoted: a wrong guess here costs a field that people search.
"""

import re
from collections.abc import Iterable, Sequence

from headrace.documents.paths import escaped
from headrace.suggest.names import words
from headrace.suggest.secrets import NAMING_KEYS
from headrace_enricher.suggest.fields import Field, can_be_spelt

_NAME = re.compile(
    r"""(?:^|_)(?:
        (?:\w*passw(?:or)?d|pwd?|passphrase|passcode|\w*secret|\w*token|jwt|totp|otp|credential)s?
        (?:_(?:hash|hashed|sha\d*|md5|digest|salt|enc|encrypted|crypt|value|key|history|base\d*))*
        |(?:api|access|private|secret|derived|signing|encryption|auth|session|license)_?keys?(?:_hash)?
        |(?:card|cc)_?(?:number|num|no)|credit_?card|cvv2?|cvc|ssn|social_security_number|iban
        |(?:recovery|backup|security|reset)_codes?|(?:pass|pw|pwd|password|pin)_?hash|authorization
    )$|^(?:pass|pin|pan|salt|cookies?)$""",
    re.VERBOSE,
)
_MAY_BE_A_NUMBER = re.compile(r"pass|pw|pin|pan|card|cc|cv|ssn|social|otp|code")
_LOOKS = {
    "a password's hash": r"\$(?:2[abxy]?|[156y]|apr1|argon2\w*|scrypt|pbkdf2[\w-]*)\$\S{8}"
    r"|-?pbkdf2[\w:-]*[$:-]\S{16}|\{S?SHA\d*\}\S{16}",
    "a token": r"(?:Bearer )?eyJ[\w-]{8,}\.[\w-]{8}|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?:[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{8}",
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY",
    "a URL with a password": r"[a-z][\w+]{1,20}://[^:/\s]{0,200}:[^@/\s]{1,200}@"
    r"|[a-z][\w+:]{1,20}://\S{0,500}[?&;](?i:pwd|password|access_token|api_?key)=\S",
    "a connection string": r"[\w ]{1,30}=[^\n]{0,500}; ?(?i:pwd|password|accountkey)=\S",
}
_LOOK = re.compile("|".join(f"({each})" for each in _LOOKS.values()))
_CARD = re.compile(r"(?:4\d|5[1-5]|2[2-7]|3[5-8]|6[025])\d{14}|3[47]\d{13}")


def secrets_among(fields: Sequence[Field]) -> dict[Field, str]:
    """Each with the reason. Of an object that is a secret, the fields inside are not listed."""
    found: dict[Field, str] = {}
    holders = {each.keys[:-1] for each in fields if each.keys[-1:] == ("value",)}
    pairs = {
        (*each.keys[:-1], "value")
        for each in fields
        if each.keys[:-1] in holders and _names_a_secret(each)
    }
    for field in fields:
        if not field.keys or is_inside(field, found):
            continue
        if why := "by the name beside it" if field.keys in pairs else _why(field):
            found[field] = why
    return found


def is_inside(field: Field, others: Iterable[Field]) -> bool:
    """Or one of them."""
    return any(field.keys[: len(each.keys)] == each.keys for each in others)


def omit_path(field: Field) -> str:
    """OMIT goes through lists by itself. Where no path can spell a key, a wildcard stands in."""
    if None in field.keys and can_be_spelt(field.path):
        return field.path  # or a list would use up the wildcard that is meant for a key
    steps = ("*" if key is None else escaped(key) for key in field.keys)
    return ".".join(each if can_be_spelt(each) else re.sub(r"\W+", "*", each) for each in steps)


def _names_a_secret(field: Field) -> bool:
    """As the name in {"name": "DB_PASSWORD", "value": …} does."""
    if not field.keys or field.keys[-1] not in NAMING_KEYS:
        return False
    names = (each for each in set(field.texts) if len(each) <= 100 and " " not in each)
    return any(_NAME.search("_".join(words(each))) for each in names)


def _why(field: Field) -> str | None:
    name = "_".join(field.words)
    # `has_password` and `max_tokens` only speak of one.
    harmless = {bool} if _MAY_BE_A_NUMBER.search(name) else {bool, int, float}
    if _NAME.search(name[-100:]) and not (field.types and field.types <= harmless):
        return "by its name"
    if found := next(filter(None, map(_LOOK.match, field.texts)), None):
        return f"holds what looks like {list(_LOOKS)[(found.lastindex or 1) - 1]}"
    # One in ten of any long numbers has a card's check digit.
    some = [re.sub("[ -]", "", str(each)[:30]) for each in field.values[:200] if each != ""]
    long = [each for each in some if each.isdecimal() and len(each) >= 15]
    if long and sum(map(_is_card, long)) * 2 > len(long) and "imei" not in name:
        return "holds what looks like a card's number"
    return None


def _is_card(digits: str) -> bool:
    doubled = (sum(divmod(int(each) * 2, 10)) for each in digits[-2::-2])
    return bool(_CARD.fullmatch(digits)) and (sum(doubled) + sum(map(int, digits[::-2]))) % 10 == 0

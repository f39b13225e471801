"""Keeps secrets and terminal control codes out of everything that is printed."""

import re

MASK = "********"
# A shorter secret would be given away by the words that it blanks out.
SHORTEST_SECRET = 4

# Bounded, or a row's text that an error quotes could make the search quadratic.
_URL_PASSWORD = re.compile(r"(://[^:/\s]{0,200}:)\S{0,500}(@)")
# Brokers and web servers take a token as a user with no password.
_URL_TOKEN = re.compile(
    r"((?:mqtt|ws|http)s?://)[^:/\s@]{1,2000}:?(@)(?![^/\s]{0,500}@)", re.IGNORECASE
)
_JSON_PASSWORD = re.compile(r'(pass(?:word|phrase)"\s*:\s*")(?:[^"\\]|\\.)+', re.IGNORECASE)
_secrets: set[str] = set()


def keep_secret(secret: str) -> None:
    """Have `redact` mask this text from now on, as it is and as `repr` spells it."""
    if len(secret) >= SHORTEST_SECRET:
        _secrets.update((secret, repr(secret)[1:-1]))


def redact(text: str) -> str:
    """Mask known secrets, which libraries may quote in their errors, and logins in URLs."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _URL_TOKEN.sub(rf"\1{MASK}\2", text)
    return _URL_PASSWORD.sub(rf"\1{MASK}\2", _JSON_PASSWORD.sub(rf"\1{MASK}", text))


def printable(text: str) -> str:
    """Spell out control characters, so that data cannot steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)

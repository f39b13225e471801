"""Finds email and IP addresses, in time that grows only with the text.

Each search starts at a fixed character, which `re` finds quickly, and then looks back from there.
"""

import re
from collections.abc import Iterator

Found = tuple[int, int, str]  # a span, and what is to stand in its place

# They are addresses themselves, so that each format and column still takes them, but nobody's.
# A bare :: would not do: syslog takes a word that ends in a colon for a program.
NO_EMAIL, NO_IPV4, NO_IPV6 = "masked@email.invalid", "0.0.0.0", "::0"

_ODD = "\u0300-\u036f\ufffd\udc80-\udcff"  # accents, and bytes that are not in the encoding
_DOMAIN = re.compile(
    rf"@(?![0-9]x\.(?:png|jpe?g|gif|webp|svg|avif)\b)(?:[\w{_ODD}-]++\.)+"
    r"(?!(?:service|socket|slice|timer|target)\b)"  # of systemd, as in getty@tty1.service
    r"(?:xn--[a-z0-9-]++|[^\W\d_]{2,}+)"
)
_LOCAL_BACKWARD = re.compile(rf'(?:[\w.+{_ODD}-]|(?<=\w)\'(?=\w))++|"\w[\w .]{{0,62}}(?<=\w)"')
_USUAL_LOCAL = 70  # characters, which are looked at first
_HALF_AN_EMAIL = re.compile(rf"@[\w.{_ODD}-]*+\Z")

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]{1,2})"
_IPV4 = rf"{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}"
# A fifth number makes it a version, unless it is large enough for a port, as tcpdump writes one.
_LAST_OCTETS = re.compile(
    r"\.(?=[0-9]{1,3}+\.[0-9]{1,3}+\.[0-9])(?<!\x000\.)(?<!Chrome/[0-9]{3}\.)"
    rf"{_OCTET}\.{_OCTET}\.{_OCTET}(?![0-9]|\.[0-9]{{1,2}}(?![0-9])|\.[0-9]++\.[0-9])"
)
_CLIENT = re.compile(r"\0[0-9]{1,3}+\.[0-9]{1,3}+\.[0-9]{1,3}+\.[0-9]{1,3}+ ")
_VERSION_WORD = re.compile(
    r"""(?:(?<![a-z])(?:v|(?:ver|rv|build|release|firmware|kernel)[\s:="'.]{1,5})"""
    r"""|\.jar:|version[\s:="'>]{1,5})\Z""",
    re.IGNORECASE,
)
_VERSION_ENDING = re.compile(
    r"(?:\.(?:jar|war|dll|exe|nupkg|Final|RELEASE)|-(?:alpha|beta|rc|SNAPSHOT))(?![A-Za-z])"
)
# As in a user agent. Java writes host/10.0.0.1, Squid HIER_DIRECT/10.0.0.1, and a URL /Ip/10.0.0.1.
# So the numbers must look like a version too, and the more so the less the name is a product's.
_PRODUCT = re.compile(
    r"""(?<![^\s"'(\[;,=+\0])(?:([A-Z]+[a-z][A-Za-z0-9-]*+|OPR|openresty|nginx|curl)"""
    r"|[a-z][A-Za-z0-9_-]*+(?<![0-9]))/\Z"
)
_MACHINE = re.compile(
    r"(?:\b|_)(?:ip|from|to|src|dst|dns|peer|remote)(?:\b|_)|host|addr|server|^client/",
    re.IGNORECASE,
)
_LIKE_A_VERSION = re.compile(r"(?:[0-9]{1,2}\.[0-9]{1,2}|[0-9]{3}\.0\.[0-9])\.")
_LOW_VERSION = re.compile(r"[0-9](?:\.[0-9]{1,2}+){3}(?![0-9])")
_PORT = re.compile(":[0-9]")
_HALF_AN_IP = re.compile(
    r"(?<![0-9.])(?:[0-9]{1,3}\.){3}\Z|(?<![\w:])[23][0-9a-f]{3}(?::[0-9a-f]{3,4})(?::[0-9a-f]*)+\Z"
)

_GROUP = "[0-9a-fA-F]{1,4}+"
_IPV6_CLIENT = re.compile(
    rf"\0[23][0-9a-f]{{3}}(?:(?::{_GROUP}){{7}}|(?::{_GROUP}){{0,6}}::{_GROUP}) "
)
# A client that is masked already is passed over.
_COLONS = re.compile(rf":(?::(?!(?<=\0::)0 )|{_GROUP}:{_GROUP}:{_GROUP}:{_GROUP}:{_GROUP}:)")
_IPV6 = re.compile(
    rf"""(?:(?<![0-9a-zA-Z])(?<!::)|(?<![0-9])(?=2[0-9a-f]{{3}}:))
    (?:{_GROUP}(?::{_GROUP}){{5}}:(?:{_IPV4}|{_GROUP}:{_GROUP})
    |(?:{_GROUP}(?::{_GROUP}){{0,6}})?::(?:(?:{_GROUP}:){{0,5}}{_IPV4}|{_GROUP}(?::{_GROUP}){{0,6}})?)
    (?![0-9a-zA-Z]|::[a-zA-Z])""",
    re.VERBOSE,
)
_LONGEST_IPV6 = 45
# HAProxy and Apache write a port without brackets, so a last group of digits may be either. Its
# stand-in is both an address, and an address with a port.
_WITH_PORT = re.compile(r".*::.+:[0-9]+")
_ENDED = re.compile(r"\]|:[0-9]")


def emails(text: str) -> Iterator[Found]:
    for domain in _DOMAIN.finditer(text) if "@" in text else ():
        yield from _with_local_part(text, domain)


def half_an_email(text: str) -> Iterator[Found]:
    """At the end of a text that was cut."""
    if domain := _HALF_AN_EMAIL.search(text):
        yield from _with_local_part(text, domain)


def _with_local_part(text: str, domain: re.Match[str]) -> Iterator[Found]:
    at = domain.start()
    local = _LOCAL_BACKWARD.match(text[max(at - _USUAL_LOCAL, 0) : at][::-1])
    if local and local.end() >= _USUAL_LOCAL - 1:
        local = _LOCAL_BACKWARD.match(text[text.rfind("@", 0, at) + 1 : at][::-1])
    if local:
        yield at - local.end(), domain.end(), NO_EMAIL


def without_clients(records: str) -> str:
    """A short cut for access logs. It masks the address with which a record starts, after a NUL."""
    return _IPV6_CLIENT.sub(f"\0{NO_IPV6} ", _CLIENT.sub(f"\0{NO_IPV4} ", records))


def ipv4(text: str) -> Iterator[Found]:
    for found in _LAST_OCTETS.finditer(text):
        dot, end = found.span()
        near = text[max(dot - 4, 0) : dot]
        first = near[len(near.rstrip("0123456789")) :]
        if (
            0 < len(first) <= 3
            and int(first) <= 255
            and not _is_version(text, dot - len(first), end)
        ):
            yield dot - len(first), end, NO_IPV4


def _is_version(text: str, start: int, end: int) -> bool:
    before = text[max(start - 2, 0) : start]
    if before.endswith(".") and before[0].isdigit():
        return True
    if _PORT.match(text, end):
        return False
    if _VERSION_ENDING.match(text, end) and _LIKE_A_VERSION.match(text, start):
        return True
    if not before.endswith("/"):
        word = _VERSION_WORD.search(text, max(start - 13, 0), start)
        return bool(word and ("ver" in word[0].lower() or _LIKE_A_VERSION.match(text, start)))
    product = _PRODUCT.search(text, max(start - 40, 0), start)
    if not product or _MACHINE.search(product[0]):
        return False
    return bool((_LIKE_A_VERSION if product[1] else _LOW_VERSION).match(text, start))


def half_an_ip(text: str) -> Iterator[Found]:
    """At the end of a text that was cut."""
    if found := _HALF_AN_IP.search(text, max(len(text) - _LONGEST_IPV6, 0)):
        yield *found.span(), NO_IPV6 if ":" in found[0] else NO_IPV4


def ipv6(text: str) -> Iterator[Found]:
    done = 0
    while colons := _COLONS.search(text, done):
        at = colons.start()
        start = max(at - _LONGEST_IPV6, done)
        start += len(text[start:at].rstrip("0123456789abcdefABCDEF:"))
        found = _IPV6.search(text, start, at + 2 * _LONGEST_IPV6)
        if found and found.start() <= at + 1:
            done = max(found.end(), at + 1)
            if _is_address(found[0]):
                may_have_port = _WITH_PORT.fullmatch(found[0]) and not _ENDED.match(text, done)
                yield *found.span(), f"{NO_IPV6}:0" if may_have_port else NO_IPV6
        else:
            done = at + 1


def _is_address(text: str) -> bool:
    """Much else has the form of one: `a::b` in C++, `[1::2]` in Python, or eight bytes in hex."""
    groups = [each for each in text.split(":") if each]
    if text.startswith(f"{NO_IPV6}:") and len(groups) == 2:  # with a port
        return False
    if text.startswith("::"):
        return groups == ["1"] or "." in text or (len(groups) > 1 and not "".join(groups).isalpha())
    if any(len(each) == 4 and not each.isalpha() for each in groups):
        return True
    is_hex_dump = all(len(each) == 2 for each in groups)
    return len(groups) > 2 and not is_hex_dump and (groups[0].isdigit() or len(groups[0]) == 4)

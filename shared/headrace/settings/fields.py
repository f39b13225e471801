"""The types of single settings. Each reads the text that a user types."""

import json
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, PlainValidator, SecretStr

from headrace.errors import quote
from headrace.redaction import keep_secret

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
SECONDS |= {"y": 31_557_600}
BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
BYTES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}  # as Kubernetes spells them


class Array(str):
    """A route's TOML array: JSON for the settings that read JSON, and items for the lists."""

    __slots__ = ()


def items_of(text: str, separator: str = ",") -> list[str]:
    """The items of a list setting. `separator` is a pattern, which an array's items may hold."""
    items = json.loads(text) if isinstance(text, Array) else re.split(separator, text)
    if not all(isinstance(each, str) for each in items):
        raise ValueError("must be a list of texts")
    return [each.strip() for each in items if each.strip()]


def read_value_file(path: str, name: str) -> str:
    """The value that `name`, which ends in _FILE, stands for. The path may be a stray secret."""
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig").removesuffix("\n")
    except OSError as error:
        raise ValueError(f"cannot read the file in {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"the file in {name} is not UTF-8 text") from None


def _amount(text: str, units: Mapping[str, float], examples: str) -> float:
    match = re.fullmatch(r"([0-9]{0,18}\.?[0-9]{1,18}) *([a-z]*)", str(text).strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"{quote(text)} needs a number and a unit, such as {examples}")
    return float(match[1]) * units[match[2]]


def _seconds(text: str) -> float:
    # A bare number is refused: Camel counts milliseconds where others count seconds.
    return 0.0 if text == "0" else _amount(text, SECONDS, "500ms, 10s, 5m, 2h or 7d")


def _bytes(text: str) -> int:
    size = int(_amount(text, BYTES, "512KiB, 64MiB or 2GB"))
    if size < 1:
        raise ValueError("must be at least one byte")
    return size


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"names {quote(repeated[0])} twice")
    return dict(pairs)


def _json(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None


def _zone(text: str) -> ZoneInfo:
    name = text.strip()
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        near = [zone for zone in sorted(available_timezones()) if name.lower() in zone.lower()]
        example = near[0] if near else "Europe/Berlin"
        raise ValueError(f"{quote(name)} is not a time zone: use a name like {example}") from None


def _pem(text: str) -> str:
    if "-----BEGIN" in text:
        return text
    try:
        return Path(text).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        # The value is not shown: it may be a key that lost its first line.
        raise ValueError(f"is neither PEM text nor a readable file ({error.strerror})") from None


def _kept(secret: SecretStr) -> SecretStr:
    keep_secret(secret.get_secret_value())
    return secret


class Share(NamedTuple):
    """One replica's part of the work: `number` counts from 0, like a pod's ordinal."""

    number: int
    total: int

    def holds(self, key: str) -> bool:
        return zlib.crc32(key.encode(errors="surrogatepass")) % self.total == self.number

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


def _share(text: str) -> Share:
    match = re.fullmatch(r"\s*([0-9]+)\s*/\s*([0-9]+)\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ValueError(f"{quote(text)} is not i/n with i from 0 to n-1, such as 0/2 or 1/2")
    return Share(int(match[1]), int(match[2]))


Duration = Annotated[float, BeforeValidator(_seconds)]
Size = Annotated[int, BeforeValidator(_bytes)]
TimeZone = Annotated[ZoneInfo, PlainValidator(_zone)]
ShareSetting = Annotated[Share, PlainValidator(_share)]
Secret = Annotated[SecretStr, AfterValidator(_kept)]
Pem = Annotated[str, BeforeValidator(_pem)]
SecretPem = Annotated[Secret, BeforeValidator(_pem)]
FromJson = BeforeValidator(_json)

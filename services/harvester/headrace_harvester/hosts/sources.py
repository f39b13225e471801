"""The `SOURCES` setting: which files on which hosts, and how to log in there."""

import json
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, ConfigDict, PlainValidator, WrapValidator, model_validator

from headrace.errors import quote
from headrace.redaction import keep_secret
from headrace.settings import Group, Secret, SecretPem, TimeZone, items_of, setting
from headrace.settings.fields import FromJson, read_value_file
from headrace_harvester.hosts.globs import Glob, parse_exclusion, parse_glob

SSH_PORT = 22

_SERVER = r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?"
# A password runs to the last @, so it may hold @, / or # as it is. Without one, a path may.
_LOGIN = r"(?:(?P<user>[^/:]+?)(?::(?P<password>(?![0-9]+/).*))?@)?"
_URL = re.compile(rf"(?i:sftp)://{_LOGIN}{_SERVER}(?P<path>/.*)?", re.DOTALL)
_JUMP = re.compile(rf"(?:ssh://)?{_LOGIN}{_SERVER}")
_CAMEL_OPTIONS = re.compile(r"\?(?=[A-Za-z.]+=)")
_SECRET_IN_JSON = re.compile(r'"[^"]*(?:password|passphrase)"\s*:\s*"((?:[^"\\]|\\.)*)"', re.I)


@dataclass(frozen=True)
class Server:
    host: str
    port: int | None
    user: str | None
    password: str | None

    @classmethod
    def of(cls, match: re.Match[str]) -> Self:
        port = int(match["port"]) if match["port"] else None
        if port is not None and not 0 < port < 2**16:
            raise ValueError(f"{port} is not a port")
        user, password = (match[part] and unquote(match[part]) for part in ("user", "password"))
        for secret in (match["password"], password):
            keep_secret(secret or "")
        return cls((match["ipv6"] or match["host"]).lower(), port, user, password)

    def __repr__(self) -> str:
        """As `source_host` has it."""
        if self.port in (None, SSH_PORT):
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _jump(text: str) -> Server:
    match = _JUMP.fullmatch(str(text).strip())
    if match is None:
        keep_secret(text)
        raise ValueError("must be user@host:port")
    return Server.of(match)


def _location(url: Any) -> tuple[Server, Glob]:
    address, *options = _CAMEL_OPTIONS.split(str(url).strip(), maxsplit=1)
    for secret in re.findall(r"(?i)pass(?:word|phrase)=([^&]*)", "".join(options)):
        keep_secret(secret)
    match = _URL.fullmatch(address)
    if match is None or not (match["path"] or options):
        raise ValueError("must be sftp://user@host:port/absolute/folder/glob; a space is %20")
    server = Server.of(match)
    if options:
        raise ValueError(
            _translation(
                server, match["path"] or "/", dict(parse_qsl(options[0].replace("+", "%2B")))
            )
        )
    return server, parse_glob(unquote(match["path"]))


def _translation(server: Server, folder: str, options: dict[str, str]) -> str:
    """Camel's `include` and `exclude` are regular expressions over the whole name."""

    def as_glob(expression: str) -> str:
        tokens = {
            ".*": "*",
            ".+": "?*",
            "\\d+": "[0-9]*",
            "\\d": "[0-9]",
            "\\.": ".",
            "^": "",
            "$": "",
        }
        glob = re.sub("|".join(map(re.escape, tokens)), lambda m: tokens[m[0]], expression)
        return "<a glob for it>" if re.search(r"[\\()|+{]", glob) else glob

    name = (
        options.get("fileName")
        or options.get("antInclude")
        or as_glob(options.get("include", ".*"))
    )
    user = server.user or options.get("username", "user")
    depth = "**/" if options.get("recursive") == "true" else ""
    # Camel starts in the user's home unless two slashes follow the host.
    root = folder[1:] if folder.startswith("//") else f"/<home folder>{folder}"
    advice = f"has Camel's options: write sftp://{user}@{server}{root.rstrip('/')}/{depth}{name}"
    if "include" in options:
        advice += " (include is a regular expression, so its .* also matches the bare name)"
    if excluded := options.get("antExclude") or as_glob(options.get("exclude", "")):
        advice += f", and set EXCLUDE={excluded}"
    return f"{advice}. Credentials go in the SSH_ settings, and delay in POLL_INTERVAL"


def _known_hosts(text: str) -> str:
    if re.search(r"\sAAAA", text):
        return text
    try:
        return Path(text).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ValueError(f"is neither known_hosts lines nor a file ({error.strerror})") from None


class Ssh(Group):
    """How to log in. A source may give any of these again, for its own host."""

    ssh_key: SecretPem | None = setting(
        None, "Private key, as text or a path; else the agent and the keys in ~/.ssh"
    )
    ssh_key_passphrase: Secret | None = setting(None, "Passphrase of that key")
    ssh_password: Secret | None = setting(None, "Password on the hosts")
    ssh_known_hosts: Annotated[str, BeforeValidator(_known_hosts)] | None = setting(
        None, "Trusted host keys, as `trust` prints them, or a path; else ~/.ssh/known_hosts"
    )
    ssh_jump: Annotated[Server, PlainValidator(_jump)] | None = setting(
        None, "Jump host, as user@host:port"
    )


@dataclass(frozen=True)
class Host:
    """All the sources on one host, which share a connection."""

    server: Server
    ssh: Ssh  # with the host's own settings laid over the common ones
    common_ssh: Ssh  # for the jump host
    zone: ZoneInfo | None
    globs: list[Glob] = field(default_factory=list, compare=False)
    included: list[Glob] = field(default_factory=list, compare=False)  # if any, a file must fit one

    @property
    def name(self) -> str:
        return str(self.server)

    @property
    def backend(self) -> str:
        return f"sftp:{self.name}"

    @property
    def login(self) -> Hashable:
        """Where it is equal, one connection will do."""
        return self.server, self.ssh, self.ssh.ssh_jump and self.common_ssh


class Inclusion(NamedTuple):
    """An item of INCLUDE, by which routes divide SOURCES, and need not repeat its passwords."""

    host: str | None  # None for each host
    glob: Glob


def inclusions(text: str) -> list[Inclusion]:
    def read(item: str) -> Inclusion:
        if "://" not in item:
            return Inclusion(None, parse_exclusion(item.replace("%20", " ")))
        server, glob = _location(item)
        return Inclusion(str(server), glob)

    return list(map(read, items_of(text, r"[,\s]")))


class Labelled(NamedTuple):
    """What a source says of its files, without how to log in."""

    host: str
    glob: Glob
    labels: Mapping[str, str]


def _labels(given: Any) -> dict[str, str]:
    if not isinstance(given, dict):
        raise ValueError('must be an object such as {"site": "berlin"}')
    for name, value in given.items():
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"{quote(name)} needs a name of letters, digits, _, - and .")
        if not isinstance(value, str | int | float) or not str(value).isprintable():
            raise ValueError(f"{name} must be a number, a boolean or one line of text")
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()}


class Source(Ssh):
    model_config = ConfigDict(extra="forbid")

    url: Annotated[tuple[Server, Glob], PlainValidator(_location)]
    timezone: TimeZone | None = None
    labels: Annotated[dict[str, str], PlainValidator(_labels)] = {}  # noqa: RUF012

    @property
    def labelled(self) -> Labelled:
        return Labelled(str(self.url[0]), self.url[1], self.labels)

    @model_validator(mode="before")
    @classmethod
    def _spelt_like_the_variables(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"url": given}
        return dict(_with_file_read(name.lower(), value) for name, value in given.items())


def _with_file_read(name: str, value: Any) -> tuple[str, Any]:
    if name == "labels":
        return name, {} if value is None else value
    if not isinstance(value, str | None):
        raise ValueError(f"{name} must be text")
    if not (value and name.endswith("_file")):
        return name.removesuffix("_file"), value or None
    return name.removesuffix("_file"), read_value_file(value, name)


def _entries(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        for secret in _SECRET_IN_JSON.findall(text):  # now, in case the list is refused
            keep_secret(secret)
        entries = FromJson.func(text)  # type: ignore[call-arg]
        return [entries] if isinstance(entries, dict) else entries
    return re.split(r",?\s+|,(?=sftp://)", text.strip())


def _secret_if_refused(text: str, validate: Callable[[str], Any]) -> Any:
    """In text that does not parse, there is no telling which part is a password."""
    try:
        return validate(text)
    except ValueError:
        keep_secret(text)
        raise


Sources = Annotated[list[Source], BeforeValidator(_entries), WrapValidator(_secret_if_refused)]


def _labelled(entry: Any) -> Labelled:
    fields = {k.lower(): v for k, v in entry.items()} if isinstance(entry, dict) else {"url": entry}
    url = fields.get("url") or read_value_file(str(fields.get("url_file")), "url_file")
    server, glob = _location(url)
    return Labelled(str(server), glob, _labels(fields.get("labels") or {}))


# For the commands that log in nowhere, and so must not need the files of the keys.
LabelledSources = Annotated[
    list[Annotated[Labelled, PlainValidator(_labelled)]],
    BeforeValidator(_entries),
    WrapValidator(_secret_if_refused),
]

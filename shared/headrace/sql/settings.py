"""`TABLE`, `COLUMNS`, and the `DB_*` settings with what they mean for TLS."""

import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from headrace.rows.columns import Column, parse_columns
from headrace.settings import Duration, Endpoint, FromJson, WrongSetting, setting
from headrace.settings.fields import SECONDS
from headrace.sql.schema import TableName, time_column

SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
FILES_IN_URL = {"sslrootcert": "tls_ca", "sslcert": "tls_cert", "sslkey": "tls_key"}
SERVER_SETTINGS = ("application_name", "options", "search_path")
# Of libpq's values, the others choose a server that takes no writes.
SESSION_ATTRS = ("any", "read-write", "primary")
CONNECT_TIMEOUT = "10"
_HOST_LIST = re.compile(r"(?P<start>.*@|.*?://)(?P<hosts>[^/?]*)(?P<end>.*)", re.DOTALL)
LIBPQ_ROOT = Path("~/.postgresql/root.crt")

Columns = Annotated[tuple[Column, ...], PlainValidator(parse_columns), FromJson]


def _age(text: str) -> str:
    # A wrong guess here removes rows for good.
    if match := re.fullmatch(r"\s*([0-9.]+) *m\s*", text, re.IGNORECASE):
        raise ValueError(f"m may be minutes or months: write {match[1]}min, or days such as 90d")
    return text


def check_keep(keep: float | None, columns: Sequence[Column]) -> None:
    try:
        if keep:
            time_column(columns)
    except ValueError as error:
        raise WrongSetting("keep", str(error)) from None


Keep = Annotated[Duration, Field(gt=0, le=100 * SECONDS["y"]), BeforeValidator(_age)] | None
KEEP = setting(None, "Age past which rows and rejects are removed, such as 90d; unset, none are")
TableSetting = Annotated[TableName, PlainValidator(TableName.parse)]


class DatabaseEndpoint(Endpoint):
    default_ports: ClassVar = {"postgresql": 5432, "postgres": 5432}
    several_nodes: ClassVar = True

    timeout: Duration = setting("60s", "Longest wait for one statement before it is retried", gt=0)

    @classmethod
    def _split(cls, urls: str) -> list[str]:
        """As in libpq, one URL may list its hosts: `postgresql://a:5432,b:5433/name`."""
        url, *others = super()._split(urls)
        if others:
            raise ValueError("takes one URL, which may list hosts: postgresql://one,two:5433/name")
        match = _HOST_LIST.fullmatch(url)
        hosts = match["hosts"].split(",") if match else []
        return [f"{match['start']}{each.strip()}{match['end']}" for each in hosts if match] or [url]

    @model_validator(mode="before")
    @classmethod
    def _take_files_from_url(cls, given: Any) -> Any:
        try:
            query = cls._parse(given["url"])[0].query
        except (KeyError, ValueError):
            return given  # the field's own check reports it
        files = {FILES_IN_URL[name]: path for name, path in query.items() if name in FILES_IN_URL}
        return {field: path for field, path in files.items() if path != "system"} | given

    @model_validator(mode="after")
    def _query_is_known(self) -> Self:
        choosing = "target_session_attrs", "connect_timeout"
        known = ("sslmode", *FILES_IN_URL, *SERVER_SETTINGS, *choosing)
        if not set(self.address.query) <= set(known):
            raise WrongSetting("url", f"takes only these parameters: {', '.join(known)}")
        if self.ssl_mode not in (None, *SSL_MODES):
            raise WrongSetting("url", f"sslmode must be one of {', '.join(SSL_MODES)}")
        if self.ssl_mode in SSL_MODES[:3] and self.has_certificates:
            raise WrongSetting("url", f"sslmode={self.ssl_mode} would ignore the TLS settings")
        if self.address.query.get("target_session_attrs", "any") not in SESSION_ATTRS:
            allowed = ", ".join(SESSION_ATTRS)
            raise WrongSetting("url", f"target_session_attrs must be one of {allowed}, to write")
        if not re.fullmatch(r"[1-9][0-9]{0,4}", self._connect_timeout):
            raise WrongSetting("url", "connect_timeout must be a whole number of seconds above 0")
        return self

    @property
    def needs_primary(self) -> bool:
        return self.address.query.get("target_session_attrs", "any") != "any"

    @property
    def connect_timeout(self) -> float:
        """For each host."""
        return float(self._connect_timeout)

    @property
    def _connect_timeout(self) -> str:
        return self.address.query.get("connect_timeout", CONNECT_TIMEOUT)

    @property
    def ssl_mode(self) -> str | None:
        return self.address.query.get("sslmode")

    @property
    def guards_password(self) -> bool:
        """Whether TLS is needed only because a password would leave this machine."""
        leaves = not all(each.is_loopback for each in self.addresses)
        return not self.ssl_mode and bool(self.credentials[1]) and leaves

    def tls(self) -> ssl.SSLContext | str:
        """A context where TLS is a must, else the name of one of libpq's lenient modes."""
        mode = self.ssl_mode
        if mode is None:
            return self.tls_context() if self.guards_password or self.has_certificates else "prefer"
        if mode in SSL_MODES[:3]:
            return mode
        root = LIBPQ_ROOT.expanduser()
        authority = self.tls_ca or (root.read_text() if root.is_file() else None)
        verify = mode != "require" or authority is not None
        context = self.model_copy(update={"tls_ca": authority, "tls_verify": verify}).tls_context()
        context.check_hostname = mode == "verify-full"
        return context

"""`TABLE`, `COLUMNS`, and the `DB_*` settings with what they mean for TLS."""

import ssl
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, model_validator

from headrace.rows.columns import Column, parse_columns
from headrace.settings import Duration, Endpoint, FromJson, WrongSetting, setting
from headrace.sql.schema import TableName

SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
FILES_IN_URL = {"sslrootcert": "tls_ca", "sslcert": "tls_cert", "sslkey": "tls_key"}
SERVER_SETTINGS = ("application_name", "options", "search_path")
LIBPQ_ROOT = Path("~/.postgresql/root.crt")

Columns = Annotated[tuple[Column, ...], PlainValidator(parse_columns), FromJson]
TableSetting = Annotated[TableName, PlainValidator(TableName.parse)]


class DatabaseEndpoint(Endpoint):
    default_ports: ClassVar = {"postgresql": 5432, "postgres": 5432}

    timeout: Duration = setting("60s", "Longest wait for one statement before it is retried", gt=0)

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
        known = ("sslmode", *FILES_IN_URL, *SERVER_SETTINGS)
        if not set(self.address.query) <= set(known):
            raise WrongSetting("url", f"takes only these parameters: {', '.join(known)}")
        if self.ssl_mode not in (None, *SSL_MODES):
            raise WrongSetting("url", f"sslmode must be one of {', '.join(SSL_MODES)}")
        if self.ssl_mode in SSL_MODES[:3] and self.has_certificates:
            raise WrongSetting("url", f"sslmode={self.ssl_mode} would ignore the TLS settings")
        return self

    @property
    def ssl_mode(self) -> str | None:
        return self.address.query.get("sslmode")

    @property
    def guards_password(self) -> bool:
        """Whether TLS is needed only because a password would leave this machine."""
        return not self.ssl_mode and bool(self.credentials[1]) and not self.address.is_loopback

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

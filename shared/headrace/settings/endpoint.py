"""Where a server is, who we are to it, and whom we trust."""

import ipaddress
import re
import ssl
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import field_validator, model_validator

from headrace.redaction import MASK, keep_secret
from headrace.settings.fields import Pem, Secret, SecretPem
from headrace.settings.model import Group, WrongSetting, setting

# Credentials run to the last @, so a password may hold @, / or # as it is.
_URL = re.compile(r"(?P<scheme>[A-Za-z+]+)://(?:(?P<login>.*)@)?(?P<rest>[^@]*)", re.DOTALL)
_BETWEEN_URLS = re.compile(r"[,\s]+(?=[A-Za-z]+://)")
_LOGIN = re.compile(r"://(?:([^:]*:).+|.+)@", re.DOTALL)
_NO_SECRET = r"(?:ssl(?:mode|rootcert|cert|key)|target_session_attrs|connect_timeout)"
_QUERY = re.compile(rf"(\?(?:{_NO_SECRET}=[^&]*(?:&|$))*+(?:\w+=)?).+", re.DOTALL)


def masked(urls: str) -> str:
    """Valid URLs without their passwords. A lone user or a query may be a token, and goes too."""
    each = (_LOGIN.sub(rf"://\1{MASK}@", url) for url in _BETWEEN_URLS.split(urls.strip()))
    return ", ".join(_QUERY.sub(rf"\1{MASK}", url) for url in each)


@dataclass(frozen=True)
class Address:
    """The parts of a URL. As text, it has no credentials and no query."""

    scheme: str
    host: str
    port: int
    path: str
    query: dict[str, str] = field(repr=False)
    user: str | None
    password: str | None = field(repr=False)
    query_as_given: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, default_ports: dict[str, int]) -> Self:
        match = _URL.fullmatch(url.strip())
        if not match or (scheme := match["scheme"].lower()) not in default_ports:
            raise ValueError(f"must start with {' or '.join(f'{s}://' for s in default_ports)}")
        if re.search(r"\?\w+=", match["login"] or ""):
            raise ValueError(
                "has an @ after a ?: write @ as %40 in a query, ? as %3F in a password"
            )
        user, _, password = (match["login"] or "").partition(":")
        try:
            parts = urlsplit(f"//{match['rest']}", allow_fragments=False)
            port = parts.port or default_ports[scheme]
        except ValueError:
            raise ValueError("has no valid host and port") from None
        if not parts.hostname:
            raise ValueError("names no host")
        # As in libpq, + is no space. A name without a value may be the rest of a password.
        query = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))
        query_user, query_password = query.pop("user", None), query.pop("password", "")
        for secret in (password, unquote(password), query_password):
            keep_secret(secret)
        login = unquote(user) or query_user or None, unquote(password) or query_password or None
        return cls(scheme, parts.hostname, port, parts.path, query, *login, parts.query)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


class Endpoint(Group):
    """The seven settings of a server. A subclass names its schemes, with their usual ports."""

    default_ports: ClassVar[dict[str, int]]
    several_nodes: ClassVar[bool] = False

    url: str = setting(..., "URL of {server}", repr=False)
    user: str | None = setting(None, "User at {server}; overrides the URL's")
    password: Secret | None = setting(None, "Password at {server}; overrides the URL's")
    tls_ca: Pem | None = setting(
        None, "CA that {server} is checked against, PEM or a path; else the system's"
    )
    tls_cert: Pem | None = setting(None, "Our certificate for {server}, PEM or a path")
    tls_key: SecretPem | None = setting(None, "That certificate's key, PEM or a path")
    tls_verify: bool = setting(True, "Whether to check the certificate of {server}")

    @field_validator("url")
    @classmethod
    def _url_parses(cls, url: str) -> str:
        if len(cls._parse(url)) > 1 and not cls.several_nodes:
            raise ValueError("takes one URL")
        return url

    @model_validator(mode="after")
    def _certificates_load(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise WrongSetting("tls_cert", "is required with the key")
        if self.has_certificates:
            if self.address.scheme in ("http", "mqtt", "ws"):
                scheme = self.address.scheme
                raise WrongSetting("url", f"must start with {scheme}s:// to use the TLS settings")
            self.tls_context()
        return self

    @classmethod
    def _parse(cls, urls: str) -> list[Address]:
        return [Address.parse(url, cls.default_ports) for url in cls._split(urls)]

    @classmethod
    def _split(cls, urls: str) -> list[str]:
        return _BETWEEN_URLS.split(urls.strip())

    @cached_property
    def addresses(self) -> list[Address]:
        return self._parse(self.url)

    @property
    def address(self) -> Address:
        return self.addresses[0]

    @property
    def credentials(self) -> tuple[str | None, str | None]:
        """The user and the password, wherever they were given."""
        password = self.password.get_secret_value() if self.password else self.address.password
        return self.user or self.address.user, password

    @property
    def has_certificates(self) -> bool:
        return self.tls_ca is not None or self.tls_cert is not None

    def tls_context(self) -> ssl.SSLContext:
        # Not create_default_context: from Python 3.13 its strict checks refuse a CA without
        # a key usage extension, which is what elasticsearch-certutil makes.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self.tls_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.tls_ca is None:
            context.load_default_certs()
        else:
            try:
                # Bundles carry comments in any script, and OpenSSL takes ASCII alone.
                context.load_verify_locations(cadata=self.tls_ca.encode("ascii", "ignore").decode())
            except (ssl.SSLError, ValueError):
                raise WrongSetting("tls_ca", "holds no certificate in PEM form") from None
        if self.tls_cert is not None:
            self._present_certificate(context)
        return context

    def _present_certificate(self, context: ssl.SSLContext) -> None:
        key = self.tls_key.get_secret_value() if self.tls_key else ""
        with tempfile.NamedTemporaryFile() as chain:  # ssl reads a key from a file only
            chain.write(f"{self.tls_cert}\n{key}".encode())
            chain.flush()
            try:
                context.load_cert_chain(chain.name, password="")  # never prompt
            except ssl.SSLError:
                problem = "must be the certificate's own key, in PEM form, without a passphrase"
                raise WrongSetting("tls_key", problem) from None

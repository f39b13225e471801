"""Where the two servers are, and how to log in."""

from typing import ClassVar, Self

from pydantic import model_validator

from headrace.settings import (
    Endpoint,
    Secret,
    WrongSetting,
    setting,
)


class CouchEndpoint(Endpoint):
    default_ports: ClassVar[dict[str, int]] = {"http": 80, "https": 443}


class SearchEndpoint(Endpoint):
    default_ports: ClassVar[dict[str, int]] = {"http": 80, "https": 443}
    several_nodes: ClassVar[bool] = True

    url: str = setting(..., "URL of {server}, or of several nodes with commas between", repr=False)
    api_key: Secret | None = setting(None, "API key at {server}, encoded or as id:key")

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if self.api_key and any(self.credentials):
            raise WrongSetting("api_key", "cannot be used together with a user or a password")
        if len({address.scheme for address in self.addresses}) > 1:
            raise WrongSetting("url", "mixes http:// and https://")
        return self

    @property
    def nodes(self) -> set[tuple[str, int, str]]:
        """Two endpoints that have one of these in common are one cluster."""
        return {
            (each.host.replace("localhost", "127.0.0.1"), each.port, each.path.rstrip("/"))
            for each in self.addresses
        }

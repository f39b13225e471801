"""The enricher's settings."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from headrace.errors import quote
from headrace.settings import (
    DaemonSettings,
    Duration,
    Endpoint,
    FromJson,
    Port,
    Secret,
    ShareSetting,
    Size,
    WrongSetting,
    setting,
)
from headrace.settings.model import AnyCase

STAMP = "headrace"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

COMPANY_FILL = (
    '{"company": {"marker": "NO_COMPANY", "from": "company_name"},'
    ' "trade": {"marker": "NO_TRADE", "from": "company_name"}}'
)
COMPANY_FIELDS = (
    '{"duns": "duns", "company": "company_name", "trade": "trade_name", "address":'
    ' "{registered_agent_address.street_number} {registered_agent_address.street_name}'
    " {registered_agent_address.city}, {registered_agent_address.state}"
    ' {registered_agent_address.zip_code}"}'
)


def _path(text: str) -> str:
    if not all(text.strip().split(".")):
        raise ValueError(f"{quote(text)} is not a field name or a dotted path")
    return text.strip()


def _index_field(path: str) -> str:
    if path.partition(".")[0] in (STAMP, "_id"):
        raise ValueError(f"{quote(path)} is reserved")
    return path


def _path_or_template(text: str) -> str:
    if re.search("[{}]", PLACEHOLDER.sub("", text)):
        raise ValueError(f"{quote(text)} has a brace that encloses no path")
    paths = [_path(each) for each in PLACEHOLDER.findall(text)]
    return text if paths else _path(text)


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError("needs exactly one group, around the parent's key")
    return text


def _template(text: str) -> str:
    if "{key}" not in text:
        raise ValueError("must contain {key}")
    return text


def _markers(value: object) -> list[object]:
    markers = value if isinstance(value, list) else [value]
    if not markers or any(isinstance(each, dict | list) for each in markers):
        raise ValueError("must be a text, a number, null, or a list of those")
    return markers


Path = Annotated[str, AfterValidator(_path)]
IndexField = Annotated[Path, AfterValidator(_index_field)]
Source = Annotated[str, AfterValidator(_path_or_template)]


class Fill(BaseModel):
    """What stands in a field that is still to be filled, and where the parent has the value."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    markers: Annotated[list[object], BeforeValidator(_markers)] = Field(alias="marker")
    source: Path = Field(alias="from")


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


class EnricherSettings(DaemonSettings):
    prefix: ClassVar[str] = "ENRICHER_"

    es: SearchEndpoint = setting(..., "Elasticsearch or OpenSearch")
    es_index: str = setting("company_idx", "Index or alias to fill")
    couch: CouchEndpoint = setting(..., "CouchDB")
    couch_db: str = setting("company", "Database to read")
    mode: Annotated[Literal["sweep", "sync"], AnyCase] = setting(
        "sweep", "sweep fills markers beside a loader; sync is the loader"
    )
    interval: Duration = setting(
        "10s", "Pause between sweeps; it grows while they change nothing", gt=0
    )
    key_field: Path = setting(
        "duns",
        "Field that leads to a document's parent. Setting it drops the company defaults of"
        " KEY_PATTERN, FILL and FIELDS",
    )
    key_pattern: Annotated[str, AfterValidator(_pattern)] = setting(
        "^(.{11}).+", "Regular expression whose group is the parent's key"
    )
    key_strip: str = setting("", "Characters to drop from the parent's key")
    key_template: Annotated[str, AfterValidator(_template)] = setting(
        "{key}", "The parent's CouchDB id"
    )
    fill: Annotated[dict[IndexField, Fill], FromJson] = setting(
        COMPANY_FILL, "JSON: each index field's marker, and the parent's field that replaces it"
    )
    fields: Annotated[dict[IndexField, Source], FromJson] = setting(
        COMPANY_FIELDS, "For sync, JSON: each index field's source path or template"
    )
    id_field: Path | None = setting(
        None,
        "For sync: the CouchDB field that gives the index id; else KEY_FIELD, or _id where"
        " its whole value names a parent",
    )
    adopt: bool = setting(False, "Whether sync takes over documents that it did not write")
    checkpoint_index: str = setting("headrace-checkpoints", "Index where sync keeps its checkpoint")
    share: ShareSetting = setting("0/1", "This replica's part of the parent keys, as i/n from 0")
    concurrency: int = setting(4, "Most bulk writes under way at once", ge=1, le=64)
    max_rate: float | None = setting(
        None, "Most documents written in a second", gt=0, allow_inf_nan=False
    )
    parent_cache: Size = setting("16MiB", "Memory for parents that a pass has looked up")
    scroll_keep_alive: Duration = setting(
        "5m", "How long the cluster keeps a search open between two pages", ge=0.001
    )
    http_port: Port = 9473

    @model_validator(mode="after")
    def _rules_are_whole(self) -> Self:
        if not self._applies("fill"):
            raise WrongSetting("fill", "is required when KEY_FIELD is set; {} fills nothing")
        if self.mode == "sweep" and not self.fill:
            raise WrongSetting("fill", "is empty, which leaves a sweep nothing to do")
        if self.checkpoint_index == self.es_index:
            raise WrongSetting("checkpoint_index", "must differ from ES_INDEX")
        for outer in self.mapped_fields:
            if inner := [each for each in self.fields if each.startswith(f"{outer}.")]:
                raise WrongSetting("fields", f"{quote(inner[0])} lies inside {quote(outer)}")
        return self

    @property
    def parent_pattern(self) -> str | None:
        """None if the whole value is the key."""
        return self.key_pattern if self._applies("key_pattern") else None

    @property
    def mapped_fields(self) -> dict[str, str]:
        """Empty if documents are copied whole."""
        return self.fields if self._applies("fields") else {}

    def batch_length(self, usual: int) -> int:
        """Under MAX_RATE a batch is a second's work, so that a drain stays short."""
        return min(max(int(self.max_rate), 10), usual) if self.max_rate else usual

    def _applies(self, name: str) -> bool:
        return name in self.model_fields_set or "key_field" not in self.model_fields_set

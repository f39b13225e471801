"""The enricher's settings."""

import re
from itertools import combinations, product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from headrace.documents.conditions import parse_condition
from headrace.documents.paths import Path, as_typed
from headrace.documents.syntax import Template, Vocabulary, parse_path, parse_source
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
    items_of,
    setting,
)
from headrace.settings.fields import Array
from headrace.settings.model import AnyCase

STAMP = "headrace"
VOCABULARY = Vocabulary()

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


def path_of(text: str) -> Path:
    return parse_path(text, VOCABULARY)


def source_of(text: str) -> Path | Template:
    return parse_source(text, VOCABULARY)


# The settings keep each path as its text, of which the checkpoint holds a digest.
def _path(text: str) -> str:
    path_of(text.strip())
    return text.strip()


def _single_path(text: str) -> str:
    if path_of(text.strip()).is_wild:
        raise ValueError(f"{quote(text)} finds a list, and a document has one key and one id")
    return text.strip()


def _path_or_template(text: str) -> str:
    return text if isinstance(source_of(text.strip()), Template) else text.strip()


def _index_field(text: str) -> str:
    """The cluster's name for the field."""
    path = path_of(text.strip())
    if path.is_wild:
        plain = ".".join(str(step) for step in path.steps if not step.pattern)
        advice = f": write {as_typed(plain)}, which is in each object of an array" * bool(plain)
        raise ValueError(f"{quote(text)} has a wildcard, and names no one field{advice}")
    if path.whole.key.partition(".")[0] in (STAMP, "_id"):
        raise ValueError(f"{quote(text)} is reserved")
    return path.whole.key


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


def _condition(definition: object) -> object:
    parse_condition(definition, VOCABULARY)
    return definition


def _paths(text: str) -> object:
    """Between commas or as JSON, in which a path may hold a comma."""
    return items_of(Array(text) if text.lstrip().startswith("[") else text)


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or other.startswith(f"{one}.")


Condition = Annotated[dict[str, Any], BeforeValidator(_condition), FromJson]
SinglePath = Annotated[str, AfterValidator(_single_path)]
IndexField = Annotated[str, AfterValidator(_index_field)]
Source = Annotated[str, AfterValidator(_path_or_template)]


class Fill(BaseModel):
    """What stands in a field that is still to be filled, and where the parent has the value."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    markers: Annotated[list[object], BeforeValidator(_markers)] = Field(alias="marker")
    source: Annotated[str, AfterValidator(_path)] = Field(alias="from")


class JoinSetting(BaseModel):
    """Where a child has the key, the parent's id for that key, and the fields that it gets."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    key: Source
    template: Annotated[str, AfterValidator(_template)] = "{key}"
    fields: dict[IndexField, Source] = Field(min_length=1)


def _mappings(given: dict[str, Any]) -> dict[str, Any]:
    """The cluster judges the rest. This is what we need in order to add our own part."""
    templates = given.get("dynamic_templates", [])
    listed = templates if isinstance(templates, list) else [None]
    rules = [each.values() if isinstance(each, dict) else [None] for each in listed]
    if not all(isinstance(r, dict) for rs in rules for r in rs):
        raise ValueError("dynamic_templates must be a list of objects, each with one named rule")
    if not isinstance(given.get("_meta", {}), dict):
        raise ValueError("_meta must be an object")
    waiting = [given]
    while waiting:
        fields = waiting.pop().get("properties", {})
        if not isinstance(fields, dict) or not all(isinstance(f, dict) for f in fields.values()):
            raise ValueError('properties must give each field an object, such as {"type": "text"}')
        waiting += fields.values()
    if any(name.partition(".")[0] == STAMP for name in given.get("properties", {})):
        raise ValueError(f"the field {STAMP} is reserved, and sync maps it itself")
    return given


class IndexDefinition(BaseModel):
    """The body of the request that creates an index."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    settings: dict[str, Any] = {}
    mappings: Annotated[dict[str, Any], AfterValidator(_mappings)] = {}

    @model_validator(mode="before")
    @classmethod
    def _has_two_parts(cls, given: object) -> object:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"{quote(name)} must lie inside `settings` or `mappings`")
        return given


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


class EnricherSettings(DaemonSettings):
    prefix: ClassVar[str] = "ENRICHER_"
    named_after_route: ClassVar[tuple[str, ...]] = ("ES_INDEX",)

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
    select: Condition | None = setting(
        None, "For sync, a condition as JSON: only documents that meet it are indexed"
    )
    skip: Condition | None = setting(
        None, "For sync, a condition as JSON: documents that meet it are not indexed"
    )
    joins: Annotated[dict[str, JoinSetting], FromJson] = setting(
        "{}", "For sync, JSON: left joins by name, each with a key, fields and perhaps a template"
    )
    omit: Annotated[list[Annotated[str, AfterValidator(_path)]], BeforeValidator(_paths)] = setting(
        "", "For sync: paths to leave out of a document, with commas between"
    )
    key_field: SinglePath = setting(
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
    id_field: SinglePath | None = setting(
        None,
        "For sync: the CouchDB field that gives the index id; else KEY_FIELD, or _id where"
        " its whole value names a parent, or with SELECT, SKIP or JOINS",
    )
    mapping: Annotated[IndexDefinition | None, FromJson] = setting(
        None, "For sync, JSON: the `settings` and `mappings` of an index that the enricher creates"
    )
    adopt: bool = setting(False, "Whether sync takes over documents that it did not write")
    checkpoint_index: str = setting("headrace-checkpoints", "Index where sync keeps its checkpoint")
    share: ShareSetting = setting("0/1", "This replica's part of the parent keys, as i/n from 0")
    concurrency: int = setting(4, "Most bulk writes under way at once", ge=1, le=64)
    max_rate: float | None = setting(
        None, "Most documents written in a second", gt=0, allow_inf_nan=False
    )
    parent_cache: Size = setting(
        "16MiB",
        "Memory for parents that a pass has looked up; routes divide the default among them",
    )
    scroll_keep_alive: Duration = setting(
        "5m", "How long the cluster keeps a search open between two pages", ge=0.001
    )
    http_port: Port = 9473

    @model_validator(mode="after")
    def _rules_are_whole(self) -> Self:
        if self.mode == "sweep":
            for name in ("select", "skip", "joins", "omit", "mapping"):
                if getattr(self, name) and name.upper() not in self.inherited:
                    raise WrongSetting(name, "is for sync: set MODE to sync")
        if "key_field" in self.model_fields_set and not self._applies("fill"):
            raise WrongSetting("fill", "is required when KEY_FIELD is set; {} fills nothing")
        if self.mode == "sweep" and not self.fill:
            raise WrongSetting("fill", "is empty, which leaves a sweep nothing to do")
        if self.checkpoint_index == self.es_index:
            raise WrongSetting("checkpoint_index", "must differ from ES_INDEX")
        for outer in self.mapped_fields:
            if inner := [each for each in self.fields if each.startswith(f"{outer}.")]:
                raise WrongSetting("fields", f"{quote(inner[0])} lies inside {quote(outer)}")
        return self

    @model_validator(mode="after")
    def _joins_are_apart(self) -> Self:
        if not self.is_general:
            return self
        if self.fills and "key_field" not in self.model_fields_set:
            raise WrongSetting("key_field", "is required for FILL beside SELECT, SKIP or JOINS")
        joined = [(f"the join {n}", field) for n, j in self.joins.items() for field in j.fields]
        others = [*product(["FILL"], self.fills), *product(["FIELDS"], self.mapped_fields)]
        for (one, field), (other, its) in (*combinations(joined, 2), *product(joined, others)):
            if _overlap(field, its):
                clash = f"{one} writes {quote(field)}, and {other} writes {quote(its)}"
                raise WrongSetting("joins", f"{clash}: give each a field of its own")
        return self

    @property
    def is_general(self) -> bool:
        """Whether SELECT and SKIP choose the documents, and not their having a key."""
        return self.mode == "sync" and bool(self.select is not None or self.skip or self.joins)

    @property
    def key_text(self) -> str:
        return self.key_field if self._applies("key_field") else "_id"

    @property
    def fills(self) -> dict[str, Fill]:
        return self.fill if self._applies("fill") else {}

    @property
    def joined_fields(self) -> dict[str, str]:
        """Each field that JOINS writes, with its source in the parent."""
        joins = self.joins.values() if self.is_general else ()
        return {field: source for join in joins for field, source in join.fields.items()}

    @property
    def key_name(self) -> str:
        """KEY_FIELD as the cluster and FIELDS name it."""
        return path_of(self.key_text).whole.key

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

    def clash(self, other: Self) -> tuple[str, str] | None:
        if not self.es.nodes & other.es.nodes:
            return None
        for one, another in ((self, other), (other, self)):
            if one.mode == "sync" and one.checkpoint_index == another.es_index:
                why = f"{another.es_index} holds the checkpoint of the route {one.route}"
                return "ES_INDEX", f"{why}, so the route {another.route} cannot fill it"
        fight = self.fight(other) if self.es_index == other.es_index else None
        return ("ES_INDEX", fight) if fight else None

    def fight(self, other: Self) -> str | None:
        """What this route and another would undo for each other, were their index the same."""
        are_replicas = self.share.total == other.share.total and self.share != other.share
        if self.mode == other.mode == "sync":
            # A stamp tells the documents of two databases apart.
            if are_replicas or self.couch_db != other.couch_db:
                return None
            return (
                f"would share the checkpoint and the documents of {self.couch_db} in"
                f" {self.es_index} with the route {other.route}: give each its own index"
            )
        if are_replicas and self.mode == other.mode:
            return None
        sweep, second = (self, other) if self.mode == "sweep" else (other, self)
        if contested := next(filter(second._writes, sweep.fill), None):
            return (
                f"would write the field {contested} of {self.es_index}, as the route"
                f" {other.route} does: leave that field to one of them"
            )
        return None

    def _writes(self, field: str) -> bool:
        if self.mode == "sync" and not self.mapped_fields:
            return True  # a copied document may have any field
        copied = self.mapped_fields if self.mode == "sync" else ()
        return any(_overlap(field, each) for each in (*self.fills, *copied, *self.joined_fields))

    def _applies(self, name: str) -> bool:
        """Whether it was given, or the company defaults hold."""
        given = self.model_fields_set
        return name in given or not ("key_field" in given or self.is_general)

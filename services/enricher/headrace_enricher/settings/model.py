"""Each setting, and what must hold between them and between two routes."""

from itertools import combinations, product
from typing import Annotated, ClassVar, Literal, Self

from pydantic import model_validator

from headrace.errors import quote
from headrace.settings import (
    DaemonSettings,
    Duration,
    FromJson,
    Port,
    ShareSetting,
    Size,
    WrongSetting,
    setting,
)
from headrace.settings.model import AnyCase
from headrace_enricher.settings.endpoints import CouchEndpoint, SearchEndpoint
from headrace_enricher.settings.index import IndexDefinition
from headrace_enricher.settings.values import (
    Condition,
    Fill,
    IndexField,
    JoinSetting,
    KeyPattern,
    KeyTemplate,
    Paths,
    SinglePath,
    Source,
    path_of,
)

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


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or other.startswith(f"{one}.")


class SourceSettings(DaemonSettings):
    """All that `suggest` needs. It asks no search cluster."""

    prefix: ClassVar[str] = "ENRICHER_"

    couch: CouchEndpoint = setting(..., "CouchDB")
    couch_db: str = setting("company", "Database to read")


class EnricherSettings(DaemonSettings):
    prefix: ClassVar[str] = "ENRICHER_"
    named_after_route: ClassVar[tuple[str, ...]] = ("ES_INDEX",)

    es: SearchEndpoint = setting(..., "Elasticsearch or OpenSearch")
    es_index: str = setting("company_idx", "Index or alias to fill")
    couch: CouchEndpoint = setting(..., "CouchDB")
    couch_db: str = setting("company", "Database to read")
    mode: Annotated[Literal["sweep", "sync"], AnyCase] = setting(
        "sweep",
        "sync loads the index from CouchDB; sweep replaces markers in an index that another"
        " program loads",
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
    omit: Paths = setting("", "For sync: paths to leave out of a document, with commas between")
    key_field: SinglePath = setting(
        "duns",
        "Field that leads to a document's parent. Setting it drops the defaults of KEY_PATTERN,"
        " FILL and FIELDS, which suit only the company register",
    )
    key_pattern: KeyPattern = setting(
        "^(.{11}).+", "Regular expression whose group is the parent's key"
    )
    key_strip: str = setting("", "Characters to drop from the parent's key")
    key_template: KeyTemplate = setting("{key}", "The parent's CouchDB id, where {key} is its key")
    fill: Annotated[dict[IndexField, Fill], FromJson] = setting(
        COMPANY_FILL, "JSON: each index field's marker, and the parent's field that replaces it"
    )
    fields: Annotated[dict[IndexField, Source], FromJson] = setting(
        COMPANY_FIELDS, "For sync, JSON: each index field's source path or template"
    )
    id_field: SinglePath | None = setting(
        None,
        "For sync: the CouchDB field that gives the index id. The default is KEY_FIELD,"
        " but _id with SELECT, SKIP or JOINS, or with a FILL that has no KEY_PATTERN",
    )
    mapping: Annotated[IndexDefinition | None, FromJson] = setting(
        None, "For sync, JSON: the `settings` and `mappings` of an index that the enricher creates"
    )
    adopt: bool = setting(False, "Whether sync takes over documents that it did not write")
    checkpoint_index: str = setting("headrace-checkpoints", "Index where sync keeps its checkpoint")
    share: ShareSetting = setting(
        "0/1", "This replica's share of the documents, as i/n, where i counts from 0"
    )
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

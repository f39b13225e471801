"""The `WRITER_` variables. Each command asks for no more of them than it uses."""

import json
import os
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from headrace.csv.reader import Reader
from headrace.csv.settings import CsvSettings
from headrace.documents import paths
from headrace.documents.syntax import RECEIVED
from headrace.errors import quote
from headrace.rows import Column, Notation
from headrace.rows.mapping import Mapping
from headrace.rows.settings import RowSettings
from headrace.settings import (
    DaemonSettings,
    Duration,
    Endpoint,
    Port,
    Size,
    TimeZone,
    WrongSetting,
    setting,
)
from headrace.settings.fields import items_of
from headrace.settings.model import AnyCase
from headrace.sql.settings import KEEP, Columns, DatabaseEndpoint, Keep, TableSetting, check_keep
from headrace_writer import sources, topics
from headrace_writer.sparkplug import addresses
from headrace_writer.spelling import Spelling, host_and_port

BOX_TOPICS = "messbox/#"
MEASUREMENT_BOX = {
    "timestamp": {"type": "timestamp", "from": "TS", "format": "filetime", "key": True},
    "vrms": {"type": "float[]", "from": "V_RMS"},
    "irms": {"type": "float[]", "from": "I_RMS"},
    "p": {"type": "float[]", "from": "P"},
    "sap": {"type": "float[]", "from": "S_ap"},
    "pf": {"type": "float[]", "from": "PF"},
    "f": {"type": "float[]", "from": "f"},
    "w": {"type": "float[]", "from": "W"},
    "tool": {"type": "text", "from": "ID", "key": True},
}
READINGS = {
    "source": {"type": "text", "key": True},
    "metric": {"type": "text", "key": True},
    "value": "float",
    "value_text": "text",
    "tags": "json",
}
FormatName = Literal["json", "sparkplug", "influx", "senml", "csv", "cbor", "msgpack"]
FORMATS_OF_READINGS = ("sparkplug", "influx", "senml")
FORMATS_THAT_NEST = ("json", "cbor", "msgpack")


def _filters(text: str) -> list[str]:
    filters = items_of(text)
    for each in filters:
        topics.check_filter(each)
    return topics.widest(filters)


Filters = Annotated[list[str], BeforeValidator(_filters)]
Version = Annotated[
    Literal["5", "3.1.1"], BeforeValidator(lambda text: text.strip().removesuffix(".0"))
]


class BrokerEndpoint(Endpoint):
    default_ports: ClassVar = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}

    topics: Filters = setting(
        BOX_TOPICS,
        f"Topic filters, separated by commas. The default is {addresses.EVERYTHING} for sparkplug, "
        "and # for suggest",
    )
    exclude: Filters = setting("", "Topic filters whose messages are skipped")
    version: Version = setting("5", "MQTT version: 5 or 3.1.1")
    client_id: str | None = setting(
        None, "Names the broker's session and the spool; made from the table and DB_URL if unset"
    )
    share_group: str | None = setting(
        None, "Writers with one group share the messages; each needs its own client id"
    )

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if not self.topics:
            raise WrongSetting("topics", "names no filter")
        if self.share_group and set(self.share_group) & set("/+#"):
            raise WrongSetting("share_group", "cannot hold /, + or #")
        if self.address.scheme.startswith("mqtt") and self.address.path.strip("/"):
            raise WrongSetting("url", "takes no path: topics go in MQTT_TOPICS")
        user, password = self.credentials
        if password and not user:
            raise WrongSetting("user", "is required with a password")
        return self

    @property
    def subscriptions(self) -> list[str]:
        share = f"$share/{self.share_group}/" if self.share_group else ""
        return [share + each for each in self.topics]


class MappingSettings(CsvSettings, RowSettings):
    """From a payload to rows."""

    prefix: ClassVar = "WRITER_"

    format: Annotated[FormatName, AnyCase] = setting(
        "json", "Format of the payloads: json, sparkplug, influx, senml, csv, cbor or msgpack"
    )
    compression: Annotated[Literal["none", "gzip"], AnyCase] = setting(
        "none", "Compression of the payloads: none or gzip"
    )
    each: str | None = setting(None, "A path with *, such as values.*: each match gives a row")
    columns: Columns = setting(
        json.dumps(MEASUREMENT_BOX),
        "Each column's type and source, as JSON; or readings, for a row for each value, which is "
        "the default for sparkplug, influx and senml. csv has no default",
    )
    takes_readings: bool = Field(False, exclude=True)  # COLUMNS=readings
    influx_precision: Annotated[Literal["ns", "us", "ms", "s"], AnyCase] = setting(
        "ns", "For influx: the unit of a line's time, which is ns, us, ms or s"
    )
    timezone: TimeZone = setting("UTC", "Zone of the times that name none")
    skip_without: str | None = setting(
        None, "A path in the payload: a message that lacks it is skipped, not rejected"
    )
    max_payload: Size = setting("1MiB", "A larger payload is a reject")
    max_age: Duration = setting(
        "3700d", "A row whose own time is older than this at its arrival is a reject", gt=0
    )
    max_ahead: Duration = setting(
        "366d", "A row whose own time is further ahead than this at its arrival is a reject", gt=0
    )

    @model_validator(mode="before")
    @classmethod
    def _spell_out_readings(cls, given: dict[str, Any]) -> dict[str, Any]:
        format_ = given.get("format", "").strip().lower()
        if format_ == "csv" and "columns" not in given:  # the default's arrays fit no CSV
            raise WrongSetting(
                "columns",
                "is required with FORMAT=csv: set it to readings, for a row for each field, or to "
                'a JSON object such as {"celsius": "float"}',
            )
        has_times = format_ in FORMATS_OF_READINGS
        if given.get("columns", "readings" * has_times).strip().lower() != "readings":
            return given
        time = {"type": "timestamp", "from": "timestamp" if has_times else RECEIVED, "key": True}
        columns = json.dumps({"timestamp": time} | READINGS)
        return given | {"columns": columns, "takes_readings": True}

    @classmethod
    def defaults_under(cls, given: Callable[[str], str | None]) -> dict[str, str]:
        format_ = (given("FORMAT") or "").strip().lower()
        if format_ == "csv":
            return {"COLUMNS": ""}
        return {"COLUMNS": "readings"} if format_ in FORMATS_OF_READINGS else {}

    @field_validator("columns", mode="before")
    @classmethod
    def _is_no_other_word(cls, text: str) -> str:
        if text.strip(" \"'").isalpha():
            raise ValueError(
                'must be the word readings, or a JSON object such as {"status": "int"}'
            )
        return text

    @field_validator("columns")
    @classmethod
    def _columns_are_the_users(cls, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        if not columns:
            raise ValueError("names no column")
        for column in columns:
            if column.name == sources.MESSAGE_ID:
                raise ValueError(
                    f'{column.name} is the writer\'s own column: rename it, use "from"'
                )
        return columns

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        is_meant = self.influx_precision != "ns" and "INFLUX_PRECISION" not in self.inherited
        if is_meant and self.format != "influx":  # a variable may be for the other routes
            raise WrongSetting("format", "must be influx, or INFLUX_PRECISION would be ignored")
        self.check_csv(self.format)
        _ = self.each_path, self.mapping, self.format == "csv" and self.csv_reader
        return self

    @cached_property
    def csv_reader(self) -> Reader:
        """Under `readings` the columns are not fields, so they say nothing of a header."""
        mapping = self.mapping
        if self.takes_readings:
            mapping = Mapping((), sources.vocabulary(None, is_flat=True), mapping.options)
        try:
            return Reader(self.csv, mapping, are_given=bool(mapping.fields))
        except ValueError as error:
            raise WrongSetting("columns", str(error)) from None

    @property
    def may_be_undated(self) -> bool:
        """Whether the format gives the time of arrival to a reading that has none."""
        if self.format == "senml":  # a user's own key column may read a relative time too
            return bool(sources.key_time(self.columns))
        return self.takes_readings and self.format == "influx"

    @property
    def knows_repeats(self) -> bool:
        """Whether each row's id is the same when its message comes twice."""
        return bool(sources.key_time(self.columns)) and not self.may_be_undated

    @cached_property
    def each_path(self) -> paths.Path | None:
        if not (text := (self.each or "").strip()):
            return None
        if self.format not in FORMATS_THAT_NEST:
            detail = f"is for {', '.join(FORMATS_THAT_NEST)}: FORMAT={self.format} has its own rows"
            raise WrongSetting("each", detail)
        try:
            return sources.each_path(text)
        except ValueError as error:
            raise WrongSetting("each", str(error)) from None

    @cached_property
    def mapping(self) -> Mapping:
        vocabulary = sources.vocabulary(self.each_path, is_flat=self.format == "csv")
        needed = (self.skip_without or "").strip()
        try:
            filters = [sources.skipping_without(needed, vocabulary)] if needed else []
        except ValueError as error:
            raise WrongSetting("skip_without", str(error)) from None
        options = self.mapping_options(vocabulary, filters)
        try:
            return Mapping(self.columns, vocabulary, options)
        except ValueError as error:
            raise WrongSetting("columns", str(error)) from None


def _sparkplug_topics(given: dict[str, Any], name: str) -> dict[str, str]:
    is_sparkplug = given.get("format", "").strip().lower() == "sparkplug"
    return {name: addresses.EVERYTHING} if is_sparkplug else {}


class ParseSettings(MappingSettings):
    """`parse` needs no broker, but asks which routes a topic would reach."""

    mqtt_topics: Filters = setting(BOX_TOPICS, "Topic filters, separated by commas")
    mqtt_exclude: Filters = setting("", "Topic filters whose messages are skipped")

    @model_validator(mode="before")
    @classmethod
    def _topics_of_the_format(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _sparkplug_topics(given, "mqtt_topics") | given

    def takes(self, topic: str) -> bool:
        is_excluded = self.mqtt_exclude and topics.matcher(self.mqtt_exclude)(topic)
        return topics.matcher(self.mqtt_topics)(topic) and not is_excluded


class SampleSettings(RowSettings):
    """What `suggest` heeds while it guesses. It takes every topic unless it is told of some."""

    prefix: ClassVar = "WRITER_"

    mqtt_topics: Filters = setting("#", "Topic filters, separated by commas")
    mqtt_exclude: Filters = setting("", "Topic filters whose messages are skipped")
    timezone: TimeZone = setting("UTC", "Zone of the times that name none")
    max_payload: Size = setting("1MiB", "A larger payload is a reject")

    @property
    def notation(self) -> Notation:
        return Notation(self.nulls, self.decimal)


class SuggestSettings(DaemonSettings):
    """`suggest` needs the broker alone."""

    prefix: ClassVar = "WRITER_"

    mqtt: BrokerEndpoint = Field(description="the broker")
    max_payload: Size = setting("1MiB", "A larger payload is a reject")
    spool_limit: Size = setting(
        "2GiB", "Size at which a spool is full, and the broker has to queue"
    )

    @model_validator(mode="before")
    @classmethod
    def _takes_every_topic(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"mqtt": {"topics": "#"} | given.get("mqtt", {})}


class TableSettings(MappingSettings, DaemonSettings):
    """From a payload to the table."""

    named_after_route: ClassVar = ("TABLE",)

    db: DatabaseEndpoint = Field(description="the database")
    table: TableSetting = setting("messbox", "The table, or schema.table")


class ReplaySettings(TableSettings):
    """A replay needs no broker, and takes every topic unless it is told of some."""

    mqtt_topics: Filters = setting("", "Topic filters, separated by commas")
    mqtt_exclude: Filters = setting("", "Topic filters whose messages are skipped")


class WriterSettings(TableSettings):
    http_port: Port = 9471
    mqtt: BrokerEndpoint = Field(description="the broker")
    state_dir: Path | None = setting(
        None, "Folder of the spools; $XDG_STATE_HOME/headrace or ~/.local/state/headrace if unset"
    )
    keep: Keep = KEEP
    spool_limit: Size = setting(
        "2GiB", "Size at which a spool is full, and the broker has to queue"
    )
    batch_size: int = setting(5000, "Rows at which a batch is full", ge=1)
    batch_bytes: Size = setting("4MiB", "Size of the messages at which a batch is full")
    db_concurrency: int = setting(3, "Batches that may be under way at once", ge=1, le=64)
    sparkplug_rebirth: bool = setting(
        False, "Ask a Sparkplug node for a new birth when its aliases are unknown or in doubt"
    )

    @model_validator(mode="before")
    @classmethod
    def _topics_of_the_format(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"mqtt": _sparkplug_topics(given, "topics") | given.get("mqtt", {})}

    @model_validator(mode="after")
    def _sees_each_birth(self) -> Self:
        if self.format != "sparkplug":
            if self.sparkplug_rebirth and "SPARKPLUG_REBIRTH" not in self.inherited:
                raise WrongSetting("sparkplug_rebirth", "needs FORMAT=sparkplug")
            return self
        if self.mqtt.share_group:
            raise WrongSetting(
                "mqtt_share_group",
                "a shared subscription would split Sparkplug's births from their data: unset it, "
                "and give each writer its own groups in MQTT_TOPICS",
            )
        try:
            addresses.check_filters(self.mqtt.topics)
        except ValueError as error:
            raise WrongSetting("mqtt_topics", str(error)) from None
        return self

    @model_validator(mode="after")
    def _overlaps_do_no_harm(self) -> Self:
        for first, second in combinations(self.mqtt.topics, 2):
            if topics.overlap(first, second) and not self.knows_repeats:
                raise WrongSetting(
                    "mqtt_topics",
                    f"{quote(first)} and {quote(second)} overlap, so a message could be stored "
                    "twice: use one wider filter, with MQTT_EXCLUDE",
                )
        return self

    @model_validator(mode="after")
    def _rows_can_age(self) -> Self:
        check_keep(self.keep, self.columns)
        return self

    def claims(self) -> dict[Hashable, tuple[str, str]]:
        client_id, group = self.client_id or self.spelling.client_id, self.share_group
        broker = host_and_port(self.mqtt.address)
        what = f"the spool or the session {quote(client_id)}"
        if not self.client_id:
            what = f"the spool or the session of the table {self.table}"
        claims: dict[Hashable, tuple[str, str]] = {
            (holder, client_id): ("MQTT_CLIENT_ID", what) for holder in (self.spool_folder, broker)
        }
        for each in self.mqtt.topics if group else ():  # each route would get only a part
            claims[broker, group, each] = "MQTT_SHARE_GROUP", f"the messages of {quote(each)}"
        return claims

    def clash(self, other: Self) -> tuple[str, str] | None:
        if self.spelling == other.spelling and self.keep != other.keep:
            return "KEEP", (
                f"must be as in the route {other.route}, which fills the same table: "
                "an age removes the rows of both"
            )
        return None

    @property
    def client_id(self) -> str | None:
        """That of a new spool, if a user has chosen it."""
        return self._for_this_route("MQTT_CLIENT_ID", self.mqtt.client_id)

    @property
    def share_group(self) -> str | None:
        """That of a new spool."""
        return self._for_this_route("MQTT_SHARE_GROUP", self.mqtt.share_group)

    def _for_this_route(self, variable: str, name: str | None) -> str | None:
        return f"{name}-{self.route}" if name and variable in self.inherited else name

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling.of(self.db, self.table)

    @cached_property
    def spool_folder(self) -> Path:
        home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
        return (self.state_dir or home / "headrace").expanduser().absolute()

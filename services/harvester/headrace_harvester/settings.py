"""The harvester's settings. Each command asks only for the classes that it uses."""

import codecs
import hashlib
import json
import os
import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, PlainValidator, ValidationInfo, model_validator

from headrace.csv.settings import CsvSettings
from headrace.errors import quote
from headrace.rows.columns import check_name
from headrace.rows.settings import RowSettings
from headrace.settings import (
    DaemonSettings,
    Duration,
    Port,
    Settings,
    ShareSetting,
    Size,
    TimeZone,
    WrongSetting,
    items_of,
    setting,
)
from headrace.settings.model import AnyCase
from headrace.sql.settings import KEEP, Columns, DatabaseEndpoint, Keep, TableSetting, check_keep
from headrace_harvester import PREFIX
from headrace_harvester.hosts.globs import Glob, parse_exclusion
from headrace_harvester.hosts.sources import (
    Host,
    Inclusion,
    LabelledSources,
    Sources,
    Ssh,
    inclusions,
)
from headrace_harvester.parse import formats
from headrace_harvester.parse.formats.base import OF_STREAMS, STREAM_COLUMNS
from headrace_harvester.parse.formats.patterns.choices import Choices
from headrace_harvester.parse.formats.patterns.grok.definitions import read_definitions
from headrace_harvester.parse.formats.patterns.setting import (
    WITH_PATTERN,
    read_pattern,
    read_record_start,
)
from headrace_harvester.parse.labels import Labels, labels_read_by
from headrace_harvester.records.masking.mask import KINDS, Mask
from headrace_harvester.records.masking.setting import MaskSetting
from headrace_harvester.records.splitting import Splitter, marked_encoding
from headrace_harvester.records.wrappers import WrapperName


def _record_start(text: str, info: ValidationInfo) -> re.Pattern[str]:
    return read_record_start(text, info.data.get("grok_patterns") or {})


def _encoding(name: str) -> str:
    try:
        "\n".encode(name.strip())
    except LookupError:
        raise ValueError(f"{quote(name)} is not an encoding, like cp1252 or utf-16") from None
    return codecs.lookup(name.strip()).name


def _exclusions(text: str) -> list[Glob]:
    return [parse_exclusion(each.replace("%20", " ")) for each in items_of(text, r"[,\s]")]


# It stays text until the format is known, but a route may give it as an array.
OneOrMore = Annotated[str | list[str], PlainValidator(lambda text: text)]


class ParseSettings(CsvSettings, RowSettings):
    prefix: ClassVar = PREFIX

    format: Annotated[formats.FormatName, AnyCase] = setting(
        "lines", "lines, regex, grok, nginx, apache, json, logfmt, csv, combined, syslog or w3c"
    )
    pattern: OneOrMore | None = setting(
        None,
        "For regex and grok: each named field is a column. For nginx and apache: the server's "
        "log format. Of a JSON list, the first that matches counts",
    )
    grok_patterns: Annotated[dict[str, str], PlainValidator(read_definitions)] | None = setting(
        None, "Your own grok names: lines of a name and a pattern, or a JSON object"
    )
    columns: Columns | None = setting(None, "Columns and their types, as a JSON object")
    record_start: Annotated[re.Pattern[str], PlainValidator(_record_start)] | None = setting(
        None, "Pattern at the start of the line that opens a record of several lines"
    )
    unwrap: Annotated[WrapperName, AnyCase] | None = setting(
        None, "docker or cri: the files are containers' logs, and FORMAT reads the lines in them"
    )
    encoding: Annotated[str, AfterValidator(_encoding)] = setting(
        "utf-8", "Encoding of files that have no byte-order mark"
    )
    timezone: TimeZone = setting("UTC", "Zone of times that name none")
    max_record: Size = setting("1MiB", "A larger record is a reject")
    mask: MaskSetting = setting(
        "", "What never reaches a row, a reject or a log: email, ip or patterns, between commas"
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.format in WITH_PATTERN and not self.pattern:
            raise WrongSetting(
                "pattern", f"is required for {self.format}, {WITH_PATTERN[self.format]}"
            )
        if self.pattern and self.format not in WITH_PATTERN:
            formats_with = "regex, grok, nginx or apache"
            raise WrongSetting("format", f"must be {formats_with}, or PATTERN would be ignored")
        if self.patterns and self.patterns.span_lines and not self.record_start:
            raise WrongSetting("pattern", "has a line break that the server logs: set RECORD_START")
        if self.record_start and self.format in ("csv", "w3c"):
            raise WrongSetting("record_start", f"does not go with the format {self.format}")
        self.check_csv(self.format)
        self._check_unwrap()
        columns = self.record_format.columns
        names = [column.name for column in (*columns, *formats.SOURCE_COLUMNS)]
        for column in columns:
            given = any(column.name == each.name for each in self.columns or ())
            try:
                check_name(column.name)
                if names.count(column.name) > 1:
                    raise ValueError("the harvester fills a column of this name itself")
                if column.key:
                    raise ValueError('a row is known by its file and offset: use "required"')
            except ValueError as error:
                owner = "columns" if given else "pattern"
                raise WrongSetting(owner, f"column {quote(column.name)}: {error}") from None
        return self

    def _check_unwrap(self) -> None:
        if self.unwrap == "docker" and self.encoding != "utf-8":
            raise WrongSetting("encoding", "must be utf-8, since Docker's logs hold no other text")
        if self.unwrap and "\n".encode(self.encoding) != b"\n":
            raise WrongSetting("encoding", "cannot be that of a container, whose lines end in LF")
        mapping = self.record_format.mapping
        names = [column.name for column in mapping.columns]
        for name, source in ((each.name, each.origin) for each in mapping.options.added):
            if names.count(name) > 1:
                problem = "the container's log has a column of this name: give that another"
                advice = f'with "from": "{source}"'
                raise WrongSetting("columns", f"column {quote(name)}: {problem}, {advice}")
        # Taken for a key that no record has, it would have SELECT skip the whole log.
        read = {path.reserved for each in mapping.filters for path in each.condition.paths}
        if (read := read.intersection(OF_STREAMS)) and not self.unwrap:
            raise WrongSetting("unwrap", f"must be set, or there is no {min(map(str, read))}")

    @cached_property
    def patterns(self) -> Choices | None:
        if not isinstance(self.pattern, str):
            return None
        try:
            return read_pattern(self.format, self.pattern, self.grok_patterns or {})
        except ValueError as error:
            raise WrongSetting("pattern", str(error)) from None

    @cached_property
    def record_format(self) -> formats.Format:
        vocabulary = formats.vocabulary(self.format, self.patterns)
        options = self.mapping_options(vocabulary.offering(OF_STREAMS))
        if self.unwrap:  # a column that reads one of them gives it another name
            renamed = {column.origin for column in self.columns or ()}
            added = [each for each in STREAM_COLUMNS if each.origin not in renamed]
            options = options._replace(added=added, reserved=OF_STREAMS)
        try:
            return formats.build(self.format, self.columns or (), options, self.patterns, self.csv)
        except ValueError as error:
            raise WrongSetting("columns", str(error)) from None

    @cached_property
    def labels(self) -> Labels:
        return Labels()

    @cached_property
    def record_mask(self) -> Mask | None:
        kinds = [each for each in KINDS if each in self.mask]
        patterns = [each for each in self.mask if not isinstance(each, str)]
        return Mask(kinds, patterns, self.format) if self.mask else None

    def _require_labels(self) -> None:
        known = self.labels.names
        for name in labels_read_by(self.record_format.mapping):
            if name not in known:
                have = f"there are {', '.join(known)}" if known else 'give one a "labels" object'
                problem = f"no source has the label {quote(name)} that @labels.{name} reads: {have}"
                raise WrongSetting("sources", problem)

    def splitter(self, head: bytes, form: formats.Format | None = None) -> Splitter:
        """For the file that starts with these bytes."""
        encoding = marked_encoding(b"" if self.unwrap else head) or self.encoding
        return Splitter(
            form or self.record_format,
            self.record_start,
            self.max_record,
            encoding,
            self.record_mask,
            self.unwrap,
        )


class SourceSettings(Ssh, DaemonSettings):
    prefix: ClassVar = PREFIX

    sources: Sources = setting(
        ...,
        "URLs such as sftp://user@host:port/folder/glob, between spaces. Or a JSON list of "
        "objects, each with a url and perhaps its own ssh_ settings, timezone and labels",
        min_length=1,
        repr=False,
    )
    include: Annotated[list[Inclusion], PlainValidator(inclusions)] = setting(
        "", "Globs that narrow SOURCES, between spaces or commas; sftp://host/glob for one host"
    )
    exclude: Annotated[list[Glob], PlainValidator(_exclusions)] = setting(
        "", "Globs of files to leave out, between spaces or commas"
    )
    ssh_timeout: Duration = setting("30s", "Longest wait for a host to answer", gt=0)

    @model_validator(mode="after")
    def _hosts_agree(self) -> Self:
        _ = self.hosts
        return self

    @cached_property
    def hosts(self) -> list[Host]:
        common = Ssh.model_construct(**{name: getattr(self, name) for name in Ssh.model_fields})
        hosts: dict[str, Host] = {}
        for source in self.sources:
            server, glob = source.url
            own = {n: getattr(source, n) for n in Ssh.model_fields if n in source.model_fields_set}
            host = Host(server, common.model_copy(update=own), common, source.timezone)
            if hosts.setdefault(host.name, host) != host:
                problem = f"{host.name} has one connection, so give its sources the same settings"
                raise WrongSetting("sources", problem)
            hosts[host.name].globs.append(glob)
        for host in hosts.values():
            host.included.extend(e.glob for e in self.include if e.host in (None, host.name))
        if strangers := {each.host for each in self.include if each.host} - hosts.keys():
            raise WrongSetting("include", f"SOURCES has no host {min(strangers)}")
        return [host for host in hosts.values() if host.included or not self.include]


class TableSettings(DaemonSettings):
    prefix: ClassVar = PREFIX
    named_after_route: ClassVar = ("TABLE",)

    db: DatabaseEndpoint = setting(..., "PostgreSQL or CrateDB")
    table: TableSetting = setting("logs", "Table of the rows, as table or schema.table")

    @property
    def host_names(self) -> list[str]:
        return []

    @cached_property
    def schema_address(self) -> Hashable:
        """Where the table is, as far as the settings show. The server has the last word."""
        first, schema = self.db.address, self.table.schema
        database = first.path.strip("/")
        is_usual = schema in (None, "public", database or "doc")
        search = () if schema else filter(None, map(first.query.get, ("search_path", "options")))
        servers = {("" if each.is_loopback else each.host, each.port) for each in self.db.addresses}
        return frozenset(servers), database, *search, "" if is_usual else schema

    def hosts_of_others(self, routes: Sequence[Settings]) -> set[str]:
        """The hosts from which only other routes fill this table."""
        others = (each for each in routes if isinstance(each, TableSettings))
        names = {n for each in others if self.has_table_of(each) for n in each.host_names}
        return names.difference(self.host_names)

    def has_table_of(self, other: "TableSettings") -> bool:
        return (self.schema_address, self.table.name) == (other.schema_address, other.table.name)


class LedgerSettings(TableSettings):
    """Where routes share a table, their hosts tell whose a file or a reject is."""

    sources: LabelledSources = setting("[]", "The sources, for their hosts", repr=False)

    @property
    def host_names(self) -> list[str]:
        return [source.host for source in self.sources]


class SampleSettings(ParseSettings):
    """For a local file. Without any source, each label is NULL."""

    sources: LabelledSources = setting("[]", "The sources, for their labels", repr=False)

    @model_validator(mode="after")
    def _sources_have_the_labels(self) -> Self:
        if self.sources:
            self._require_labels()
        return self

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.sources)


class ReplaySettings(SampleSettings, LedgerSettings):
    @model_validator(mode="after")
    def _sources_have_the_labels(self) -> Self:
        self._require_labels()
        return self


class MigrateSettings(ParseSettings, TableSettings):
    pass


class HarvesterSettings(MigrateSettings, SourceSettings):
    of_process: ClassVar = (*Settings.of_process, "WORKERS")

    keep: Keep = KEEP
    http_port: Port = 9472
    ignore_older: Duration | None = setting(
        None, "Age past which a file is not loaded, unless the ledger already has it"
    )
    poll_interval: Duration = setting("5s", "Pause between two listings of a host", gt=0)
    quiet_period: Duration = setting(
        "5s", "How long a file must rest before its unfinished last record is loaded"
    )
    share: ShareSetting = setting(
        "0/1", "This replica's share of the hosts, as i/n, where i counts from 0"
    )
    max_hosts: int = setting(16, "Hosts that are read at once", ge=1)
    workers: int | None = setting(
        None, "Processes that parse; if unset, 2, or 1 where there are under 3 cores", ge=1, le=64
    )

    @model_validator(mode="after")
    def _rows_can_be_filled_and_aged(self) -> Self:
        self._require_labels()
        check_keep(self.keep, self.record_format.columns)
        return self

    @cached_property
    def labels(self) -> Labels:
        return Labels([source.labelled for source in self.sources])

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides which rows a file gives."""
        names = sorted(ParseSettings.model_fields.keys() - Settings.model_fields.keys())
        values = [getattr(self, name) for name in names]
        values += [[source.labelled, source.timezone] for source in self.sources]
        text = json.dumps(values, default=lambda each: getattr(each, "pattern", None) or repr(each))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def claims(self) -> dict[Hashable, tuple[str, str]]:
        ledger = self.table.suffixed("_files")
        return {
            (self.schema_address, ledger.name, host.name): (
                "TABLE",
                f"the host {host.name} in the ledger {ledger}",
            )
            for host in self.our_hosts
        }

    def clash(self, other: Self) -> tuple[str, str] | None:
        if self.has_table_of(other) and self.keep != other.keep:
            return "KEEP", f"must be that of the route {other.route}, which fills the same table"
        shorter, longer = sorted((self.table.name, other.table.name), key=len)
        is_taken = longer in (f"{shorter}_files", f"{shorter}_rejects")
        if is_taken and self.schema_address == other.schema_address:
            return "TABLE", f"would share the table {longer} with the route {other.route}"
        return None

    @property
    def host_names(self) -> list[str]:
        return [host.name for host in self.hosts]

    def named_hosts(self, routes: Sequence[Settings]) -> set[str]:
        """All that are meant to be in the ledger."""
        return {*self.host_names, *self.hosts_of_others(routes)}

    @property
    def our_hosts(self) -> list[Host]:
        return [host for host in self.hosts if self.share.holds(host.name)]

    @property
    def worker_count(self) -> int:
        # Reading and loading keep one core busy, so a second worker needs a third.
        return self.workers or (2 if (os.cpu_count() or 1) > 2 else 1)

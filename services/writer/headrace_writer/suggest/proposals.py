"""A planned route to its keys and comments, by the mapping under which its sample loads best."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headrace.settings import Environment
from headrace.suggest import Guess, Proposal, Trial, settings_of, shown, unique_name
from headrace.suggest.proposals import DOUBT
from headrace_writer import topics as filters
from headrace_writer.settings import FORMATS_OF_READINGS, SampleSettings, WriterSettings
from headrace_writer.sources import key_time
from headrace_writer.suggest import levels
from headrace_writer.suggest.columns import typed_mappings
from headrace_writer.suggest.plan import Route
from headrace_writer.suggest.sample import Topic
from headrace_writer.suggest.secrets import masked
from headrace_writer.suggest.shapes import JSON, Encoding
from headrace_writer.suggest.trial import try_out

# The trial connects to nothing, and `suggest` needs no database.
STAND_INS = {"DB_URL": "postgresql://localhost/none", "MQTT_URL": "mqtt://localhost"}
# A route takes these from the variables, where they may be meant for another mapping.
OF_A_MAPPING = (
    *("format", "compression", "each", "columns", "select", "skip", "skip_without"),
    *("influx_precision", "csv_delimiter", "csv_quote", "csv_escape", "csv_header"),
)
_FORMATS = {
    "sparkplug": "Sparkplug B",
    "influx": "InfluxDB's line protocol",
    "senml": "SenML",
    "csv": "CSV",
    "cbor": "CBOR",
    "msgpack": "MessagePack",
}


class Attempt(NamedTuple):
    proposal: Proposal
    settings: WriterSettings
    trial: Trial


class Proposer:
    def __init__(self, environment: Environment, settings: SampleSettings) -> None:
        self._environment, self._settings = environment, settings
        self._tables: set[str] = set()

    def propose(self, route: Route) -> Proposal:
        """It reports the trial as well."""
        name, attempts = self._name(route), list[Attempt]()
        for guesses in self._mappings(route):
            proposal = Proposal(name, [], self._complete(route, guesses))
            [settings] = self.load([proposal])
            attempts.append(Attempt(proposal, settings, try_out(settings, route.topics)))
            if not attempts[-1].trial.rejected:
                break
        proposal, settings, trial = best = min(attempts, key=lambda each: each.trial.rejected)
        proposal.about += _about(route, keeps_retained=bool(key_time(settings.columns)))
        if best is not attempts[0]:
            objection = attempts[0].trial.first_reject
            proposal.about.append(f"A closer mapping was tried, and made rejects: {objection}")
        trial.report(proposal)
        return proposal

    def offer(self, route: Route) -> Proposal:
        """A route that is printed as a comment."""
        about = (
            "To store the topics that no route above takes, remove the # from the lines below. "
            "The broker then sends the other routes' messages to this one too, which skips them."
        )
        guesses = self._complete(route, [Guess("columns", "readings")])
        return Proposal(self._name(route), [about], guesses)

    def load(self, proposals: Sequence[Proposal]) -> list[WriterSettings]:
        """Raises `BadSettings`."""
        return settings_of(proposals, self._environment, WriterSettings, WriterSettings, STAND_INS)

    def _name(self, route: Route) -> str:
        """After the words of its filter, without those that all routes have from MQTT_TOPICS."""
        given = {word for each in self._settings.mqtt_topics for word in each.split("/")}
        words = [each for each in route.filters[0].split("/") if each not in ("", "+", "#")]
        words = [each for each in words if not levels.is_serial(each)]
        own = route.family.name or " ".join([each for each in words if each not in given] or words)
        own = unicodedata.normalize("NFKD", own).encode("ascii", "ignore").decode()
        if unique_name(own, (), "") in self._tables - {"other"} and route.filters[0].endswith("#"):
            own += " other"
        name = unique_name(own, self._tables, "other" if self._tables else "readings")
        if name.endswith(("_rejects", "_births")):  # as the tables beside another route's do
            name = unique_name(f"{name} rows", self._tables)
        self._tables.add(name)
        return name

    def _mappings(self, route: Route) -> Iterator[list[Guess]]:
        encoding = route.family.encoding
        if route.family.has_one_shape:
            for guesses in typed_mappings(route, self._settings):
                yield [*_of_encoding(encoding), *guesses]
        yield [*_of_encoding(encoding), *_readings(route, encoding)]
        if encoding.format == "csv":  # or text that only looks like it
            as_text = JSON._replace(is_gzip=encoding.is_gzip)
            yield [*_of_encoding(as_text), *_readings(route, as_text)]

    def _complete(self, route: Route, mapping: list[Guess]) -> list[Guess]:
        guesses = [Guess("mqtt_topics", route.filters, doubt=route.family.doubt)]
        if route.exclude:
            its_own = [e for e in self._settings.mqtt_exclude if _overlaps(e, route.filters)]
            evidence = "These have another route, or are left out."
            guesses.append(Guess("mqtt_exclude", [*route.exclude, *its_own], evidence))
        guesses += mapping
        if empty := sum(each.empty for each in route.topics):
            evidence = f"An empty payload would be a reject, and the sample has {empty:,}."
            guesses.append(Guess("skip", {"@payload": ""}, evidence))
        keys = {each.key if isinstance(each.key, str) else each.key[0] for each in guesses}
        unwanted = [
            *OF_A_MAPPING,
            *["mqtt_share_group"] * (route.family.encoding.format == "sparkplug"),
        ]
        for key in (each for each in unwanted if each not in keys):
            if self._environment.has(variable := WriterSettings.prefix + key.upper()):
                guesses.append(Guess(key, "", f"{variable} is set, and is not for this route."))
        return guesses


def _overlaps(one: str, others: Sequence[str]) -> bool:
    return any(filters.overlap(one, each) for each in others)


def _of_encoding(encoding: Encoding) -> Iterator[Guess]:
    remarks = {
        "format": (f"The payloads read as {_FORMATS.get(encoding.format)}.", ""),
        "compression": ("The payloads start as gzip does.", ""),
        "influx_precision": ("In any other unit, their times are not between 1980 and 2199.", ""),
        "csv_header": ("", "the payloads have no header: name the fields here and in the columns"),
    }
    for key, value in encoding.settings.items():
        yield Guess(key, value, *remarks.get(key, ()))


def _readings(route: Route, encoding: Encoding) -> Iterator[Guess]:
    shapes = {shape for topic in route.topics for shape in topic.shapes}
    doubt = ""
    if encoding.format in FORMATS_OF_READINGS:
        why = "The format names each value, and has its own times."
    elif not route.topics:
        why = "It takes any JSON or text."
    elif not any(each.paths for each in shapes):
        why = "The payloads are bare values, or have no fields that suit columns."
    elif len(shapes) > 1:
        why = f"The payloads have {len(shapes):,} shapes."
    else:
        why = "A new field needs no change."
    if encoding.format == "sparkplug":
        doubt = (
            "the data of a node that is running already may be rejected until its next birth. "
            "sparkplug_rebirth = true asks for one, by publishing a command to the node"
        )
    yield Guess("columns", "readings", f"A row for each value. {why}", doubt)


def _about(route: Route, *, keeps_retained: bool) -> Iterator[str]:
    if not route.topics:
        yield "For a device or a topic that the sample lacks, and the routes above would miss."
        return
    yield f"{counted(route.topics)}. {route.family.remark}"
    if (retained := sum(each.retained for each in route.topics)) and not keeps_retained:
        is_all = retained == sum(each.count for each in route.topics)
        count = f"{DOUBT}: all" if is_all else f"{retained:,}"
        yield (
            f"{count} were retained. Under this mapping `run` skips a retained message, so a "
            "topic's first row is its next message."
        )
    if (tried := sum(len(each.kept) for each in route.topics)) < sum(t.count for t in route.topics):
        yield f"{tried:,} of the messages were kept and tried."


def counted(topics: Sequence[Topic]) -> str:
    messages, example = sum(each.count for each in topics), shown("topic", masked(topics[0].name))
    where = f"{len(topics):,} topics, such as {example}" if len(topics) > 1 else example
    return f"{messages:,} message{'s' * (messages != 1)}" + f" on {where}" * bool(topics[0].name)

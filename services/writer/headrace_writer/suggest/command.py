"""The steps of `suggest`, in their order."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO

from headrace.errors import Stop
from headrace.settings import Environment
from headrace.suggest import Suggestion, sampled, say
from headrace_writer.settings import SampleSettings, SuggestSettings
from headrace_writer.suggest.files import read_files
from headrace_writer.suggest.listening import listen
from headrace_writer.suggest.plan import Route, plan, remainder
from headrace_writer.suggest.proposals import Proposer, counted
from headrace_writer.suggest.sample import Sample


def from_broker(environment: Environment, seconds: float) -> Suggestion:
    sample = sampled(environment, SuggestSettings, partial(listen, seconds=seconds))
    suggestion = suggest(environment, sample)
    suggestion.about.append(
        "A topic that was silent meanwhile is stored only if a filter below takes it."
    )
    return suggestion


def from_files(
    environment: Environment, files: Sequence[tuple[BinaryIO, str | None]]
) -> Suggestion:
    sample = read_files(files, environment.load(SampleSettings).max_payload)
    if not sample.messages:
        raise Stop("the files hold no payload")
    return suggest(environment, sample)


def suggest(environment: Environment, sample: Sample) -> Suggestion:
    """No I/O, but for the progress on standard error."""
    settings = environment.load(SampleSettings)
    routes = plan(sample, settings.mqtt_topics)
    about = [f"From a sample of {counted(list(sample.topics.values()))}.", *_gaps(sample, routes)]
    for line in about:
        say(line)
    proposer = Proposer(environment, settings)
    proposals = [proposer.propose(each) for each in routes if not each.is_left_out]
    offers = [proposer.offer(each) for each in [remainder(routes, settings.mqtt_topics)] if each]
    if proposals:
        proposer.load([*proposals, *offers])  # together, as `check` would
    return Suggestion(proposals, about, offers)


def _gaps(sample: Sample, routes: Sequence[Route]) -> Iterator[str]:
    for route in routes:
        if route.is_left_out and route.topics:
            why = route.family.encoding.obstacle
            yield f"Left out: {', '.join(route.filters)}, with {counted(route.topics)}: {why}."
    planned = {topic for route in routes for topic in route.topics}
    if others := [each for each in sample.topics.values() if each not in planned]:
        yield f"Left out: {counted(others)}: no route can read them, or MQTT_TOPICS lacks them."
    if sample.passed_over:
        yield (
            f"The sample is full, so {sample.passed_over:,} messages on further topics were not "
            "looked at. Sample a part at a time, with MQTT_TOPICS."
        )

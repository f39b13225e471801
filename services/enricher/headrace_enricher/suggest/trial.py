"""The sample goes through the rules and the projection of `sync`, loaded from the printed file."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from itertools import chain, zip_longest

from headrace.documents.paths import Document
from headrace.errors import SetAside
from headrace.settings import Environment
from headrace.suggest import Suggestion, Trial, say, settings_of
from headrace.suggest.proposals import DOUBT
from headrace_enricher.rules.fills import Inheritance
from headrace_enricher.rules.joins import listed
from headrace_enricher.settings import STAMP, EnricherSettings
from headrace_enricher.suggest.fields import fields_of, is_refused
from headrace_enricher.suggest.sample import SECONDS, Sample, abridged
from headrace_enricher.suggest.secrets import secrets_among
from headrace_enricher.sync.projection import Indexable, Projection

MOST_PARENTS = 20_000
PREVIEWED_FIELDS = 12
# No server is asked through these settings.
_STAND_INS = dict.fromkeys(("ES_URL", "COUCH_URL"), "http://localhost")


class _Route:
    def __init__(self, settings: EnricherSettings) -> None:
        self.projection, self.trial = Projection(settings), Trial("documents to index")
        self.joined_fields = list(settings.joined_fields)
        self.indexables: list[Indexable] = []
        self.wanted: list[set[str]] = []
        self.secrets: list[str] = []  # that would reach the index in spite of OMIT
        self.inherited: list[dict[str, Inheritance]] = [{} for _ in self.projection.joins]

    async def choose(self, documents: Sequence[Document]) -> set[str]:
        """Return the ids of those that it indexes or rejects."""
        taken = set()
        for couch_id, reading in (await self.projection.read(documents)).items():
            if isinstance(reading, Indexable):
                self.indexables.append(reading)
            elif isinstance(reading, SetAside):
                self.trial.reject(reading)
            else:
                continue
            taken.add(couch_id)
        self.wanted = self.projection.wanted(self.indexables)
        return taken

    def offer(self, parent: Document) -> None:
        for join, ids, found in zip(
            self.projection.joins, self.wanted, self.inherited, strict=True
        ):
            if parent["_id"] in ids:
                found[parent["_id"]] = join.inheritance(parent)

    def project(self) -> None:
        """The preview is of the first document to which the joins add most."""
        rows = []
        for each in self.indexables:
            if isinstance(source := self.projection.source(each, self.inherited), SetAside):
                self.trial.reject(source)
                continue
            if any(map(is_refused, source)):
                self.trial.reject(
                    SetAside("refused", "no index takes the name of one of its fields")
                )
                continue
            del source[STAMP]
            rows.append({"_id": each.index_id} | source)
        self.secrets = [each.name for each in secrets_among(fields_of(rows))]
        if rows:
            best = max(rows, key=lambda row: sum(bool(row.get(f)) for f in self.joined_fields))
            names = [*list(best)[:PREVIEWED_FIELDS], *filter(best.get, self.joined_fields)]
            self.trial.load([{name: best[name] for name in names}])
            self.trial.loaded = len(rows)

    def about_joins(self, sought: set[str]) -> list[str]:
        lines = []
        for at, join in enumerate(self.projection.joins):
            named = [i for each in self.indexables for i in listed(each.parent_ids[at])]
            counts = Counter(i in self.inherited[at] for i in named if i in sought)
            line = f"The join {join.name} finds {counts[True]:,} of {counts.total():,} parents"
            unsought = len(named) - counts.total()
            lines.append(line + f", and {unsought:,} more were not sought" * bool(unsought) + ".")
        return lines


async def try_out(suggestion: Suggestion, sample: Sample, environment: Environment) -> None:
    """Add the outcome to the comments, and say it."""
    proposals, documents = suggestion.proposals, list(sample.documents.values())
    loaded = settings_of(proposals, environment, EnricherSettings, EnricherSettings, _STAND_INS)
    routes = list(map(_Route, loaded))
    taken = set().union(*[await each.choose(documents) for each in routes])
    sought = await _find_parents(routes, sample)
    for proposal, route in zip(proposals, routes, strict=True):
        route.project()
        route.trial.report(proposal)
        if route.secrets:
            leak = f"{DOUBT}: what looks like a secret still reaches {', '.join(route.secrets[:9])}"
            proposal.about.append(f"{leak}. Omit the field that holds it, or list `fields`.")
        for line in route.about_joins(sought):
            proposal.about.append(line)
            say(f"  {line}")
    indexed = sum(each.trial.loaded for each in routes)
    line = f"{indexed:,} of the {len(documents):,} sampled documents are indexed."
    if left := len(documents) - len(taken):  # as under a SELECT or SKIP among the variables
        line = f"{DOUBT}: {line} No route takes {left:,}."
    suggestion.about.insert(1, line)
    say(line)


async def _find_parents(routes: Sequence[_Route], sample: Sample) -> set[str]:
    """Return the ids that were sought. The joins take turns, in case the time runs out."""
    sought = sample.documents.keys() | sample.missing
    for parent in sample.documents.values():
        for route in routes:
            route.offer(parent)
    turns = zip_longest(*(sorted(ids - sought) for route in routes for ids in route.wanted))
    unknown = list(dict.fromkeys(filter(None, chain.from_iterable(turns))))
    if sample.is_whole:
        return sought | set(unknown)
    deadline = time.monotonic() + SECONDS
    async with aclosing(sample.source.read(unknown[:MOST_PARENTS])) as replies:
        async for ids, parents in replies:
            sought.update(ids)
            for parent, _ in map(abridged, parents):
                for route in routes:
                    route.offer(parent)
            if time.monotonic() > deadline:
                break
    return sought

"""A sample to a route for each type, with each guess and its evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headrace.errors import quote
from headrace.suggest import Guess, Proposal, Suggestion, unique_name
from headrace.suggest.proposals import DOUBT
from headrace_enricher.couch.survey import stem
from headrace_enricher.settings import STAMP
from headrace_enricher.suggest.fields import Field, can_be_spelt, fields_of
from headrace_enricher.suggest.joins import Joins
from headrace_enricher.suggest.kinds import MOST_ROUTES, Division, Kind, divide
from headrace_enricher.suggest.links import Finder, Link, nested_ids
from headrace_enricher.suggest.mapping import mapping_for, unnameable
from headrace_enricher.suggest.sample import Sample
from headrace_enricher.suggest.secrets import is_inside, omit_path, secrets_among

MOST_FIELDS = 500  # of one type are tried as keys, the commonest first


class _Study(NamedTuple):
    kind: Kind
    fields: list[Field]  # that reach the index
    omitted: dict[Field, str]


async def routes_for(sample: Sample, database: str | None) -> Suggestion:
    """`database` is None if the sample is of files, and no variable names one."""
    # A look-up brings parents of types that the sample had missed, and those have parents too.
    for _ in range(2):
        documents = list(sample.documents.values())
        division = divide(documents, fields_of(documents))
        # What a sample has missed may be of any type, and no route of a known type would take it.
        rest = [Kind("", division.rest, {})] if division.rest or not sample.is_whole else []
        studies = list(map(_study, [*division.kinds, *rest]))
        finder = Finder(sample, division.kinds)
        links = await finder.links(
            (each.kind, field)
            for each in studies
            for field in sorted(each.fields, key=lambda field: -len(field.values))[:MOST_FIELDS]
            if field.keys and field.is_plain and field.path != division.by
        )
        if len(sample.documents) == len(documents):
            break
    proposals: list[Proposal] = []
    for each in studies:
        label = each.kind.label or ("other" if division.kinds else "")
        name = unique_name(f"{database or ''} {label}", {p.name for p in proposals}, "documents")
        proposals.append(proposal := Proposal(name, [], [Guess("mode", "sync")]))
        proposal.guesses += [Guess("couch_db", database)] if database else []
        proposal.guesses.append(_choice(each.kind, division))
        if _is_hard_to_find(each.kind, sample):
            proposal.about.append(
                "These are few, and their ids begin like others', so `check` may warn that it had"
                " no time to find one. `run` reads the whole database."
            )
        await _complete(proposal, each, [link for link in links if link.kind is each.kind])
    about = list(_about(sample, division))
    about += nested_ids(sample.documents)
    if finder.is_cut_short:
        about.append(f"{DOUBT}: the look-ups ran out of time or memory, so a join may be missing.")
    if not database:
        about.append("Set ENRICHER_COUCH_DB to the database that holds these documents.")
    return Suggestion(proposals, about)


def _study(kind: Kind) -> _Study:
    fields = fields_of(kind.documents)
    omitted = secrets_among(fields) | unnameable(fields)
    return _Study(kind, [each for each in fields if not is_inside(each, omitted)], omitted)


def _is_hard_to_find(kind: Kind, sample: Sample) -> bool:
    if sample.source.lists_all or not 0 < len(kind.documents) * 100 <= len(sample.documents):
        return False
    own = Counter(stem(each["_id"]) for each in kind.documents)
    everyones = Counter(map(stem, sample.documents))
    return all(own[each] * 2 < everyones[each] for each in own)


def _choice(kind: Kind, division: Division) -> Guess:
    """Any SELECT or SKIP turns the company register's defaults off."""
    if kind.condition:
        return Guess("select", kind.condition)
    if division.kinds:
        why = "All that no other route takes, and any new type."
        doubt = "the sample has no such document, so if they may hold secrets, list those in omit"
        return Guess("skip", division.any_kind, why, doubt * (not kind.documents))
    return Guess("select", {}, "Every document.")


async def _complete(proposal: Proposal, study: _Study, links: Sequence[Link]) -> None:
    paths = {omit_path(field): why for field, why in study.omitted.items()}
    # A lone wildcard would take every field.
    if omitted := {path: why for path, why in paths.items() if path != "*" and can_be_spelt(path)}:
        why = ", ".join(f"{path} ({why})" for path, why in omitted.items())
        doubt = "if one of these is no secret, take it off the list"
        proposal.guesses.append(
            Guess("omit", list(omitted), f"Kept out of the index: {why}.", doubt)
        )
    if any(omit_path(each) not in omitted for each in unnameable(list(study.omitted))):
        why = "a field at the top has a name that no index takes, and that no path can leave out"
        proposal.about.append(
            f"{DOUBT}: {why}. Its documents are refused unless you list `fields`."
        )
    own = {key.partition(".")[0] for each in study.kind.documents for key in each}
    if STAMP in own:
        proposal.about.append(f"{DOUBT}: the stamp takes the place of the field {STAMP}.")
    joins = Joins(own)
    for link in sorted(links, key=lambda each: each.field.path):
        await joins.add(link)
    proposal.about += joins.notes
    proposal.guesses += [*joins.guesses, *mapping_for(study.fields, joins.fields)]


def _about(sample: Sample, division: Division) -> Iterator[str]:
    source, read = sample.source, len(sample.documents)
    part = f"all {read:,}" if sample.is_whole else f"{read:,} of the {source.total:,}"
    yield f"Suggested by headrace-enricher from {part} documents in {source.name}."
    yield from source.notes
    if not division.kinds:
        yield "No field and no start of the ids tells types apart, so one route takes all."
        return
    by = "The start of the id" if division.by == "_id" else f"The field {division.by}"
    if len(division.kinds) == 1 and not division.rest:
        yield f"{by} shows one type, {quote(division.kinds[0].label)}."
    else:
        share = f"{division.explains:.0%} of the differences between the documents' fields"
        yield f"{by} tells the types apart: it explains {share}."
    if division.is_doubtful:
        yield f"{DOUBT}: that is not how a type is usually named."
    if len(division.kinds) == MOST_ROUTES:
        yield f"Only the {MOST_ROUTES} commonest types get a route of their own."
    if sample.is_whole and not division.rest:
        yield (
            "Every document has one of the types below, and no route takes any other. For a new"
            " type, run suggest again, or add a route whose skip is an $or of the selects below."
        )

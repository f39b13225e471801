"""`suggest`, from the survey to the file."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from headrace.errors import BadSettings, Stop
from headrace.settings import Environment
from headrace.suggest import Guess, Proposal, Suggestion, sampled, say, settings_of, withheld
from headrace.suggest.proposals import DOUBT
from headrace_harvester import PREFIX
from headrace_harvester.settings import HarvesterSettings, ParseSettings, SourceSettings
from headrace_harvester.suggest import notes
from headrace_harvester.suggest.coverage import Cover, Paths, check_division, cover
from headrace_harvester.suggest.formats import LINES
from headrace_harvester.suggest.logs import Log, where
from headrace_harvester.suggest.routes import (
    CONDITIONS,
    OF_ONE_KIND,
    files_of,
    name_for,
    reading_of,
)
from headrace_harvester.suggest.sorting import Group, Sorter
from headrace_harvester.suggest.survey import Survey, survey_files, survey_hosts
from headrace_harvester.suggest.trial import STAND_IN, TrialSettings, Tried, files_taken, try_logs

MOST_ROUTES = 100


def suggest_routes(environment: Environment, files: Sequence[str]) -> Suggestion:
    """Raises `Stop`."""
    given = _without(environment, *OF_ONE_KIND, *CONDITIONS).load(ParseSettings)
    if files:
        environment = _without(environment, *SourceSettings.model_fields.keys() - {"exclude"})
        environment.variables[f"{PREFIX}SOURCES"] = f"sftp://{STAND_IN}/**"
        survey = asyncio.run(survey_files(files, environment.load(SourceSettings).exclude))
    else:
        survey = sampled(environment, SourceSettings, survey_hosts)
    sorter = Sorter(survey.logs, given)
    listed = {site.host: Paths(site.listing.files) for site in survey.sites}
    problems = list(notes.problems(survey, listed))
    if not any(log.samples for log in survey.logs):
        raise Stop("\n".join(map(withheld, [_why_nothing(survey), *problems])))
    draft = _Draft(survey, environment, sorter)
    while draft.fall_back():
        draft = _Draft(survey, environment, sorter, draft)
    problems += draft.files_in_no_route(listed)
    for problem in problems:
        say(f"warning: {problem}")
    about = [*notes.about_all(survey), *(f"{DOUBT}: {problem}" for problem in problems)]
    return Suggestion(draft.reported(), about)


class _Draft:
    """The routes for the kinds that the logs have now, and their trial."""

    def __init__(
        self, survey: Survey, environment: Environment, sorter: Sorter, last: "_Draft | None" = None
    ) -> None:
        self._survey, self._environment, self._sorter = survey, environment, sorter
        self._sources = survey.settings or environment.load(SourceSettings)
        # Guessing and trying take the most time, and most routes are as in the last draft.
        self._known: dict[object, tuple[list[Guess], Tried]] = last._known if last else {}
        if len(groups := sorter.groups()) > MOST_ROUTES:
            problem = f"there are {len(groups):,} kinds of log, and the limit is {MOST_ROUTES}"
            raise Stop(f"{problem}: narrow SOURCES, or leave some files out with EXCLUDE")
        self._routes: dict[str, tuple[Proposal, TrialSettings, Tried]] = {}
        self._misfits: dict[Log, str] = {}
        for group, files in cover(survey.sites, groups).items():
            try:
                self._add(group, files)
            except BadSettings as error:  # as for a header of which no columns can be made
                if group.reading.kind is LINES:
                    raise
                self._misfits |= dict.fromkeys(group.logs, f"its route was refused ({error})")

    def _add(self, group: Group, files: Cover) -> None:
        key = group.reading.signature, *group.logs
        labels = sorted({name for source in self._sources.sources for name in source.labels})
        known = self._known.get(key)
        reading = known[0] if known else reading_of(group, self._environment, labels)
        guesses = [*files_of(files, self._survey.settings, self._sources.exclude), *reading]
        about = list(notes.about_route(group, files, self._sorter.fallen))
        proposal = Proposal(name_for(group, self._routes), about, guesses)
        settings = self._settings_of(proposal)
        tried = known[1] if known else try_logs(group.logs, settings)
        self._known[key], self._routes[proposal.name] = (
            (reading, tried),
            (proposal, settings, tried),
        )
        self._misfits |= tried.misfits

    def _settings_of(self, proposal: Proposal) -> TrialSettings:
        """The user's SELECT and SKIP hold in each route whose records have their fields."""
        keys = {each.key for each in proposal.guesses}
        given = [
            k for k in CONDITIONS if k not in keys and self._environment.has(PREFIX + k.upper())
        ]
        with suppress(BadSettings):
            return settings_of([proposal], self._environment, HarvesterSettings, TrialSettings)[0]
        doubt = "the variable's condition does not fit these logs, so all their records load"
        proposal.guesses += [Guess(key, "", doubt=doubt) for key in given]
        return settings_of([proposal], self._environment, HarvesterSettings, TrialSettings)[0]

    def fall_back(self) -> bool:
        """Whether any log has lost its kind, since too much of it would be rejected."""
        return bool([log for log, why in self._misfits.items() if self._sorter.demote(log, why)])

    def files_in_no_route(self, listed: dict[str, Paths]) -> Iterator[str]:
        """Raises `Stop` if a file is in two."""
        taken = [files_taken(settings, listed) for _, settings, _ in self._routes.values()]
        check_division(self._survey.sites, taken)

        def lost(log: Log) -> Iterator[str]:
            for path in (file.path for file in log.files if file.path not in log.refusals):
                if not any(path in route.get(log.host, ()) for route in taken):
                    yield where(log.host, path)

        if paths := [
            path for log in self._survey.logs if not log.is_left_out for path in lost(log)
        ]:
            yield f"left out, since no glob tells it from another route's file: {notes.some(paths)}"

    def reported(self) -> list[Proposal]:
        for proposal, _, tried in self._routes.values():
            tried.trial.report(proposal)
            if tried.untimed:  # which a pattern that takes any line would otherwise hide
                proposal.about.append(f"{DOUBT}: {tried.untimed:,} of these rows have no time")
        return [proposal for proposal, *_ in self._routes.values()]


def _without(environment: Environment, *names: str) -> Environment:
    gone = {f"{PREFIX}{name.upper()}{ending}" for name in names for ending in ("", "_FILE")}
    return Environment({name: v for name, v in environment.variables.items() if name not in gone})


def _why_nothing(survey: Survey) -> str:
    if not survey.sites:
        return "no host could be sampled"
    if not (logs := survey.logs):
        return "no file matches SOURCES" if survey.settings else "there is no file to sample"
    if empty := [where(log.host, log.path) for log in logs if not log.is_left_out]:
        return f"there is no line to go by, since the logs are empty: {notes.some(empty)}"
    return "there is no file that can be loaded"

"""The comments that say what was sampled, what was not, and what no route loads."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from headrace.suggest.proposals import DOUBT
from headrace_harvester import PREFIX
from headrace_harvester.suggest.coverage import Cover, Paths
from headrace_harvester.suggest.logs import Log, counted, where
from headrace_harvester.suggest.sorting import Group
from headrace_harvester.suggest.survey import Survey

NAMED = 5  # files in one comment
NAMED_AS_LEFT_OUT = 30  # for one reason

FOR_LOCAL_FILES = (
    f"These routes were made from local files. To load such logs from a host, set {PREFIX}SOURCES "
    "to their folder there, as in sftp://logs@web1/var/log/shop/*, or give each route its own "
    "sources."
)


def some(names: Collection[str], most: int = NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(sorted(names)[:most]) + more


def problems(survey: Survey, listed: Mapping[str, Paths]) -> Iterator[str]:
    """Each host, glob, folder and file that no route has, with the reason."""
    yield from (f"a host is in no route: {failure}" for failure in survey.failures)
    reasons = defaultdict[str, list[str]](list)
    for site in survey.sites:
        for path, why in site.listing.problems.items():
            reasons[f"cannot be read ({why})"].append(where(site.host, path))
        for glob in site.listing.globs if site.host else ():
            if not listed[site.host].matching(glob):
                reasons["matches no file"].append(where(site.host, "/" + "/".join(glob)))
        for log in site.logs:
            for file in log.files:
                if why := log.refusals.get(file.path, ""):
                    reasons[why].append(where(site.host, file.path))
                elif log.is_left_out:
                    reasons["is of a log that is left out"].append(where(site.host, file.path))
    for why, names in reasons.items():
        yield f"left out, since it {why}: {some(names, NAMED_AS_LEFT_OUT)}"


def about_all(survey: Survey) -> Iterator[str]:
    logs = survey.logs
    files, samples = sum(len(log.files) for log in logs), sum(log.sampled for log in logs)
    place = f" on {counted(len(survey.sites), 'host')}" if survey.settings else ""
    yield f"Suggested from {counted(files, 'file')}{place}, of which {samples:,} gave a sample."
    yield (
        "A new log that matches none of these globs is not loaded: then run suggest again."
        if survey.settings
        else FOR_LOCAL_FILES
    )
    if outside := [where(log.host, file.path) for log in logs for file in log.others]:
        yield f"SOURCES does not match these files of its logs, so they stay out: {some(outside)}"


def about_route(group: Group, cover: Cover, fallen: Mapping[Log, str]) -> Iterator[str]:
    logs = group.logs
    if logs:
        files = sum(len(log.files) for log in logs)
        yield f"{counted(files, 'file')} of {some(_names(logs))}"
    if cover.takes_new_containers and group.reading.kind.title == "lines":
        yield "New containers load here."
    elif cover.takes_new_containers:
        yield f"{DOUBT}: new containers load here too, and what is not in this format is rejected"
    for log in [each for each in logs if each in fallen][:NAMED]:
        yield f"{DOUBT}: {where(log.host, log.path)} is here since {fallen[log]}"
    unseen = [log for log in logs if not log.samples]
    if empty := [log for log in unseen if log.is_empty]:
        yield f"{DOUBT}: these logs are empty, so their format is not known: {some(_names(empty))}"
    if unopened := [log for log in unseen if not log.is_empty]:
        yield f"{DOUBT}: these were not read, and are here by their names: {some(_names(unopened))}"


def _names(logs: Sequence[Log]) -> set[str]:
    return {where(log.host, log.path) for log in logs}

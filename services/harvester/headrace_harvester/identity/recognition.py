"""Asks `identity` which content a file holds, and fetches the evidence that it needs."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from headrace.runtime.logs import log
from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import Content, Excerpt, Survey, agree, head_marks, judge
from headrace_harvester.records.compression import Undecodable
from headrace_harvester.sftp.files import RemoteFile, Unfinished
from headrace_harvester.sftp.sftp import Changed, Unreadable

KEPT_EXCERPTS = 32


class Undecided(Exception):
    """The file may be a copy of one that is being renamed just now."""


class Unsettled(Exception):
    """The file may be a known one that is being written again from its start, as by an upload."""


class Recognizer:
    """It keeps excerpts of the contents that were read last."""

    def __init__(self) -> None:
        self._excerpts: dict[str, Excerpt] = {}

    def remember(self, content: Content, excerpt: Excerpt) -> None:
        self._excerpts.pop(content.id, None)
        self._excerpts[content.id] = excerpt
        if len(self._excerpts) > KEPT_EXCERPTS:
            del self._excerpts[next(iter(self._excerpts))]

    def forget(self) -> None:
        self._excerpts.clear()

    async def recognize(
        self,
        path: str,
        file: RemoteFile,
        catalog: Catalog,
        reopen: Callable[[str], Awaitable[RemoteFile]],
        *,
        may_wait: bool,
        is_quiet: bool,
    ) -> tuple[Content | None, Survey]:
        """The content is None for a file that is new."""
        survey = await file.survey(catalog.ends_to_survey(head_marks(file.head)))
        if not survey.length:
            return None, survey
        verdict = judge(path, survey, catalog.candidates(path, survey))
        unseen = []
        for rival in verdict.rivals:
            excerpt = self._excerpts.get(rival.id)
            is_copy = excerpt.begins_with(survey) if excerpt else None
            if is_copy is None:
                is_copy = await _begins_with(rival, path, survey, reopen)
            if is_copy:
                return rival.with_copy(survey), survey
            if is_copy is None:
                unseen.append(rival)
        if may_wait and any(rival.absent_since is None for rival in unseen):
            raise Undecided
        if unseen and survey.length > len(file.head):
            if not is_quiet:  # it soon rests, differs at a mark, or reaches the known end
                raise Unsettled
            message = "loading a file as new, though it starts like a longer one that is gone"
            log.warning(message, path=path, longer=unseen[0].path)
        return verdict.same, survey


async def _begins_with(
    rival: Content, path: str, survey: Survey, reopen: Callable[[str], Awaitable[RemoteFile]]
) -> bool | None:
    """Compare with a file that holds the rival. None if there is no such file."""
    for other, seen in rival.sightings.items():
        if other == path or seen.length < survey.length:
            continue
        try:
            async with aclosing(await reopen(other)) as longer:
                end = min(end for end in rival.marks if end >= survey.length)
                found = await longer.survey([end, survey.length], is_whole=False)
                if end in found.marks and agree(rival.marks, found.marks):
                    return found.marks[survey.length] == survey.marks[survey.length]
        except (Unreadable, Undecodable, Unfinished, Changed):
            continue
    return None

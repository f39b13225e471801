"""What a verdict changes in the catalog."""

from headrace_harvester.identity.catalog import Catalog
from headrace_harvester.identity.content import Content, Seen
from headrace_harvester.identity.evidence import Opened
from headrace_harvester.identity.history import History
from headrace_harvester.identity.verdict import New, Same
from headrace_harvester.sftp.listing import Listed


def enter(listed: Listed, file: Opened, verdict: Same | New, history: History) -> Content:
    """Give the file to its content. That is returned as it was before, to be read on from."""
    catalog, found = history.catalog, verdict.found
    seen = Seen(file.size, file.modified, found.length)
    if isinstance(verdict, Same):
        content = verdict.content
    elif not file.size and (here := _being_uploaded_again(file.path, history)):
        content = here
    else:
        content = _unread(listed, history)
    if content.is_left_out and (isinstance(verdict, New) or found.length > content.known):
        content = content._replace(marks={**file.head, **found.marks}, chain=None)
    catalog.note(content, file.path, seen)
    return content


def finish(path: str, fingerprint: str, catalog: Catalog, *, is_done: bool) -> None:
    """All records of the file are handed over."""
    if content := catalog.at(path):
        seen = content.names[path]
        if fingerprint:
            content = content.with_archive(fingerprint, seen.length)
        catalog.note(content, path, seen._replace(done=is_done))


def is_copy(path: str, verdict: Same, history: History) -> bool:
    """As opposed to a file that was renamed: the original is still in its place."""
    content, length = verdict.content, verdict.found.length
    if path in content.names or content.is_left_out or length > content.position.loaded:
        return False
    return length < content.known or any(history.stays(content, name) for name in content.names)


def refuse(listed: Listed, refusal: str, history: History) -> None:
    """The ledger keeps the reason, so that `files` can show it."""
    here = history.catalog.at(listed.path)
    content = here if here and here.is_tracked else _unread(listed, history)
    length = content.names[listed.path].length if content.is_tracked else 0
    seen = Seen(listed.size, listed.modified, length, refusal=refusal)
    history.catalog.note(content, listed.path, seen)


def _being_uploaded_again(path: str, history: History) -> Content | None:
    """The content that an emptied file may get back. An empty generation has only moved up."""
    content = history.catalog.at(path)
    if content is None or content.may_be_banner or history.is_generation(path):
        return None
    is_loaded = content.position.loaded >= content.length
    return content if is_loaded and len(content.names) == 1 else None


def _unread(listed: Listed, history: History) -> Content:
    """Even an empty log is entered, since its tracking starts here."""
    path, listing = listed.path, history.listing
    is_wanted = path in listing.files or history.is_missed_generation(listed)
    log = path if path in listing.files else history.log_of(path) or path
    target = listing.targets.get(path, "")
    here = history.catalog.at(path)
    if here and not here.known:
        content = here._replace(target=target, length=0)
    else:
        content = history.catalog.new(path, log, listed.modified, target)
        if log == path and is_wanted:
            return content
    return content._replace(is_left_out=not is_wanted, is_met_as_copy=content.log != path)

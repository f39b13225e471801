"""Which file a container's log went on from, since a rotation may fall between two parts of a line.

A wrong answer would join two lines that have nothing to do with each other, and no answer would
store the rest of a line as if it were whole. So what is not proved is passed on as a doubt.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from headrace_harvester.identity.content import Content
from headrace_harvester.identity.history import History
from headrace_harvester.identity.names import log_name
from headrace_harvester.identity.position import Stream


class Predecessor(NamedTuple):
    content: Content | None = None
    path: str = ""  # where it is, if the names show that no generation lies between the two
    awaited: Sequence[str] = ()  # the names of one that is to be read first
    may_be_moving: bool = False  # so another listing may show it
    unloaded: Sequence[str] = ()  # the names of one that is there, but is not to be loaded

    @property
    def streams(self) -> tuple[Stream, ...]:
        """What the next file starts with. It loads an open record only if it adds to it."""
        streams = self.content.position.streams if self.content else ()
        if self.path:
            return tuple(each._replace(is_loaded=bool(each.spans)) for each in streams)
        return tuple(each.without_start() for each in streams)


def predecessor(
    path: str, slot: float, history: History, unread: Collection[str], *, is_first_try: bool
) -> Predecessor:
    """For a file of which nothing is loaded. `unread` are those that polls have yet to finish.

    `slot` is that of its content, or infinite if it is new.
    """
    names, is_next = history.generation_before(path)
    held = ((name, history.catalog.at(name)) for name in names)
    name, content = next(((n, c) for n, c in held if c and history.stays(c, n)), ("", None))
    is_unread = content is None or content.position.loaded < content.names[name].length
    if is_unread and any(each in unread for each in names):
        return Predecessor(awaited=names)
    # The ledger may know of a later generation, which is gone or is being moved.
    generations = history.generations(log_name(history.log_of(path) or path))
    loaded = [each for each in generations if each.position.loaded and each.slot < slot]
    for last in loaded[-1:]:
        is_gone = not any(history.stays(last, each) for each in last.names)
        if is_gone and (content is None or last.modified >= content.modified):
            return Predecessor(last, may_be_moving=is_first_try and bool(last.names))
    if is_unread:
        return Predecessor(unloaded=names)
    return Predecessor(content, name if is_next else "")

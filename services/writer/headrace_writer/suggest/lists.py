"""Whether a list in a family's payloads should give a row for each element. No I/O.

Under EACH, a payload with no element gives no row, and each row repeats what lies beside the list.
So all messages of the sample have a say.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from headrace.documents.paths import Path
from headrace.documents.syntax import Vocabulary, parse_path
from headrace_writer.suggest.sample import Topic

MOST_BESIDE = 8  # values beside the list
_FIRST_WILDCARD = re.compile(r"(.*?(?<!\\)\.)??\*(?=\.)")


class Elements(NamedTuple):
    each: Path
    beside: dict[Path, bool]  # the outermost fields, and whether each has fields inside


def elements_of(topics: Sequence[Topic]) -> Elements | None:
    """Of the only list of objects, if it is never empty and there is little beside it."""
    paths = {path for topic in topics for shape in topic.shapes for path in shape.paths}
    lists = {found[0] for found in map(_FIRST_WILDCARD.match, paths) if found}
    if len(lists) != 1:
        return None
    [text] = lists
    others = sorted(path for path in paths if not path.startswith(text))
    if len(others) > MOST_BESIDE:
        return None
    try:
        each, *outside = (parse_path(one, Vocabulary()) for one in (text, *others))
        return Elements(each, dict(_outermost(each, outside)))
    except ValueError:
        return None


def _outermost(each: Path, outside: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Raises `ValueError` for a path on the way to the list, which then has no objects."""
    for path in outside:
        pairs = enumerate(zip(path.steps, each.steps[:-1], strict=False), 1)
        if not (depth := next((at for at, (one, other) in pairs if one != other), None)):
            raise ValueError(f"{path} is in the place of the list")
        yield Path(path.steps[:depth]), depth < len(path.steps)

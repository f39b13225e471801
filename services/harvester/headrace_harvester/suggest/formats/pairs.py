"""The `key=value` pairs with which an application's messages start."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from headrace.csv.names import can_name_a_column
from headrace.suggest import Guess, unique_name
from headrace_harvester.suggest.formats.kind import MOST, RESERVED

MOST_PAIRS = 12

# A value with a quote or a bracket may go on after a space, so it stays in the message.
_VALUE = r"""[^\s"'({\[]*(?!\S)"""
VALUE = Guess(("grok_patterns", "VALUE"), _VALUE, "A pair's value, if it has no quote or bracket.")
_PAIR = re.compile(rf"([A-Za-z][A-Za-z0-9_.-]*)={_VALUE}(?: +(?=[\w.-]+=)|$)")


def leading_pairs(messages: Sequence[str], taken: Collection[str]) -> Iterator[tuple[str, str]]:
    """The name and the pattern of each. A pair that a line has elsewhere stays in its message."""
    names = {*taken, *RESERVED, "message", "msg"}
    for _ in range(MOST_PAIRS):
        found = list(filter(None, map(_PAIR.match, messages)))
        [(key, count)] = Counter(each[1] for each in found).most_common(1) or [("", 0)]
        name = unique_name(key, ())
        if count < max(len(messages) * MOST, 1) or name in names or not can_name_a_column(name):
            return
        names.add(name)
        yield name, f"(?:{re.escape(key)}=%{{VALUE:{name}}} *)?"
        messages = [each.string[each.end() :] for each in found if each[1] == key]

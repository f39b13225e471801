"""Keys of a JSON object that masking has made equal, of which a parser would keep only one."""

import re
from collections import Counter

from headrace_harvester.records.masking.addresses import NO_EMAIL, NO_IPV4, NO_IPV6
from headrace_harvester.records.masking.patterns import STARS

_STAND_INS = (NO_EMAIL, NO_IPV4, NO_IPV6, STARS)
_IN_A_KEY = [re.compile(rf'{re.escape(each)}[^"\0]{{0,200}}+"\s*+:') for each in _STAND_INS]
_TOKEN = re.compile(r'[{}]|"((?:[^"\\]++|\\.)*+)"?(\s*+:)?', re.DOTALL)


def with_distinct_keys(texts: list[str]) -> list[str]:
    """The second gets the ending _2, and so on."""
    everything = "\0".join(texts)
    present = [each for each in _IN_A_KEY if each.search(everything)]
    if not present:
        return texts
    return [_numbered(t) if any(each.search(t) for each in present) else t for t in texts]


def _numbered(text: str) -> str:
    objects = [Counter[str]()]

    def number(token: re.Match[str]) -> str:
        if token[0] == "{":
            objects.append(Counter())
        elif token[0] == "}" and len(objects) > 1:
            objects.pop()
        elif token[2] and any(each in token[1] for each in _STAND_INS):
            objects[-1][token[1]] += 1
            if (count := objects[-1][token[1]]) > 1:
                return f'"{token[1]}_{count}"{token[2]}'
        return token[0]

    return _TOKEN.sub(number, text)

"""The names of a header's fields, and which field a name in a mapping means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from headrace.rows.columns import check_name

# Marks that only set words apart are no part of a name. A hyphen at either end is a minus.
_NO_SYMBOL = re.compile(r"""[\w\s.,:;/()\[\]"'?]+|(?<=[\w\s])-(?=[\w\s])""")


def plain(name: str) -> str:
    """`cs(User-Agent)` becomes `cs_user_agent`."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def distinct(names: Iterable[str]) -> list[str]:
    """A name that comes again gets a number, so that its value is not lost."""
    taken: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in taken:
            taken[name] += 1
            unique = f"{name}_{taken[name]}"
        taken[unique] = 1
    return list(taken)


def can_name_a_column(name: str) -> bool:
    try:
        check_name(name)
    except ValueError:
        return False
    return True


class Spelling(NamedTuple):
    exact: str
    plain: str
    symbols: str  # what tells `A+` from `A-`

    @classmethod
    def of(cls, name: str) -> Self:
        exact = unicodedata.normalize("NFC", name.strip())
        return cls(exact, plain(exact), _NO_SYMBOL.sub("", exact))


class Names:
    """The cells of a header. Fields are known by their places in it."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.cells = cells
        self._spellings = list(map(Spelling.of, cells))
        self._numbered = distinct(plain(c) or f"column_{n}" for n, c in enumerate(cells, 1))
        self._places = {name: at for at, name in enumerate(self._numbered)}
        self._alike = defaultdict[str, list[int]](list)
        for at, spelling in enumerate(self._spellings):
            self._alike[spelling.plain].append(at)
        self._found: dict[tuple[str, ...], list[Sequence[int]]] = {}
        self.fields = list(self._numbered)  # a name for each, as a column or as a key in `extra`
        for places in self._alike.values():
            self._name_apart(places)

    def _name_apart(self, places: Sequence[int]) -> None:
        """Numbers would follow the order of one file, so names that differ keep their spelling."""
        alike = [self._spellings[at] for at in places]
        if len(alike) < 2 or len(set(alike)) < len(alike) or not alike[0].plain:
            return
        has_main = sum(not each.symbols for each in alike) == 1
        names = [each.plain if has_main and not each.symbols else each.exact for each in alike]
        own = {self._numbered[at] for at in places}
        if all(can_name_a_column(n) and (n in own or n not in self._places) for n in names):
            for at, name in zip(places, names, strict=True):
                self.fields[at] = name

    def find(self, wanted: Sequence[str]) -> list[Sequence[int]]:
        """The fields that each name may mean: none, one, or several if it is in doubt.

        The closest spelling wins. A name is never given a field that has other symbols, or that
        another name spells better, since that would be the value of a different quantity.
        """
        if (key := tuple(wanted)) not in self._found:
            self._found[key] = self._find(wanted)
        return self._found[key]

    def _find(self, wanted: Sequence[str]) -> list[Sequence[int]]:
        spellings = list(map(Spelling.of, wanted))
        exact = {each.exact for each in spellings}
        marked = {(each.plain, each.symbols) for each in spellings if each.symbols}
        # Who names `a_2` counts the fields that are called `a`, so that `a` is the first.
        places = [self._places[name] for name in wanted if name in self._places]
        counted = {
            self._spellings[at].plain
            for at in places
            if self._numbered[at] != plain(self.cells[at])
        }

        def is_free(field: Spelling, name: Spelling) -> bool:
            if field.symbols != name.symbols:
                return not name.symbols and (field.plain, field.symbols) not in marked
            return field.exact not in exact or name.exact == name.plain

        def meant(text: str, name: Spelling) -> Sequence[int]:
            if text in self._places and self._spellings[self._places[text]].plain in counted:
                return [self._places[text]]
            alike = {self._spellings[at]: at for at in reversed(self._alike.get(name.plain, ()))}
            if name in alike:
                return [alike[name]]
            if not (alike and name.plain):
                return [self._places[plain(text)]] if plain(text) in self._places else []
            free = [field for field in alike if is_free(field, name)]
            same = [field for field in free if field.exact.lower() == name.exact.lower()]
            close = [field for field in free if field.symbols == name.symbols]
            return sorted(alike[field] for field in same or close or free)

        return list(map(meant, wanted, spellings))

"""What a server can write for a variable. A shape promises no more than the server does."""

from dataclasses import dataclass
from typing import NamedTuple

from headrace.rows import Column


class Shape(NamedTuple):
    """Any text, unless it says otherwise."""

    exact: str = ""  # a pattern that can end in only one place
    is_fixed: bool = False  # in its width, so that it needs nothing to set it apart
    may_lack: bool = True  # then it is a hyphen
    never: str = ""  # characters that it cannot hold
    first: str = ""  # the character that it starts with
    guards: tuple[str, str] = ("", "")  # tests at its start and its end, if a space follows it
    besides: str = ""  # one more value, which is not escaped
    is_list: bool = False
    is_prose: bool = False  # most values have spaces
    is_request: bool = False

    @property
    def is_free(self) -> bool:
        return not (self.exact or " " in self.never)


@dataclass(frozen=True)
class Variable:
    spelling: str  # as in the format
    columns: tuple[Column, ...]  # three for a request line that is split. Parts of a time share one
    shape: Shape


TEXT = Shape()
PROSE = Shape(is_prose=True)
WORD = Shape(never=" ")
HOST = Shape(never=" /")
REQUEST = Shape(is_prose=True, is_request=True)
WHOLE = Shape("[0-9]++")
FRACTION = Shape(r"[0-9]++(?:\.[0-9]++)?+")
STATUS = Shape("[0-9]{3}", is_fixed=True)
# If the line has one field more than the format, the absent one would else pass for a user's name.
USER = Shape(guards=("(?!- )", ""))
# A proxy puts a comma and a space between the addresses, so the next field starts after neither.
FORWARDED = Shape(guards=("", "(?<!,)(?<!, -)"))

LOCAL_TIME_FORMAT = "%d/%b/%Y:%H:%M:%S %z"
LOCAL_TIME = Shape(
    "[0-9]{2}/[A-Za-z]{3}/[0-9]{4}:[0-9:]{8} [-+][0-9]{4}", is_fixed=True, may_lack=False
)

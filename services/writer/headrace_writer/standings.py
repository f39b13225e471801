"""What was known of a Sparkplug node when a message of it arrived, and how the spool keeps that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

BORN = "born"  # the remark of the message that is the birth


@dataclass(frozen=True, eq=False)
class Birth:
    id: str  # a digest of its sender and its declarations
    declarations: str  # see `sparkplug.births`


class Standing(NamedTuple):
    """The birth that is proved to hold for a message, and a remark on it, such as why none is."""

    birth: Birth | None = None
    remark: str = ""


class SavedNodes(NamedTuple):
    nodes: Sequence[tuple[str, bytes]]  # a name and a state
    births: Sequence[tuple[str, str, Birth]]  # a node, and a device or ""


class Changes(NamedTuple):
    """To what is saved. They are written with the messages that caused them, or not at all."""

    saved: SavedNodes
    ended_births: Sequence[str] = ()  # each stays until the messages so far have left the spool
    forgotten_nodes: Sequence[str] = ()
    forgets_all: bool = False  # that was saved before

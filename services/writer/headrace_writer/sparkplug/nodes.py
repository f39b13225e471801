"""All nodes: gives each arriving message its standing, and says what has to be saved with it."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zlib import crc32

from headrace.errors import SetAside
from headrace_writer.messages import Publish
from headrace_writer.sparkplug.addresses import COMMANDS, DATA, STATE, Address, address_of
from headrace_writer.sparkplug.births import birth_of
from headrace_writer.sparkplug.node import NO_SEQ, REPEAT, RETAINED, UNREADABLE, Heard, Node
from headrace_writer.sparkplug.payloads import Opened, bd_seq_of
from headrace_writer.standings import BORN, Birth, Changes, SavedNodes, Standing

MOST_BYTES = 48 * 2**20
NOTHING_SAVED = SavedNodes((), ())
_NO_MATTER = Standing()


@dataclass
class Findings:
    standings: list[Standing] = field(default_factory=list)
    gaps: list[tuple[str, str]] = field(default_factory=list)  # a node, and what shows the gap
    data: list[tuple[str, Address, Any]] = field(default_factory=list)  # topics, and outlines
    forgotten: int = 0  # nodes, for want of room


class Nodes:
    """Call `follow`, save the `changes`, and then `commit`, or `roll_back` if that failed."""

    def __init__(
        self,
        opener: Callable[[Publish], Opened],
        saved: SavedNodes = NOTHING_SAVED,
        most_bytes: int = MOST_BYTES,
    ) -> None:
        self._open, self._most_bytes = opener, most_bytes
        loaded = ((name, Node.load(state)) for name, state in saved.nodes)
        self._nodes = OrderedDict(sorted(loaded, key=lambda each: each[1].last_arrived))
        for name, device, birth in saved.births:
            if name in self._nodes:
                self._nodes[name].set_birth(device, birth)
        self._size = sum(map(_size, self._nodes, self._nodes.values()))
        self._before: dict[str, Node | None] = {}  # those that have changed since the last commit
        self._born: list[tuple[str, str, Birth]] = []  # births since then, ended or not
        self._forgets_all = False

    def note_absence(self) -> None:
        """Messages at QoS 0 may have passed us by."""
        for node in self._nodes.values():
            node.was_unwatched = True

    def forget_all(self) -> None:
        """This is not undone, and is among the changes until they are committed."""
        self._nodes.clear()
        self._size, self._forgets_all = 0, True

    def birth_for(self, address: Address) -> Birth | None:
        node = self._nodes.get(address.node)
        return node.births.get(address.device) if node else None

    def follow(self, messages: Sequence[Publish], arrived: int) -> Findings:
        """Give it all messages in their order, those that will be left out too."""
        found = Findings()
        for message in messages:
            address = address_of(message.topic)
            if not address or address.kind == STATE or address.kind in COMMANDS:
                standing = _NO_MATTER
            elif message.retained:
                standing = Standing(None, RETAINED)
            else:
                node = self._to_change(address.node)
                self._size -= node.size
                standing = self._apply(node, address, message, arrived, found)
                self._size += node.size
            found.standings.append(standing)
        while self._size > self._most_bytes:
            name, node = self._nodes.popitem(last=False)
            self._before.setdefault(name, node)
            self._size -= _size(name, node)
            found.forgotten += 1
        return found

    def changes(self) -> Changes:
        nodes = {name: self._nodes[name] for name in self._before if name in self._nodes}
        ended = {birth.id for *_, birth in self._born}
        for name, before in self._before.items():
            had, has = (each.births if each else {} for each in (before, nodes.get(name)))
            if had is not has:
                ended.update(birth.id for birth in had.values())
                ended.difference_update(birth.id for birth in has.values())
        saved = SavedNodes([(name, node.dump()) for name, node in nodes.items()], self._born)
        return Changes(saved, sorted(ended), list(self._before.keys() - nodes), self._forgets_all)

    def commit(self) -> None:
        self._before, self._born, self._forgets_all = {}, [], False

    def roll_back(self) -> None:
        for name, before in self._before.items():
            if node := self._nodes.pop(name, None):
                self._size -= _size(name, node)
            if before:
                self._nodes[name] = before
                self._size += _size(name, before)
        self._before, self._born = {}, []

    def _to_change(self, name: str) -> Node:
        if name not in self._before:
            before = self._before[name] = self._nodes.pop(name, None)
            self._nodes[name] = replace(before) if before else Node()
            self._size += 0 if before else _size(name, self._nodes[name])
        return self._nodes[name]

    def _apply(
        self, node: Node, address: Address, message: Publish, arrived: int, found: Findings
    ) -> Standing:
        try:
            opened: Opened | None = self._open(message)
        except SetAside:
            opened = None
        kind, outline = address.kind, opened.outline if opened else None
        mark = crc32(message.payload, crc32(address.device.encode())).to_bytes(4)
        seq = outline.seq if outline is not None and outline.HasField("seq") else None
        sent = 0 if outline is None else outline.timestamp
        heard = Heard(seq, sent, arrived, mark, message.packet_id < 0)
        if kind == "NDEATH":
            return Standing(None, node.die(_read(address, opened)[1]))
        if kind == "NBIRTH":
            birth, bd_seq = _read(address, opened)
            node.be_born(heard, bd_seq)
            if not birth:
                node.lose_births(UNREADABLE)
                node.seq = seq
            return self._set_birth(node, address, birth)
        if opened:
            remark = node.hear(heard)
        else:  # it may have used up a number, but its topic shows what it was
            node.unread, remark = node.unread + 1, NO_SEQ
        if remark == REPEAT:
            return Standing(None, REPEAT)
        if remark and remark != NO_SEQ:
            found.gaps.append((address.node, remark))
        if kind not in DATA:
            birth = _read(address, opened)[0] if kind == "DBIRTH" and remark != NO_SEQ else None
            return self._set_birth(node, address, birth)
        if remark == NO_SEQ:
            return Standing(None, NO_SEQ)
        found.data.append((message.topic, address, outline))
        return node.standing(address.device)

    def _set_birth(self, node: Node, address: Address, birth: Birth | None) -> Standing:
        before = self._before[address.node]
        if before and before.births is node.births:  # which a roll-back needs as it was
            node.births = dict(node.births)
        node.set_birth(address.device, birth)
        if birth:
            self._born.append((address.node, address.device, birth))
        return Standing(birth, BORN if birth else "")


def _read(address: Address, opened: Opened | None) -> tuple[Birth | None, int | None]:
    """What it declares, and its bdSeq. The decoder rejects what cannot be read."""
    try:
        if opened:
            payload = opened.whole()
            return birth_of(address.sender, payload), bd_seq_of(payload)
    except SetAside:
        pass
    return None, None


def _size(name: str, node: Node) -> int:
    return len(name) + node.size

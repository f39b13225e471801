"""The spool as a queue: append durably, take in order, and trim what the database has."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from headrace.errors import Stop
from headrace.runtime.logs import log
from headrace.runtime.metrics import QUEUE_FILL
from headrace.runtime.retries import wait_for_event
from headrace.sql.commits import Commit
from headrace_writer import metrics
from headrace_writer.buffers import Buffers
from headrace_writer.messages import DiskTrouble, Message, Publish, now, seconds_since
from headrace_writer.settings import WriterSettings
from headrace_writer.spool.disk import Disk
from headrace_writer.spool.entries import Entry, cut, noted_standings, pack, unpack
from headrace_writer.spool.file import SpoolFile
from headrace_writer.spool.rejected import Note, Rejected
from headrace_writer.standings import Birth, Changes, SavedNodes, Standing

Result = TypeVar("Result")

# A slice is decoded without a pause, so it is kept short enough for the broker to go on flowing.
# Its parsed JSON then also stays in the processor's cache.
SLICE_MESSAGES = 250
SLICE_BYTES = 512 * 1024
RECEIPTS_FOR = 32_768  # messages, which is more than a broker may leave unacknowledged
BURST_PATIENCE = 0.5  # seconds, after which a slice is decoded although the burst goes on
ROOM_AGAIN = 0.9  # of the limit; the gap keeps a full spool from reconnecting for each batch


@dataclass(frozen=True)
class Slice:
    """A run of entries that was taken, and stays in the spool until it is trimmed."""

    first: int
    last: int
    messages: int
    size: int
    received: int


class Spool:
    """Its calls wait for the disk in a thread, but `append` may do so in the event loop.

    Entering and `take` raise `Stop` for a spool that is damaged or another writer's. Other writes
    raise `DiskTrouble`, and may be tried again.
    """

    def __init__(self, settings: WriterSettings, path: Path, routes: int) -> None:
        """`routes` run in this process at once."""
        self.limit = settings.spool_limit
        self.messages = 0
        self.size = 0
        self.rejected = Rejected()
        # The last that emptied it. Each trim saves them, so they cost no write of their own.
        self.commits: list[Commit] = []
        self._buffers = Buffers.for_one_of(routes)
        self._most = min(SLICE_MESSAGES, settings.batch_size)
        self._largest = min(SLICE_BYTES, settings.batch_bytes)
        self._file = SpoolFile(path, self._buffers.page_cache)
        self._disk = Disk(may_block=routes == 1)
        self._writing = asyncio.Lock()
        self._reading = asyncio.Lock()
        self._appended = asyncio.Event()
        self._calm = asyncio.Event()
        self._calm.set()
        self._last_id = self._last_read = self._next_time = 0
        self._oldest: int | None = None
        self._read_ahead: deque[Entry] = deque()
        self._untrimmed: list[tuple[int, int]] = []
        self._receipts: deque[tuple[int, bytes]] = deque()  # by the count of messages so far
        self._births: WeakValueDictionary[str, Birth] | None = None  # those that are in memory

    async def __aenter__(self) -> Self:
        try:
            await self._disk.call(self._file.lock)
            self.messages, self.size, self._last_id = await self._disk.call(self._file.survey)
            self._oldest = await self._disk.call(self._file.oldest)
            self.rejected = Rejected(await self._disk.call(self._file.rejected))
            self._receipts.extend(await self._disk.call(self._file.receipts))
            self.commits = await self._disk.call(self._file.commits)
        except BaseException as error:
            await self.__aexit__()  # a route that starts again must find it unlocked
            if isinstance(error, DiskTrouble):
                raise Stop(f"{error}. Make room, or change WRITER_STATE_DIR") from None
            raise
        self._last_read = 0 if self.messages else self._last_id
        metrics.SPOOL_LIMIT.set(self.limit)
        metrics.SPOOL_MESSAGES.set_function(lambda: self.messages)
        metrics.SPOOL_BYTES.set_function(lambda: self.size)
        metrics.SPOOL_OLDEST_AGE.set_function(lambda: self._oldest_age)
        QUEUE_FILL.labels("spool").set_function(lambda: self.size / self.limit)
        log.info("opened the spool", path=self._file.path, waiting=self.messages)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disk.close(self._file.close)  # it syncs, and other routes go on meanwhile

    @property
    def is_full(self) -> bool:
        return self.size >= self.limit

    @property
    def has_untaken(self) -> bool:
        return bool(self._read_ahead) or self._last_read < self._last_id

    @property
    def _oldest_age(self) -> float:
        return seconds_since(self._oldest) if self.messages and self._oldest else 0

    @property
    def subscriptions(self) -> list[str]:
        return self._file.subscriptions

    async def note_subscriptions(self, filters: list[str]) -> None:
        if filters != self.subscriptions:
            await self._disk.call(self._file.note_subscriptions, filters)

    @property
    def receipts(self) -> list[bytes]:
        return [receipt for _, receipt in self._receipts]

    async def forget_receipts(self) -> None:
        if self._receipts:
            await self._disk.call(self._file.forget_receipts)
            self._receipts.clear()

    async def open_nodes(self) -> SavedNodes:
        """For Sparkplug. From now on, messages are taken with their standings."""
        try:
            saved = await self._disk.call(self._file.open_nodes)
        except DiskTrouble as error:
            raise Stop(f"{error}. Make room, or change WRITER_STATE_DIR") from None
        self._births = WeakValueDictionary({birth.id: birth for *_, birth in saved.births})
        return saved

    async def append(
        self,
        messages: Sequence[Publish],
        receipt: bytes,
        standings: Sequence[Standing] = (),
        changes: Changes | None = None,
    ) -> None:
        """When this returns, the messages survive a crash or a power cut.

        The receipt is stored with them, and stays for a while after they are trimmed.
        """
        # QoS 0 knows no window, so a broker drops what we leave unread while the disk stalls.
        self._disk.may_block &= all(map(attrgetter("packet_id"), messages))
        async with self._writing:
            entries: list[Entry] = []
            received = start = max(now(), self._next_time)
            for number, part in enumerate(cut(messages, self._most, self._largest), 1):
                theirs = standings[received - start : received - start + len(part)]
                entries.append(pack(self._last_id + number, received, part, theirs))
                received += len(part)
            count = len(messages) + (self._receipts[-1][0] if self._receipts else 0)
            await self._disk.call_promptly(self._file.append, entries, (count, receipt), changes)
            if changes and self._births is not None:
                self._births.update({birth.id: birth for *_, birth in changes.saved.births})
            if not entries:
                return
            self._receipts.append((count, receipt))
            while self._receipts[0][0] <= count - RECEIPTS_FOR:
                self._receipts.popleft()
            self._last_id, self._next_time = entries[-1].id, received
            self._oldest = self._oldest or entries[0].received
            self.messages += len(messages)
            self.size += sum(each.size for each in entries)
        self._appended.set()

    def set_burst(self, is_on: bool) -> None:
        (self._calm.clear if is_on else self._calm.set)()

    async def give_way(self) -> None:
        """Call it before decoding, which would take the processor from a burst's reader."""
        if not self._calm.is_set():
            await wait_for_event(self._calm, BURST_PATIENCE)

    async def wait_for_messages(self, patience: float) -> bool:
        if not self.has_untaken:
            self._appended.clear()
            await wait_for_event(self._appended, patience)
        return self.has_untaken

    async def take(self, wanted: float) -> tuple[Slice, list[Message]] | None:
        """The next messages that nobody has taken, if any. It reads ahead for `wanted` in all."""
        async with self._reading:
            if not self._read_ahead and self.has_untaken:
                await self._read_on(wanted)
            if not (entries := self._next_entries()):
                return None
            standings = await self._standings_of(entries)
        count, size = sum(each.messages for each in entries), sum(each.size for each in entries)
        taken = Slice(entries[0].id, entries[-1].id, count, size, entries[0].received)
        return taken, list(chain.from_iterable(map(unpack, entries, standings)))

    def _next_entries(self) -> list[Entry]:
        entries: list[Entry] = []
        count = size = 0
        while self._read_ahead and size < self._largest:
            if entries and count + self._read_ahead[0].messages > self._most:
                break
            entries.append(entry := self._read_ahead.popleft())
            count, size = count + entry.messages, size + entry.size
        return entries

    async def _standings_of(self, entries: list[Entry]) -> Sequence[Sequence[Standing]]:
        if self._births is None:
            return [()] * len(entries)
        noted = list(map(noted_standings, entries))
        ids = {each for pairs in noted for each, _ in pairs if each}
        births = {each: birth for each in ids if (birth := self._births.get(each))}
        if ended := ids - births.keys():
            try:
                births |= {each.id: each for each in await self._read(self._file.births, ended)}
            except BaseException:  # such as the deadline of a batch, and the next takes them
                self._read_ahead.extendleft(reversed(entries))
                raise
            self._births.update(births)
        return [[Standing(births.get(each or ""), why) for each, why in pairs] for pairs in noted]

    async def trim(self, slices: Sequence[Slice]) -> None:
        """Forget what the database has. A full disk puts that off, and holds up no writing."""
        async with self._writing:
            self._untrimmed += [(each.first, each.last) for each in slices]
            self.messages -= sum(each.messages for each in slices)
            self.size -= sum(each.size for each in slices)
            notes, self.rejected.unsaved = self.rejected.unsaved, {}
            first_receipt = self._receipts[0][0] if self._receipts else 0
            try:
                await self._disk.call(self._remove_untrimmed, list(notes.values()), first_receipt)
            except DiskTrouble:
                self.rejected.unsaved = notes | self.rejected.unsaved

    async def has_room(self) -> bool:
        if self.size > self.limit * ROOM_AGAIN:
            return False
        await self.trim([])
        try:
            await self._disk.call(self._file.probe)
        except DiskTrouble:
            async with self._writing:
                if not self.messages:
                    with suppress(DiskTrouble):
                        await self._disk.call(self._file.start_afresh)
            return False
        return True

    def _remove_untrimmed(self, rejected: Sequence[Note], first_receipt: int) -> None:
        if not self.messages:
            self._oldest = None
        horizon = self.rejected.horizon
        self._file.remove(self._untrimmed, rejected, horizon, first_receipt, self.commits)
        self._untrimmed.clear()
        if self.messages:
            self._oldest = self._file.oldest()
        else:
            self._file.shrink()

    async def _read_on(self, wanted: float) -> None:
        last = self._last_id  # an append may be on disk, and not yet counted
        found = await self._read(self._file.read, self._last_read, self._buffers.read_ahead, wanted)
        if not found:
            raise Stop(f"the spool {self._file.path} is damaged: its last entries are missing")
        self._read_ahead.extend(each for each in found if each.id <= last)
        self._last_read = min(last, found[-1].id)

    async def _read(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await self._disk.call(function, *arguments)
        except DiskTrouble as trouble:
            raise Stop(str(trouble)) from None

"""Conditional writes in bulk, at the pace that the cluster can bear."""

import asyncio
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from headrace.documents.paths import Document
from headrace.errors import Stop, TryAgain, quote
from headrace.runtime import metrics
from headrace.runtime.retries import back_off
from headrace_enricher.flow.errors import Stuck, TooLarge
from headrace_enricher.flow.wire import dumps
from headrace_enricher.metrics import CONFLICTS, DELETED, THROTTLED, reject
from headrace_enricher.search.client import Hit, Search
from headrace_enricher.search.partial import changes
from headrace_enricher.search.shape import NO_SEQUENCE_NUMBERS
from headrace_enricher.search.throttle import Throttle
from headrace_enricher.search.transport import Reply, explain
from headrace_enricher.search.verdicts import Verdict, judge, judge_request, never_fits

TARGET = "/_bulk?timeout=30s&filter_path=error,errors,items.*.status,items.*.error"
TRIES_AT_UNKNOWN_ERROR = 8
MOST_SUSPECTS = 10_000
# What a write is rejected as, if it keeps failing while others get through.
_ON_TRIAL = {"unknown": "refused", "heavy": "too_large"}


class Write(NamedTuple):
    """It becomes JSON only as it is sent, since each child's text repeats its parent's values."""

    id: str
    action: Document
    body: Document | None = None

    @property
    def fields(self) -> Document:
        """Those that it sends."""
        return self.body["doc"] if self.body and "update" in self.action else self.body or {}

    def lines(self) -> bytes:
        if self.body is None:
            return b"%b\n" % dumps(self.action)
        return b"%b\n%b\n" % (dumps(self.action), dumps(self.body))


class Outcome(NamedTuple):
    """Positions in the list of writes."""

    written: list[int]
    stale: list[int]  # the document changed after it was read


def create(index: str, document_id: str, source: Document) -> Write:
    return Write(document_id, {"create": {"_index": index, "_id": document_id}}, source)


def replace(hit: Hit, source: Document, *, may_rewrite: bool) -> Write:
    """Sending the whole document spares the cluster half the work of an update."""
    if may_rewrite and hit.is_whole:
        return Write(hit.id, {"index": _if_unchanged(hit)}, source)
    return Write(hit.id, {"update": _if_unchanged(hit)}, {"doc": changes(hit.source, source)})


def delete(hit: Hit) -> Write:
    return Write(hit.id, {"delete": _if_unchanged(hit)})


def _if_unchanged(hit: Hit) -> Document:
    if hit.seq_no < 0:  # some index modes drop them without the setting
        raise Stop(f"{hit.index_name} {NO_SEQUENCE_NUMBERS}")
    condition = {
        "_index": hit.index_name,
        "_id": hit.id,
        "if_seq_no": hit.seq_no,
        "if_primary_term": hit.primary_term,
    }
    return condition | {"routing": hit.routing} if hit.routing else condition


class Bulk:
    def __init__(self, search: Search, throttle: Throttle) -> None:
        self._search = search
        self._throttle = throttle
        self._written = 0
        self._suspects: dict[str, int] = {}  # how many were written before each began to fail

    async def write(self, writes: Sequence[Write]) -> Outcome:
        """Return once each write is stored, stale or rejected. Only the others are sent again."""
        waiting, outcome = deque(writes), Outcome([], [])
        positions = {id(write): position for position, write in enumerate(writes)}
        strikes: Counter[str] = Counter()
        fruitless = 0
        written_before = self._written
        with self._search.backend.attempts() as attempts:
            while waiting:
                answers, was_split = await self._send_some(waiting)
                again, last_problem = [], ""
                for write, verdict, problem in answers:
                    if verdict in ("written", "stale"):
                        self._suspects.pop(write.id, None)
                    if verdict == "written":
                        self._written += 1
                        outcome.written.append(positions[id(write)])
                    elif verdict == "stale":
                        outcome.stale.append(positions[id(write)])
                    elif verdict in ("refused", "too_large"):
                        reject(write.id, verdict, problem)
                    elif strikes[write.id] >= TRIES_AT_UNKNOWN_ERROR and verdict in _ON_TRIAL:
                        reject(write.id, _ON_TRIAL[verdict], problem)
                    else:
                        if verdict in _ON_TRIAL:
                            strikes[write.id] += self._others_got_through(write, written_before)
                        again.append(write)
                        last_problem = f"{problem}, for {quote(write.id)}"
                if answers and answers[0][1] == "heavy":
                    waiting.extend(again)  # it went alone, and those behind it need not wait
                else:
                    waiting.extendleft(reversed(again))
                if again and len(again) == len(answers) and not was_split:
                    await attempts.failed(TryAgain(f"writes are refused: {last_problem}"))
                    fruitless += all(v in _ON_TRIAL and not strikes[w.id] for w, v, _ in answers)
                    if fruitless >= TRIES_AT_UNKNOWN_ERROR and self._search.backend.budget is None:
                        raise Stuck(last_problem)
                    continue
                attempts.succeeded()
                if again:
                    await asyncio.sleep(back_off(1))
        CONFLICTS.inc(len(outcome.stale))
        return outcome

    def _others_got_through(self, write: Write, written_before: int) -> bool:
        """Only then does an error count against a document."""
        if len(self._suspects) > MOST_SUSPECTS:
            self._suspects.clear()
        return self._written > self._suspects.setdefault(write.id, written_before)

    async def _send_some(
        self, waiting: deque[Write]
    ) -> tuple[list[tuple[Write, Verdict, str]], bool]:
        """Send one request from the head of the queue. Also say if it is to go in parts."""
        limits = self._throttle.limits
        async with self._throttle.slot():
            writes, body = self._take(waiting)
            if not writes:
                return [], False
            await self._throttle.pace(len(writes))
            era = limits.era
            reply = await self._search.call("POST", TARGET, body, accept=[400, 413, 429])
            answers = _answers(writes, reply, len(body))
            if any(verdict in ("busy", "heavy") for _, verdict, _ in answers):
                limits.pushed_back(era)
                THROTTLED.inc(reply.status == 200)  # a whole 429 is counted where it arrives
            else:
                limits.accepted()
        stored = [write for write, verdict, _ in answers if verdict == "written"]
        deleted = sum(write.body is None for write in stored)
        metrics.WRITTEN.inc(len(stored) - deleted)
        DELETED.inc(deleted)
        too_long = reply.status != 200 or any(never_fits(p, len(body)) for _, _, p in answers if p)
        if to_split := too_long and len(writes) > 1:
            limits.refused_whole(len(body))
        return answers, to_split

    def _take(self, waiting: deque[Write]) -> tuple[list[Write], bytes]:
        writes: list[Write] = []
        body, room = bytearray(), self._throttle.limits.bulk_bytes
        while waiting and len(writes) < self._throttle.bulk_documents:
            try:
                lines = waiting[0].lines()
            except TooLarge as error:
                reject(waiting.popleft().id, error.reason, error.detail)
                continue
            if writes and len(body) + len(lines) > room:
                break
            writes.append(waiting.popleft())
            body += lines
        return writes, bytes(body)


def _answers(writes: list[Write], reply: Reply, size: int) -> list[tuple[Write, Verdict, str]]:
    alone = size if len(writes) == 1 else None
    if reply.status != 200:
        problem = explain(reply.body.get("error"))
        verdict = judge_request(reply.status, problem, alone=alone)
        return [(write, verdict, problem) for write in writes]
    if not reply.body["errors"]:
        return [(write, "written", "") for write in writes]
    answers = []
    for write, item in zip(writes, reply.body["items"], strict=True):
        [result] = item.values()
        problem = explain(result["error"]) if "error" in result else ""
        answers.append((write, judge(result["status"], problem, alone=alone), problem))
    return answers

"""Conditional writes in bulk, at the pace that the cluster can bear."""

import asyncio
import re
from collections import Counter, deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from headrace.documents.paths import Document
from headrace.errors import Stop, TryAgain, quote
from headrace.runtime import metrics
from headrace.runtime.retries import back_off
from headrace_enricher.metrics import CONFLICTS, DELETED, THROTTLED, reject
from headrace_enricher.search.client import Hit, Search
from headrace_enricher.search.partial import changes
from headrace_enricher.search.shape import NO_SEQUENCE_NUMBERS
from headrace_enricher.search.throttle import Throttle
from headrace_enricher.search.transport import Reply, explain
from headrace_enricher.wire import Stuck, TooLarge, dumps

TARGET = "/_bulk?timeout=30s&filter_path=error,errors,items.*.status,items.*.error"
TRIES_AT_UNKNOWN_ERROR = 8
MOST_SUSPECTS = 10_000

_NOT_THE_DOCUMENTS_FAULT = re.compile(r"index_closed|security|cluster_block|\w+: pipeline with id")
# The body of an update is parsed with the request, so one document can fail all of it.
_UNPARSABLE = re.compile(r"\w*(parse|parsing|stream_constraints)_exception")
# An ingest pipeline that turns a document down does so with a status of 500.
_TURNED_DOWN = re.compile(r"fail_processor_exception")
# Indexing pressure has one wording for its limit on a request, and another for that on a document.
_SIZE_AND_LIMIT = re.compile(
    r"operation(?:_bytes=| of size \[)(\d+).*?(?:max_\w*bytes=|limit of \[)(\d+)"
)

Verdict = Literal["written", "stale", "busy", "again", "unknown", "refused", "too_large"]


class Write(NamedTuple):
    """It becomes JSON only as it is sent, since each child's text repeats its parent's values."""

    id: str
    action: Document
    body: Document | None = None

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


def judge(status: int, problem: str, *, alone: bool) -> Verdict:
    """What happens next to a write, given the cluster's answer to it or to its whole request."""
    if status < 300:
        return "written"
    if status in (404, 409):
        return "stale"
    if status in (413, 429):
        return "too_large" if alone and (status == 413 or _never_fits(problem)) else "busy"
    if status == 400 and not _NOT_THE_DOCUMENTS_FAULT.match(problem):
        return "refused"
    if _TURNED_DOWN.match(problem):
        return "refused"
    return "unknown" if status == 500 else "again"


def _never_fits(problem: str) -> bool:
    """Whether indexing pressure would refuse the request on an idle node too."""
    sizes = _SIZE_AND_LIMIT.search(problem)
    return sizes is not None and int(sizes[1]) > int(sizes[2])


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
                    elif strikes[write.id] >= TRIES_AT_UNKNOWN_ERROR and verdict == "unknown":
                        reject(write.id, "refused", problem)
                    else:
                        if verdict == "unknown":
                            strikes[write.id] += self._others_got_through(write, written_before)
                        again.append(write)
                        last_problem = f"{problem}, for {quote(write.id)}"
                waiting.extendleft(reversed(again))
                if again and len(again) == len(answers) and not was_split:
                    await attempts.failed(TryAgain(f"writes are refused: {last_problem}"))
                    fruitless += all(v == "unknown" and not strikes[w.id] for w, v, _ in answers)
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
            answers = _answers(writes, reply)
            if any(verdict == "busy" for _, verdict, _ in answers):
                limits.pushed_back(era)
                THROTTLED.inc(reply.status == 200)  # a whole 429 is counted where it arrives
            else:
                limits.accepted()
        stored = [write for write, verdict, _ in answers if verdict == "written"]
        metrics.WRITTEN.inc(len(stored))
        DELETED.inc(sum(write.body is None for write in stored))
        too_long = reply.status != 200 or any(_never_fits(p) for _, _, p in answers if p)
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


def _answers(writes: list[Write], reply: Reply) -> list[tuple[Write, Verdict, str]]:
    alone = len(writes) == 1
    if reply.status != 200:
        problem = explain(reply.body.get("error"))
        verdict = judge(reply.status, problem, alone=alone)
        if verdict == "refused" and not (alone and _UNPARSABLE.match(problem)):
            verdict = "again"
        return [(write, verdict, problem) for write in writes]
    if not reply.body["errors"]:
        return [(write, "written", "") for write in writes]
    answers = []
    for write, item in zip(writes, reply.body["items"], strict=True):
        [result] = item.values()
        problem = explain(result["error"]) if "error" in result else ""
        answers.append((write, judge(result["status"], problem, alone=alone), problem))
    return answers

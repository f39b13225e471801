"""What happens next to a write, given the cluster's answer."""

import re
from typing import Literal

# `unknown` and `heavy` may be the document's fault or the cluster's, which only a trial can tell.
Verdict = Literal["written", "stale", "busy", "again", "unknown", "heavy", "refused", "too_large"]

# A smaller document cannot be what a healthy node lacks the memory for.
HEAVY_BYTES = 2**20

_NOT_THE_DOCUMENTS_FAULT = re.compile(r"index_closed|security|cluster_block|\w+: pipeline with id")
# The body of an update is parsed with the request, so one document can fail all of it.
_UNPARSABLE = re.compile(r"\w*(parse|parsing|stream_constraints)_exception")
# An ingest pipeline that turns a document down does so with a status of 500.
_TURNED_DOWN = re.compile(r"fail_processor_exception")
# Indexing pressure has one wording for its limit on a request, and another for that on a document.
_SIZE_AND_LIMIT = re.compile(
    r"operation(?:_bytes=| of size \[)(\d+).*?(?:max_\w*bytes=|limit of \[)(\d+)"
)
_IN_USE_BEFORE_THE_PRIMARY = re.compile(r"all_bytes=(\d+), primary_operation_bytes")
_LACK_OF_MEMORY = re.compile(r"circuit_breaking_exception|.*operation_bytes=")


def judge(status: int, problem: str, *, alone: int | None) -> Verdict:
    """`alone` is the size of the request, if the write was the only one in it."""
    if status < 300:
        return "written"
    if status in (404, 409):
        return "stale"
    if status in (413, 429):
        if alone is None:
            return "busy"
        if status == 413 or never_fits(problem, alone):
            return "too_large"
        return "heavy" if alone >= HEAVY_BYTES and _LACK_OF_MEMORY.match(problem) else "busy"
    if status == 400 and not _NOT_THE_DOCUMENTS_FAULT.match(problem):
        return "refused"
    if _TURNED_DOWN.match(problem):
        return "refused"
    return "unknown" if status == 500 else "again"


def judge_request(status: int, problem: str, *, alone: int | None) -> Verdict:
    """For each write of a request that failed whole."""
    verdict = judge(status, problem, alone=alone)
    is_innocent = verdict == "refused" and not (alone and _UNPARSABLE.match(problem))
    return "again" if is_innocent else verdict


def never_fits(problem: str, request_bytes: int) -> bool:
    """Whether indexing pressure would refuse the request on an idle node too.

    Elasticsearch 9 reserves a multiple of a document's size to parse it, on top of the request
    itself. So the bytes that it reports as in use include ours.
    """
    if not (sizes := _SIZE_AND_LIMIT.search(problem)):
        return False
    in_use = _IN_USE_BEFORE_THE_PRIMARY.search(problem)
    ours = min(int(in_use[1]), request_bytes) if in_use else 0
    return int(sizes[1]) + ours > int(sizes[2])

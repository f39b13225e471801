"""The writer's delay from publish to row under steady traffic, and an idle `sync`'s delay."""

import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from statistics import quantiles
from threading import Event

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import boxes, companies
from headrace_sandbox.traffic.pacing import batches_due
from headrace_sandbox.traffic.publisher import Publisher
from tests.bench import enricher, report, writer
from tests.bench.indices import Index
from tests.bench.rounds import say
from tests.bench.tables import Table
from tests.bench.trial import launched

RATE = 2_500
SECONDS = 10
POLL = 0.02
PATIENCE = 120
CHANGES = 20


def delays(lab, database, count):
    """Seconds for each message. On CrateDB the nth row is matched with the nth message."""
    messages = list(boxes.messages(1 + count))
    with closing(Table(lab, database, writer.expected_boxes(lab, 1 + count))) as table:
        writer.queue(lab, boxes.messages, 1)  # its row shows that the writer is under way
        with launched(writer.command(lab, table, "run", http_port="off")) as process:
            _poll_until(table, process, lambda: table.count() == 1)
            with ThreadPoolExecutor(1) as thread:
                publishing = thread.submit(_publish, lab.broker.url, messages[1:])
                _poll_until(table, process, lambda: publishing.done() and table.count() > count)
        table.verify("")
        stored = _stored_times(table, count)
    return [row - sent for row, sent in zip(stored, publishing.result(), strict=True)]


def _publish(url, messages):
    sent, pending = [], iter(messages)
    with Publisher(url) as publisher:
        for due in batches_due(RATE, Event(), every=0.002):
            if not (batch := list(islice(pending, due))):
                break
            sent += [time.time()] * len(batch)
            publisher.send(batch)
    return sent


def _poll_until(table, process, done):
    while not done():
        if process.child.exit_code is not None or time.time() > process.started + PATIENCE:
            raise process.failure("the rows did not arrive")
        time.sleep(POLL)
        table.poll()
    table.poll()


def _stored_times(table, count):
    if table.is_crate:
        times, totals = zip(*table.arrivals(""), strict=True)
        return [times[bisect_left(totals, 2 + number)] for number in range(count)]
    commits = table.fetch(
        f"SELECT pg_xact_commit_timestamp(xmin) FROM {table.name} ORDER BY timestamp, tool OFFSET 1"
    )
    return [commit.timestamp() for (commit,) in commits]


def measure_latency(lab, database, runs, count):
    percentiles = []
    for number in range(1, runs + 1):
        milliseconds = [delay * 1_000 for delay in delays(lab, database, count)]
        cuts = quantiles(milliseconds, n=100)
        percentiles.append((cuts[49], cuts[98], max(milliseconds)))
        say(f"latency-{database}, run {number} of {runs}: p99 {cuts[98]:.0f} ms")
    row = [database, f"{count:,}", *map(report.spread, zip(*percentiles, strict=True))]
    headings = ["Database", "Messages", "Median ms", "p99 ms", "Longest ms"]
    return report.table(f"Publish to row at {RATE:,} messages a second", headings, [row])


def measure_sync_latency(lab):
    size, milliseconds = 14, []  # a size that no other case has, since its database is changed
    database = enricher.couch_database(lab, size)
    with closing(Index(lab)) as index:
        command = enricher.command(lab, size, index, "run", mode="sync", http_port="off")

        def searchable(count):
            found = request("GET", f"{index.url}/_count", tolerate=(404, 503)) or {}
            return found.get("count") == count

        with launched(command) as process:
            _poll_until(index, process, lambda: searchable(size))
            for number, family in enumerate(companies.families(CHANGES, branches=1, first=size), 1):
                time.sleep(0.5)
                sent = time.time()
                companies.load_couch(lab.couch_url, database, companies.documents([family]))
                _poll_until(index, process, partial(searchable, size + number))
                milliseconds.append((time.time() - sent) * 1_000)
    row = ["sync", str(CHANGES), report.spread(milliseconds)]
    return report.table("From a change in CouchDB to search", ["Mode", "Changes", "ms"], [row])

"""The metrics that all three daemons share. Each adds its own in a module of this name."""

from collections.abc import Iterable

import prometheus_client

from headrace.runtime.series import Counter, Gauge, Histogram, current_route

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

RECEIVED = Counter("headrace_records_received_total", "Records taken from the source")
WRITTEN = Counter(
    "headrace_records_written_total", "Records that the database or the index confirmed"
)
REJECTED = Counter(
    "headrace_records_rejected_total",
    "Records that could not be stored, and were set aside",
    ["reason"],
)
SKIPPED = Counter("headrace_records_skipped_total", "Records that needed no write", ["reason"])
AGED_OUT = Counter(
    "headrace_records_aged_out_total", "Rows and rejects that KEEP removed", ["kind"]
)
NULLED = Counter(
    "headrace_values_nulled_total",
    "Values that did not fit, and were stored as NULL",
    ["column"],
)
ERRORS = Counter("headrace_errors_total", "Failed calls to a back end", ["backend"])
BACKEND_UP = Gauge("headrace_backend_up", "1 while a back end takes our calls", ["backend"])
REQUEST_DURATION = Histogram(
    "headrace_request_duration_seconds",
    "Time that a call to a back end took",
    ["backend"],
    buckets=SECONDS_BUCKETS,
)
LAST_SUCCESS = Gauge(
    "headrace_last_success_timestamp_seconds",
    "When the daemon last finished a piece of work or found that none was waiting",
)
QUEUE_FILL = Gauge(
    "headrace_queue_fill_ratio", "Share of a queue's byte limit that is in use", ["queue"]
)
NEEDS_ATTENTION = Gauge(
    "headrace_needs_attention", "1 while a person has to act; /readyz says how", ["concern"]
)
CONCURRENCY_LIMIT = Gauge("headrace_concurrency_limit", "Writes that may be under way at once")
# These two are of the whole process.
TASKS = prometheus_client.Gauge("headrace_tasks", "Running asyncio tasks; steady growth is a leak")
BUILD_INFO = prometheus_client.Gauge(
    "headrace_build_info", "Which program this is; always 1", ["daemon", "version"]
)


def start_at_zero(metric: Counter | Gauge, labels: Iterable[str]) -> None:
    """Show each series before its first event, which `increase()` would otherwise miss."""
    for label in labels:
        metric.labels(label)


def counts(counter: Counter) -> dict[str, int]:
    """A counter's values in this route that are above 0, by label."""
    return {
        ",".join(sample.labels[name] for name in counter.label_names[1:]): int(sample.value)
        for family in counter.metric.collect()
        for sample in family.samples
        if sample.value and sample.labels["route"] == current_route()
    }

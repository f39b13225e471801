"""The enricher's own metrics, and the reasons that it counts documents under."""

from headrace.errors import quote
from headrace.runtime.logs import log
from headrace.runtime.metrics import REJECTED, SKIPPED, start_at_zero
from headrace.runtime.series import Counter, Gauge

MARKERS_REMAINING = Gauge(
    "headrace_markers_remaining",
    "Documents that still hold a marker: exact after a sweep, estimated during one",
)
MARKERS_RETURNED = Counter(
    "headrace_markers_returned_total", "Documents filled after another program put a marker back"
)
PASSES = Counter("headrace_sweep_passes_total", "Sweeps that saw every document with a marker")
SWEEP_RUNNING = Gauge("headrace_sweep_running", "1 during a sweep, 0 in the pause between two")
THROTTLED = Counter(
    "headrace_throttled_total", "Replies of the search cluster that held a 429, whole or in part"
)
CONFLICTS = Counter(
    "headrace_conflicts_total", "Writes that met a newer version and were decided again"
)
DELETED = Counter("headrace_records_deleted_total", "Documents that sync deleted from the index")
SNAPSHOTS = Counter(
    "headrace_snapshots_total", "Times that sync began a snapshot, which reads the whole database"
)
SNAPSHOT_PROGRESS = Gauge(
    "headrace_snapshot_progress_ratio", "Share of the snapshot that is loaded; 1 once it is over"
)
CHANGES_PENDING = Gauge("headrace_changes_pending", "CouchDB changes that sync has yet to apply")

SKIPS = (
    *("unchanged", "orphan", "no_key", "no_value", "conflict", "read_only"),
    *("not_selected", "matched_skip"),
)
REJECTS = (
    *("refused", "too_large", "bad_key", "bad_id", "duplicate_id", "foreign", "unreadable"),
    *("bad_value", "too_slow", "too_many_fields"),
)


def show_reasons() -> None:
    """Call it inside a route, whose label the series then get."""
    start_at_zero(SKIPPED, SKIPS)
    start_at_zero(REJECTED, REJECTS)


def reject(document_id: str, reason: str, detail: str) -> None:
    """Count a document that cannot be written, and name it. Its source stays where it is."""
    REJECTED.labels(reason).inc()
    shown = document_id if len(document_id) <= 512 else quote(document_id)
    log.warning("document rejected", id=shown, reason=reason, detail=detail)

"""The harvester's own metrics. There is a series for each host in SOURCES, and no more."""

from headrace.runtime.series import Counter, Gauge

BYTES_READ = Counter("headrace_bytes_read_total", "Bytes of files that a host sent", ["host"])
BYTES_BEHIND = Gauge("headrace_bytes_behind", "Listed bytes that are not loaded yet", ["host"])
BYTES_VANISHED = Counter(
    "headrace_bytes_vanished_total", "Bytes that were seen, and gone before loading", ["host"]
)
HOST_LAST_SUCCESS = Gauge(
    "headrace_host_last_success_timestamp_seconds",
    "When a host's records were last committed, or none were found waiting",
    ["host"],
)
FILES_TRACKED = Gauge("headrace_files_tracked", "Files in the ledger", ["host"])
FILES_UNREADABLE = Gauge(
    "headrace_files_unreadable", "Files and folders that the last poll could not read", ["host"]
)
ROTATIONS = Counter("headrace_rotations_total", "Times that a log started anew", ["host"])
COPIES = Counter(
    "headrace_copies_total", "Files that were not loaded, since they repeat another", ["host"]
)

BY_HOST = (
    *(BYTES_READ, BYTES_BEHIND, BYTES_VANISHED, HOST_LAST_SUCCESS),
    *(FILES_TRACKED, FILES_UNREADABLE, ROTATIONS, COPIES),
)

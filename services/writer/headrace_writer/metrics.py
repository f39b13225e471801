"""The writer's own metrics, and the reasons that it counts under."""

from headrace.rows.selection import FILTER_REASONS
from headrace.runtime.metrics import SECONDS_BUCKETS
from headrace.runtime.series import Counter, Gauge, Histogram

PAYLOAD_REASONS = (
    *("empty", "too_large", "not_text", "not_object", "too_slow", "not_gzip"),
    *("not_cbor", "not_msgpack", "not_influx", "not_senml", "not_csv", "no_header", "no_match"),
)
SKIP_REASONS = ("excluded", "without_path", *FILTER_REASONS, "retained", "duplicate", "no_elements")
SPARKPLUG_REASONS = ("not_sparkplug", "unknown_alias")
SPARKPLUG_SKIPS = ("command", "state")

SPOOL_MESSAGES = Gauge("headrace_spool_messages", "Messages that wait in the spool")
SPOOL_BYTES = Gauge("headrace_spool_bytes", "Size of the messages that wait in the spool")
SPOOL_LIMIT = Gauge("headrace_spool_limit_bytes", "Size at which the spool counts as full")
SPOOL_FULL = Gauge(
    "headrace_spool_full", "1 while the spool or its disk is full, and the broker has to queue"
)
SPOOL_OLDEST_AGE = Gauge(
    "headrace_spool_oldest_age_seconds", "Time since the oldest message in the spool arrived"
)
COMMIT_DELAY = Histogram(
    "headrace_commit_delay_seconds",
    "Time from receipt to commit, for the oldest message of each batch",
    buckets=(*SECONDS_BUCKETS, 300, 3600),
)
RECONNECTS = Counter("headrace_mqtt_reconnects_total", "Connections to the broker after the first")
SESSIONS_LOST = Counter(
    "headrace_mqtt_sessions_lost_total",
    "Times that the broker had forgotten our session, and with it any messages queued for us",
)
DROPPED = Counter(
    "headrace_mqtt_dropped_total",
    "Messages that the broker dropped for this writer, as far as its packet ids show",
)
BROKER_DROPPED = Gauge(
    "headrace_mqtt_broker_dropped_messages",
    "Mosquitto's own count of what it dropped since it started, for all its clients",
)
SPARKPLUG_GAPS = Counter(
    "headrace_sparkplug_gaps_total",
    "Times that a Sparkplug node's seq showed that messages were missed",
)
SPARKPLUG_REBIRTHS = Counter(
    "headrace_sparkplug_rebirths_total", "Times that a Sparkplug node was asked for a new birth"
)

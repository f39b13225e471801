"""Reports the messages that the broker dropped."""

from headrace.runtime.lifecycle import Run
from headrace_writer import metrics
from headrace_writer.concerns import Incident

# Mosquitto's count for all its clients. It is retained, so a subscription fetches it at once.
DROP_COUNTER = "$SYS/broker/publish/messages/dropped"
QUEUE_SETTING = "max_queued_messages (1,000 by default)"

_REMEDY = f"raise the broker's limit on a client's queue, in Mosquitto {QUEUE_SETTING}"


class Drops:
    def __init__(self, run: Run) -> None:
        self._incident = Incident(run, "broker_drops")
        self._ours = 0
        self._counter: int | None = None

    def note_lost(self, messages: int) -> None:
        """The packet ids prove that these were meant for us."""
        if messages:
            self._ours += messages
            metrics.DROPPED.inc(messages)
            self._incident.report(
                f"the broker dropped {self._ours:,} messages for this writer, because its queue "
                f"was full or they expired: {_REMEDY}"
            )

    def is_news(self, counter: int) -> bool:
        return counter != self._counter

    def note_counter(self, counter: int, *, may_be_ours: bool) -> None:
        """A rise is another client's affair, unless our packet ids could have hidden a drop."""
        before, self._counter = self._counter, counter
        metrics.BROKER_DROPPED.set(counter)
        if may_be_ours and before is not None and counter > before:
            self._incident.report(
                f"the broker dropped {counter - before:,} messages, and does not say for which "
                f"of its clients: {_REMEDY}"
            )

"""What the metrics, the log, `/readyz` and the progress bar say of one host."""

import time
from collections.abc import Mapping, Sequence

from headrace.redaction import printable
from headrace.runtime.lifecycle import Concern, Run
from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts
from headrace_harvester import metrics

HOLDING: tuple[Concern, ...] = ("orphaned_state", "foreign_state", "lost_state")


class Statuses:
    """Of a route's hosts. The route has one progress bar, and one message for each concern."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._messages: dict[Concern, dict[str, str]] = {}
        self._hosts: list[Status] = []

    def add(self, host: str) -> "Status":
        self._hosts.append(Status(host, self))
        return self._hosts[-1]

    def show_progress(self) -> None:
        if self._run.on_progress:
            loaded = sum(each.loaded for each in self._hosts)
            self._run.progress(loaded, loaded + sum(each.behind for each in self._hosts))

    def set_concern(self, concern: Concern, host: str, message: str | None) -> None:
        messages = self._messages.setdefault(concern, {})
        messages.pop(host, None)
        if message:
            messages[host] = printable(message)
        self._run.set_concern(concern, "; ".join(sorted(messages.values())[:3]) or None)


class Status:
    def __init__(self, host: str, route: Statuses) -> None:
        self.host = host
        self.loaded = 0
        self.behind = 0
        self.problems: Mapping[str, str] = {}
        self.attempts: Sequence[Attempts] = ()  # at the host and at the database
        self._route = route
        for metric in metrics.BY_HOST:
            metric.labels(host)

    def set_behind(self, size: int) -> None:
        self.behind = max(size, 0)
        metrics.BYTES_BEHIND.labels(self.host).set(self.behind)
        self._route.show_progress()

    def committed(self, size: int) -> None:
        self.loaded += size
        self.set_behind(self.behind - size)
        self.succeeded()

    def hold(self, reason: tuple[Concern, str] | None) -> None:
        """The host is not read until a person has acted. None takes that back."""
        for concern in HOLDING:
            message = reason[1] if reason and reason[0] == concern else None
            self._route.set_concern(concern, self.host, message)
        for attempts in self.attempts if reason else ():
            attempts.succeeded()

    def polled(
        self, tracked: int, unreadable: Mapping[str, str], refused: Mapping[str, str]
    ) -> None:
        problems = {**unreadable, **refused}
        for path, problem in problems.items():
            if self.problems.get(path) != problem:
                log.warning("cannot read", host=self.host, path=path, error=problem)
        self.problems = problems
        first = next((f"{self.host}{path} {why}" for path, why in refused.items()), None)
        more = f" ({len(refused) - 1:,} more files are refused)" if len(refused) > 1 else ""
        self._route.set_concern("unread_files", self.host, first and first + more)
        metrics.FILES_TRACKED.labels(self.host).set(tracked)
        metrics.FILES_UNREADABLE.labels(self.host).set(len(problems))
        self.succeeded()

    def succeeded(self) -> None:
        metrics.HOST_LAST_SUCCESS.labels(self.host).set(time.time())
        for attempts in self.attempts:
            attempts.succeeded()

    def rotated(self) -> None:
        metrics.ROTATIONS.labels(self.host).inc()

    def found_copy(self, path: str, of: str) -> None:
        metrics.COPIES.labels(self.host).inc()
        log.info("not loading a copy", host=self.host, path=path, copy_of=of)

    def found_unproven_copy(self, path: str, of: str) -> None:
        message = "loading a file as new, though it starts like a longer one"
        log.warning(message, host=self.host, path=path, longer=of)

    def left_out(self, path: str, its_log: str) -> None:
        message = "not loading a file outside the glob: it is no rotation since the tracking began"
        log.info(message, host=self.host, path=path, log=its_log)

    def lost(self, path: str, unread: int) -> None:
        if unread:
            metrics.BYTES_VANISHED.labels(self.host).inc(unread)
            log.warning("a file vanished unread", host=self.host, path=path, bytes=unread)

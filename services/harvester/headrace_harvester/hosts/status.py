"""What the metrics, the log and the progress bar say of one host."""

import time
from collections.abc import Callable, Mapping, Sequence

from headrace.runtime.logs import log
from headrace.runtime.retries import Attempts
from headrace_harvester import metrics
from headrace_harvester.hosts.globs import family
from headrace_harvester.identity.content import Content


class Status:
    def __init__(self, host: str, on_change: Callable[[], None]) -> None:
        self.host = host
        self.loaded = 0
        self.behind = 0
        self.problems: Mapping[str, str] = {}
        self.attempts: Sequence[Attempts] = ()  # at the host and at the database
        self._on_change = on_change
        for metric in metrics.BY_HOST:
            metric.labels(host)

    def set_behind(self, size: int) -> None:
        self.behind = max(size, 0)
        metrics.BYTES_BEHIND.labels(self.host).set(self.behind)
        self._on_change()

    def committed(self, size: int) -> None:
        self.loaded += size
        self.set_behind(self.behind - size)
        self._succeeded()

    def polled(self, tracked: int, problems: Mapping[str, str]) -> None:
        for path, problem in problems.items():
            if self.problems.get(path) != problem:
                log.warning("cannot read", host=self.host, path=path, error=problem)
        self.problems = problems
        metrics.FILES_TRACKED.labels(self.host).set(tracked)
        metrics.FILES_UNREADABLE.labels(self.host).set(len(problems))
        self._succeeded()

    def _succeeded(self) -> None:
        metrics.HOST_LAST_SUCCESS.labels(self.host).set(time.time())
        for attempts in self.attempts:
            attempts.succeeded()

    def rotated(self) -> None:
        metrics.ROTATIONS.labels(self.host).inc()

    def found_copy(self, path: str, of: Content) -> None:
        metrics.COPIES.labels(self.host).inc()
        say = log.debug if family(path) == family(of.path) else log.info  # a rotation is no news
        say("not loading a copy", host=self.host, path=path, copy_of=of.path)

    def lost(self, content: Content) -> None:
        if (unread := content.length - content.position.loaded) > 0:
            metrics.BYTES_VANISHED.labels(self.host).inc(unread)
            log.warning("a file vanished unread", host=self.host, path=content.path, bytes=unread)

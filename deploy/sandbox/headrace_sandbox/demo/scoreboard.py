"""Each route's figures, taken from its metrics, as a table or as one line."""

from collections import deque
from dataclasses import dataclass, field

from rich.table import Column, Table

from headrace_sandbox.daemon import Metrics
from headrace_sandbox.demo.pipelines import Pipeline

_RATE_SAMPLES = 7  # several polls and sweeps, since those write in bursts


@dataclass
class Score:
    pipeline: Pipeline
    route: str
    ready: bool = False
    total: float = 0
    backlog: float = 0
    rejects: float = 0
    _history: deque[tuple[float, float]] = field(default_factory=deque)

    def update(self, metrics: Metrics, now: float) -> None:
        self.total = metrics.total("headrace_records_written_total", route=self.route)
        self.rejects = metrics.total("headrace_records_rejected_total", route=self.route)
        self.backlog = metrics.total(self.pipeline.backlog_metric, route=self.route)
        self._history.append((now, self.total))
        if len(self._history) > _RATE_SAMPLES:
            self._history.popleft()

    @property
    def rate(self) -> float:
        if len(self._history) < 2:
            return 0
        (then, earlier_total), (now, total) = self._history[0], self._history[-1]
        return (total - earlier_total) / (now - then)


def as_table(scores: list[Score]) -> Table:
    figures = (Column(name, justify="right") for name in ("Rate", "Total", "Backlog", "Rejects"))
    table = Table("Daemon", "Route", *figures)
    for score in scores:
        pipeline = score.pipeline
        table.add_row(
            pipeline.daemon.name,
            score.route,
            f"{score.rate:,.0f}/s" if score.ready else "[yellow]unready",
            f"{score.total:,.0f}",
            f"{score.backlog:,.0f} {pipeline.backlog_unit}",
            f"{score.rejects:,.0f}",
        )
    return table


def as_line(scores: list[Score]) -> str:
    return " | ".join(
        f"{score.route} {score.rate:,.0f}/s, total {score.total:,.0f},"
        f" backlog {score.backlog:,.0f}, rejects {score.rejects:,.0f}"
        for score in scores
    )

"""What `run --once` shows: a bar while it works, and a summary at its end."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from headrace.cli.output import of_route
from headrace.runtime import metrics
from headrace.runtime.lifecycle import Run
from headrace.runtime.series import Counter

if TYPE_CHECKING:
    from rich.progress import Progress


def summary(seconds: float, written: str, further: Sequence[tuple[str, Counter]]) -> str:
    """`further` is a daemon's own counters, each with its word. They show once they are above 0."""
    parts = []
    for word, counter in (
        ("received", metrics.RECEIVED),
        (written, metrics.WRITTEN),
        ("rejected", metrics.REJECTED),
        ("skipped", metrics.SKIPPED),
        *((word, counter) for word, counter in further if metrics.counts(counter)),
    ):
        counts = metrics.counts(counter)
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts.items() if reason)
        parts.append(f"{sum(counts.values()):,} {word}" + (f" ({reasons})" if reasons else ""))
    return f"{', '.join(parts)} in {seconds:.1f} s"


@contextmanager
def reporting(
    run: Run, written: str = "written", further: Sequence[tuple[str, Counter]] = ()
) -> Iterator[None]:
    started = time.monotonic()
    try:
        if sys.stderr.isatty():
            with _bar(run, started):
                yield
        else:
            yield
    finally:
        print(of_route(summary(time.monotonic() - started, written, further)), flush=True)


@contextmanager
def _bar(run: Run, started: float) -> Iterator[None]:
    bars = run.process.shared(_bars, _bars)
    task = bars.add_task(of_route("connecting"), total=None)

    def show(done: float, total: float | None) -> None:
        written = sum(metrics.counts(metrics.WRITTEN).values())
        rate = written / (time.monotonic() - started)
        words = of_route(f"{written:,} written, {rate:,.0f}/s")
        bars.update(task, completed=done, total=total, description=words)

    run.on_progress = show
    bars.start()
    try:
        yield
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def _bars() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    )

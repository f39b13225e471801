"""How long each daemon takes to start, and what it costs while there is nothing to do."""

import time
from contextlib import ExitStack
from dataclasses import replace
from urllib.request import urlopen

from headrace_sandbox.ports import HOST, release_port, reserve_port
from tests.bench import enricher, report, wide, writer
from tests.bench.lab import new_name
from tests.bench.rounds import scaled
from tests.bench.trial import headrace, launched, run

SETTLE_SECONDS = 5
IDLE_SECONDS = 15
PATIENCE = 60


def measure_idling(lab, scale):
    files = scaled(2_000, scale)
    preparations = {
        "writer": lambda: writer.ours(lab, 10, state_dir=lab.folder / new_name()),
        f"harvester, {files:,} files": lambda: wide.small_files(lab, files * wide.LINES_A_FILE),
        f"harvester, {files * 10:,} files": lambda: wide.small_files(
            lab, files * 10 * wide.LINES_A_FILE
        ),
        "enricher, sweep": lambda: enricher.ours("sweep", lab, scaled(5_000, scale)),
        "enricher, sync": lambda: enricher.ours("sync", lab, scaled(5_000, scale)),
    }
    with ExitStack() as cleanup:
        trials = {name: prepare() for name, prepare in preparations.items()}
        for trial in trials.values():
            cleanup.callback(trial.target.close)
            run(trial.command)  # does all the work that there is
        started = {name: _start(cleanup, name, trial.command) for name, trial in trials.items()}
        time.sleep(SETTLE_SECONDS)
        before = {name: process.usage.cpu_seconds for name, (process, *_) in started.items()}
        time.sleep(IDLE_SECONDS)
        rows = []
        for name, (process, help_seconds, ready_seconds) in started.items():
            if process.child.exit_code is not None:
                raise process.failure(f"the {name} stopped")
            share = (process.usage.cpu_seconds - before[name]) / IDLE_SECONDS
            memory = f"{process.usage.peak_memory / 1e6:.0f}"
            rows.append(
                [name, f"{help_seconds:.2f}", f"{ready_seconds:.2f}", f"{share:.1%}", memory]
            )
    headings = ["Daemon", "`--help` s", "Launch to ready s", "Idle, of one core", "Peak MB"]
    return report.table("Start-up and idling", headings, rows)


def _start(cleanup, name, once):
    daemon, port = name.partition(",")[0], reserve_port()
    cleanup.callback(release_port, port)
    with launched(headrace(daemon, "--help")) as process:
        help_seconds = process.wait() - process.started
    lasting = headrace(daemon, "run", http_port=port)
    command = replace(lasting, environment=once.environment | lasting.environment)
    process = cleanup.enter_context(launched(command))
    while not _is_ready(port):
        if process.child.exit_code is not None or time.time() > process.started + PATIENCE:
            raise process.failure(f"the {name} did not become ready")
        time.sleep(0.01)
    return process, help_seconds, time.time() - process.started


def _is_ready(port):
    try:
        urlopen(f"http://{HOST}:{port}/readyz", timeout=5).close()
    except OSError:
        return False
    return True

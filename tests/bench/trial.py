"""One run of one contestant: its command, its clock, and the check of its result."""

import json
import os
import resource
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from headrace_sandbox.process import Child, make_scratch, remove_scratch
from headrace_sandbox.usage import Usage

ROOT = Path(__file__).parents[2]
PROGRAMS = ContextVar("programs", default=Path(sys.executable).parent)
POLL = 0.1
LONGEST_RUN = 900


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Command:
    arguments: list
    environment: dict = field(default_factory=dict)
    is_done: Callable[[], bool] | None = None  # for a program that never ends by itself


def headrace(daemon, *arguments, **settings):
    variables = {
        f"{daemon}_{name}".upper(): json.dumps(value) if isinstance(value, dict) else str(value)
        for name, value in settings.items()
    }
    return Command([PROGRAMS.get() / f"headrace-{daemon}", *arguments], variables)


def as_baseline(prepare):
    """The same trial, by the programs of another install, such as that of an earlier commit."""

    def with_its_programs(*arguments):
        token = PROGRAMS.set(Path(os.environ["BENCH_BASELINE"]))
        try:
            return prepare(*arguments)
        finally:
            PROGRAMS.reset(token)

    return with_its_programs


def ceiling(name, *arguments):
    return Command([sys.executable, Path(__file__).with_name("ceilings.py"), name, *arguments])


class Target(ABC):
    """Where a run leaves its result."""

    def poll(self):  # noqa: B027
        """Called while the command runs."""

    def arrivals(self, stdout):
        """(time, writes so far) for each moment at which more had been written."""
        return []

    @abstractmethod
    def verify(self, stdout): ...

    def close(self):  # noqa: B027
        pass


class PolledTarget(Target):
    def __init__(self):
        self._arrivals = []

    @abstractmethod
    def writes(self): ...

    def poll(self):
        writes = self.writes()
        if writes > (self._arrivals[-1][1] if self._arrivals else 0):
            self._arrivals.append((time.time(), writes))

    def arrivals(self, stdout):
        return self._arrivals


class Printed(Target):
    """The result is what the command prints."""

    def __init__(self, read, expected):
        self._read, self._expected = read, expected

    def verify(self, stdout):
        require("the output", self._read(stdout), self._expected)


def require(subject, found, expected):
    if found != expected:
        raise Failed(f"{subject}: expected {expected}, found {found}")


@dataclass(frozen=True)
class Trial:
    records: int
    command: Command
    target: Target


@dataclass(frozen=True)
class Contestant:
    prepare: Callable[..., Trial]  # given the lab and a size
    pilot: int | None = None  # a slow one is timed on this many records, to choose its share


@dataclass(frozen=True)
class Case:
    size: int
    contestants: dict[str, Contestant]


@dataclass(frozen=True)
class Timing:
    records: int
    command_seconds: float
    seconds: float  # from the launch to the last write
    flow_rate: float | None  # from the first write to the last; None if they came all at once
    cpu_seconds: float
    other_cpu_seconds: float  # of the rest of the machine, which is mostly the servers
    peak_memory: int

    @property
    def rate(self):
        return self.records / self.seconds


class Process:
    def __init__(self, command, folder):
        self.stdout, self._stderr = folder / "stdout", folder / "stderr"
        basics = {"PATH": os.defpath, "HOME": str(folder), "LANG": "C.UTF-8"}
        self.started = time.time()
        self.child = Child(
            [str(argument) for argument in command.arguments],
            stdout=self.stdout,
            stderr=self._stderr,
            env=basics | command.environment,
            cwd=folder,
        )
        self.usage = Usage(self.child.pid)
        self._is_done, self._cpu_seconds = command.is_done, 0

    def wait(self, poll=lambda: None):
        """Return the time at which it ended well."""
        polled = self.started
        while self.child.exit_code is None:
            if time.time() > self.started + LONGEST_RUN:
                raise self.failure(f"still running after {LONGEST_RUN} s")
            if time.time() > polled + POLL:
                polled = time.time()
                poll()
                self._stop_if_done()
            time.sleep(0.01)
        if self.child.exit_code:
            raise self.failure(f"exit code {self.child.exit_code}")
        return time.time()

    def _stop_if_done(self):
        """Asking may cost the servers CPU, so it waits until the program uses next to none."""
        if self._is_done:
            before, self._cpu_seconds = self._cpu_seconds, self.usage.cpu_seconds
            if self._cpu_seconds - before < POLL / 5 and self._is_done():
                self._is_done = None
                self.child.signal(signal.SIGTERM)

    def failure(self, reason):
        output = (path.read_text(errors="replace")[-3_000:] for path in (self.stdout, self._stderr))
        return Failed("\n".join([reason, *output]))


@contextmanager
def launched(command):
    """In an empty home folder of its own, so that no state lasts from one run to the next."""
    with ExitStack() as cleanup:
        folder = make_scratch("run")
        cleanup.callback(remove_scratch, folder)
        process = Process(command, folder)
        cleanup.callback(process.usage.finish)
        cleanup.callback(process.child.kill)
        yield process


def run(command):
    with launched(command) as process:
        process.wait()


def measure(trial):
    """Raises Failed unless the result is right."""
    with closing(trial.target) as target:
        os.sync()  # or this run would pay for writing out the data that was prepared for it
        machine_before, children_before = _machine_cpu(), _ended_children_cpu()
        with launched(trial.command) as process:
            ended = process.wait(target.poll)
            target.poll()
            # The first misses processes that nobody waited for, the second the last 0.1 s.
            cpu = max(_ended_children_cpu() - children_before, process.usage.cpu_seconds)
            other_cpu = max(0, _machine_cpu() - machine_before - cpu)
            stdout = process.stdout.read_text()
        arrivals = target.arrivals(stdout)
        target.verify(stdout)
    return Timing(
        records=trial.records,
        command_seconds=ended - process.started,
        seconds=(min(arrivals[-1][0], ended) if arrivals else ended) - process.started,
        flow_rate=_flow_rate(trial.records, arrivals),
        cpu_seconds=cpu,
        other_cpu_seconds=other_cpu,
        peak_memory=process.usage.peak_memory,
    )


def _flow_rate(records, arrivals):
    if len(arrivals) < 2:
        return None
    (first, head_start), (last, writes) = arrivals[0], arrivals[-1]
    return records * (1 - head_start / writes) / (last - first)


def _ended_children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _machine_cpu():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq

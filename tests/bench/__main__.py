"""The command line. Tables go to standard output, and progress to standard error."""

import os
import signal
import sys
from fnmatch import fnmatch

import click

from tests.bench import (
    enricher,
    enricher_rebuild,
    enricher_routes,
    enricher_shares,
    enricher_shop,
    harvester,
    harvester_containers,
    harvester_masks,
    harvester_patterns,
    harvester_routes,
    idle,
    latency,
    mappings,
    queries,
    report,
    telegraf,
    wide,
    writer,
    writer_influx,
    writer_readings,
    writer_routes,
    writer_sparkplug,
    writer_window,
)
from tests.bench.lab import Lab
from tests.bench.rounds import SLOW_SECONDS, attempt, compete, say, scaled
from tests.bench.trial import Contestant, Failed, as_baseline

MAIN = writer.CASES | harvester.CASES | enricher.CASES
ROUTES = writer_routes.CASES | harvester_routes.CASES | enricher_routes.CASES
FEATURES = {
    **writer_readings.CASES | writer_sparkplug.CASES | writer_influx.CASES | writer_window.CASES,
    **harvester_patterns.CASES | harvester_containers.CASES | harvester_masks.CASES,
    **enricher_shop.CASES | enricher_rebuild.CASES | enricher_shares.CASES,
}
CONTESTS = MAIN | ROUTES | FEATURES
WIDE = wide.CASES | mappings.CASES
LATENCIES = {"latency-postgres": "postgres", "latency-cratedb": "cratedb"}
QUERIES = {"queries-postgres": "postgres", "queries-cratedb": "cratedb"}
GROUPS = {
    "main": [*MAIN, *LATENCIES, "latency-sync"],
    "wide": [*WIDE, "idle", *QUERIES],
    "routes": [*ROUTES],
    "features": [*FEATURES, "enricher-rename"],
}
NAMES = [*GROUPS["main"], *GROUPS["wide"], *GROUPS["routes"], *GROUPS["features"]]


def _matching(patterns, names):
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def _chosen(cases):
    patterns = [pattern for case in cases for pattern in GROUPS.get(case, [case])]
    if unknown := [pattern for pattern in patterns if not _matching([pattern], NAMES)]:
        raise click.UsageError(f"no case matches {', '.join(unknown)}")
    chosen = _matching(patterns, NAMES)
    if not os.environ.get("TEST_CRATEDB_URL") and (skipped := _matching(["*cratedb"], chosen)):
        say(f"Skipping {', '.join(skipped)}: TEST_CRATEDB_URL is not set")
        return [name for name in chosen if name not in skipped]
    return chosen


def _entrants(case, patterns):
    contestants = CONTESTS[case].contestants
    if os.environ.get("BENCH_BASELINE") and "headrace" in contestants:
        contestants = contestants | {
            "baseline": Contestant(as_baseline(contestants["headrace"].prepare))
        }
    names = _matching(patterns, contestants)
    if not telegraf.binary() and (skipped := _matching(["telegraf*"], names)):
        say(f"Skipping {', '.join(skipped)} in {case}: {telegraf.UNSET}")
        names = [name for name in names if name not in skipped]
    return {name: contestants[name] for name in names}


@click.command(epilog=f"Cases: {', '.join(NAMES)}.")
@click.argument("cases", nargs=-1)
@click.option(
    "--contestant",
    "-c",
    "patterns",
    multiple=True,
    default=["*"],
    help="Only these, such as headrace, camel-tuned or 'ceiling-*'. May be repeated.",
)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True, help="Of main cases.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1, help="Of every size.")
@click.option(
    "--slow-seconds",
    type=click.FloatRange(0, min_open=True),
    default=SLOW_SECONDS,
    show_default=True,
    help="About how long a run of camel-usual takes.",
)
def main(cases, patterns, runs, scale, slow_seconds):
    """Time Headrace against Apache Camel and Telegraf, and against what the servers can do.

    CASES are names or globs, `main` (the default), `wide`, `routes` or `features`.
    JAVA_HOME chooses Camel's JDK, and BENCH_JAVA_OPTIONS adds to its tuning.
    CrateDB's cases need TEST_CRATEDB_URL, and Telegraf's runs its path in TELEGRAF.
    BENCH_BASELINE, the bin folder of another install of Headrace, adds that as `baseline`.
    """
    everyone = {name for case in CONTESTS.values() for name in case.contestants} | {"baseline"}
    if unknown := [pattern for pattern in patterns if not _matching([pattern], everyone)]:
        choices = ", ".join(sorted(everyone))
        raise click.UsageError(f"no contestant matches {', '.join(unknown)}: there are {choices}")
    chosen = _chosen(cases or ["main"])
    contests = {name: _entrants(name, patterns) for name in chosen if name in CONTESTS}
    with_java = any(_matching(["camel-*"], entrants) for entrants in contests.values())
    click.echo(report.hardware(with_java=with_java))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its tables are dropped
    outcomes = []
    with Lab() as lab:
        for name, entrants in contests.items():
            if entrants:
                size = scaled(CONTESTS[name].size, scale)
                timings = compete(lab, name, entrants, size, runs, slow_seconds)
                click.echo(report.contest(name, timings))
                outcomes += timings.values()
        if _matching(patterns, ["headrace"]):
            outcomes += _headrace_alone(lab, chosen, runs, scale)
    sys.exit(0 if all(outcomes) else 1)


def _headrace_alone(lab, chosen, runs, scale):
    for name in _matching(chosen, LATENCIES):
        count = scaled(latency.RATE * latency.SECONDS, scale)
        yield _print(name, latency.measure_latency, lab, LATENCIES[name], runs, count)
    if "latency-sync" in chosen:
        yield _print("latency-sync", latency.measure_sync_latency, lab)
    if "enricher-rename" in chosen:
        children = scaled(enricher_shop.CHILDREN, scale)
        yield _print("enricher-rename", enricher_shop.measure_rename, lab, children)
    pairs = {}
    for name in _matching(chosen, WIDE):
        size, prepare = WIDE[name]
        sizes = [scaled(size, scale) * times for times in (1, 10)]
        pairs[name] = [attempt(name, prepare, lab, each) for each in sizes]
        yield all(pairs[name])
        if os.environ.get("BENCH_BASELINE"):
            label = f"{name}, baseline"
            pairs[label] = [attempt(label, as_baseline(prepare), lab, each) for each in sizes]
    if pairs:
        click.echo(report.growth(pairs))
    for name in _matching(chosen, QUERIES):
        yield _print(name, queries.measure_queries, lab, QUERIES[name], scaled(queries.ROWS, scale))
    if "idle" in chosen:
        yield _print("idle", idle.measure_idling, lab, scale)


def _print(name, make_table, *arguments):
    try:
        click.echo(make_table(*arguments))
    except Failed as failure:
        say(f"{name}: FAILED: {failure}")
        return False
    return True


if __name__ == "__main__":
    main(prog_name="python -m tests.bench")

"""The outcome as Markdown tables."""


def render(outcome):
    hits, misses, tallies = outcome.hits, outcome.misses, outcome.tallies
    faults = [(kind, hits[kind], misses[kind]) for kind in sorted(hits | misses)]
    faults.append(("all", hits.total(), misses.total()))
    records = [(t.sink, t.written, t.lost, t.doubled, t.wrong) for t in tallies]
    totals = [sum(column) for column in list(zip(*records, strict=True))[1:]]
    trends = [
        (
            f"{t.daemon} {t.measure}",
            *map(round, [*t.quarters, t.peak]),
            "yes" if t.is_flat else "NO",
        )
        for t in outcome.trends
    ]
    verdict = "Passed" if outcome.passed else "FAILED"
    parts = [
        _table(["Fault", "Injected", "Met nothing"], faults),
        *(f"Skipped {what}" for what in outcome.skipped),
        _table(["Sink", "Records", "Lost", "Doubled", "Wrong"], [*records, ("all", *totals)]),
        _table(["Median by quarter", "1", "2", "3", "4", "Peak", "Flat"], trends) if trends else "",
        "\n".join(f"{t.sink}: {example:.500}" for t in tallies for example in t.examples),
        *outcome.incidents,
        f"{verdict}: {hits.total()} faults in {outcome.seconds:.0f} s, {totals[0]:,} records, "
        f"{totals[1]} lost, {totals[2]} doubled, {totals[3]} wrong, "
        f"{len(outcome.incidents)} crashes or hangs",
    ]
    return "\n\n".join(filter(None, parts))


def _table(heads, rows):
    cells = [heads, *([f"{v:,}" if isinstance(v, int) else v for v in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in cells
    )

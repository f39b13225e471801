"""`rebuild`: once for each index, however many routes fill it."""

import click

from headrace.cli.output import of_route
from headrace.cli.progress import reporting
from headrace.runtime.lifecycle import Run
from headrace_enricher.metrics import DELETED
from headrace_enricher.rebuild.pipeline import rebuild
from headrace_enricher.settings import EnricherSettings

_NO_SWEEP_REBUILD = "`rebuild` is for sync: the index of a sweep is its loader's"


async def rebuild_once(
    settings: EnricherSettings, run: Run, *, replace: bool, to: str | None
) -> None:
    routes = [each for each in run.process.covered if isinstance(each, EnricherSettings)]
    if not any(each.mode == "sync" for each in routes):
        raise click.UsageError(_NO_SWEEP_REBUILD)
    if to and len(routes) > 1:
        raise click.UsageError("--to needs --route")
    first = next(
        (
            each
            for each in routes
            if each.mode == "sync"
            and each.es_index == settings.es_index
            and each.es.nodes & settings.es.nodes
        ),
        settings,
    )
    if settings.mode == "sweep":
        print(of_route(f"left out: {_NO_SWEEP_REBUILD}"))
    elif first is not settings:
        print(of_route(f"left out: the rebuild of the route {first.route} covers its index"))
    else:
        with reporting(run, further=[("deleted", DELETED)]):
            await rebuild(settings, run, replace=replace, to=to)

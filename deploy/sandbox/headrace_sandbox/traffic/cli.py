"""`python -m headrace_sandbox traffic ...`: sample traffic for servers that are running."""

import signal
from pathlib import Path
from threading import Event, Thread

import click

from headrace_sandbox.json_http import request
from headrace_sandbox.traffic import boxes, companies, logs, shop
from headrace_sandbox.traffic.pacing import keep_trying

_seed = click.option("--seed", default=0, help="The same seed gives the same values.")
_count = click.option(
    "--count", type=click.IntRange(0), help="Make this many at full speed, and exit."
)
_POSITIVE = click.FloatRange(0, min_open=True)


@click.group(context_settings={"show_default": True})
def traffic() -> None:
    """Make sample traffic, steadily until stopped or all at once with --count."""


@traffic.command("boxes")
@click.option("--mqtt-url", required=True, help="mqtt://[user:password@]host[:port]")
@click.option("--topic", default="messbox", help="Each box publishes on TOPIC/<its id>.")
@click.option("--boxes", "box_count", default=3, type=click.IntRange(1))
@_count
@_seed
def boxes_command(mqtt_url: str, topic: str, box_count: int, count: int | None, seed: int) -> None:
    """Measurement boxes, each publishing 25 messages a second."""
    if count is None:
        count = boxes.run(mqtt_url, _stop_on_signal(), boxes=box_count, topic=topic, seed=seed)
    else:
        boxes.publish(mqtt_url, boxes.messages(count, topic=topic, boxes=box_count, seed=seed))
    click.echo(f"Published {count} messages")


@traffic.command("logs")
@click.option(
    "--folder", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--rate", default=100.0, type=_POSITIVE, help="Records a second.")
@click.option("--rotate-at", default=1_000_000, help="The size in bytes at which the log rotates.")
@click.option("--keep", default=20, type=click.IntRange(1), help="Rotated files to keep.")
@_count
@_seed
def logs_command(
    folder: Path, rate: float, rotate_at: int, keep: int, count: int | None, seed: int
) -> None:
    """An application log, epf_perf.log, that grows and rotates."""
    if count is None:
        stop = _stop_on_signal()
        count = logs.run(folder, stop, rate=rate, rotate_at=rotate_at, keep=keep, seed=seed)
    else:
        logs.append(folder / logs.NAME, logs.records(count, seed=seed))
    click.echo(f"Wrote {count} records")


@traffic.command("companies")
@click.option("--couch-url", required=True, help="http://user:password@host:port")
@click.option("--es-url", help="Also index the branches here, with markers for missing names.")
@click.option(
    "--mode",
    type=click.Choice(["sweep", "sync"], case_sensitive=False),
    default="sweep",
    help="The enricher's mode. With sync it is the loader, so the index is left to it.",
)
@click.option("--database", default="company")
@click.option("--index", default="company_idx")
@click.option("--rate", default=10.0, type=_POSITIVE, help="Companies a second.")
@_count
@_seed
def companies_command(
    couch_url: str,
    es_url: str | None,
    mode: str,
    database: str,
    index: str,
    rate: float,
    count: int | None,
    seed: int,
) -> None:
    """Companies, each a headquarters and four branches."""
    couch_url = couch_url.rstrip("/")
    es_url = es_url.rstrip("/") if es_url and mode == "sweep" else None
    if count is None:
        stop = _stop_on_signal()
        if not keep_trying(stop, companies.load_couch, couch_url, database, []):
            return
        # Numbers from here on are unused, so a restart goes on adding new companies.
        first = request("GET", f"{couch_url}/{database}")["doc_count"]
        count = companies.run(
            couch_url,
            es_url,
            stop,
            database=database,
            index=index,
            rate=rate,
            first=first,
            seed=seed,
        )
    else:
        source = companies.documents(companies.families(count, seed=seed))
        companies.load_couch(couch_url, database, source)
        if es_url:
            request("PUT", f"{es_url}/{index}", tolerate=(400,))  # 400: it exists
            source = companies.with_markers(companies.families(count, seed=seed))
            companies.load_index(es_url, index, source)
    click.echo(f"Loaded {count} companies")


@traffic.command("shop")
@click.option("--couch-url", required=True, help="http://user:password@host:port")
@click.option("--database", default="shop")
@click.option("--rate", default=25.0, type=_POSITIVE, help="Orders a second.")
def shop_command(couch_url: str, database: str, rate: float) -> None:
    """A shop's orders, beside its customers and products."""
    couch_url, stop = couch_url.rstrip("/"), _stop_on_signal()
    if keep_trying(stop, shop.load, couch_url, database, list(shop.catalogue())):
        first = request("GET", f"{couch_url}/{database}")["doc_count"]
        click.echo(f"Loaded {shop.run(couch_url, database, stop, rate=rate, first=first)} orders")


def _stop_on_signal() -> Event:
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # The handler may interrupt a wait that holds the event's lock, so a thread sets it.
        signal.signal(number, lambda *_: Thread(target=stop.set).start())
    return stop

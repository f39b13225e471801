"""Launches Telegraf, from the path in TELEGRAF. Its contestants' names start with `telegraf`."""

import json
import os

from tests.bench.lab import new_name
from tests.bench.trial import Command

UNSET = "TELEGRAF is not set to the path of Telegraf"
# Go collects garbage each time the heap doubles. With more room it is faster, and larger.
TUNED_GO = {"GOGC": "400"}


def binary():
    return os.environ.get("TELEGRAF")


def section(title, **options):
    """A part of a configuration: `section("[[inputs.file]]", files=[path])`."""
    lines = (f"{key} = {json.dumps(value, default=str)}" for key, value in options.items())
    return "\n".join([title, *lines, ""])


def agent(batch, **options):
    """Its buffer drops the oldest metrics when it is full, so give `metric_buffer_limit` room."""
    usual = {"metric_batch_size": batch, "flush_interval": "100ms", "omit_hostname": True}
    return section("[agent]", **usual | {"skip_processors_after_aggregators": True} | options)


def output(table, **options):
    """Into the benchmark's table. On PostgreSQL, Telegraf names a table after its metrics."""
    url = f"{table.url}{'&' if '?' in table.url else '?'}sslmode=disable"
    if table.is_crate:
        usual = {"url": url, "table": table.name, "table_create": True, "timeout": "60s"}
        return section("[[outputs.cratedb]]", **usual | options)
    usual = {"connection": f"{url}&pool_max_conns=2", "name_override": table.name}
    zoned = {"timestamp_column_type": "timestamp with time zone"}
    return section("[[outputs.postgresql]]", **usual | zoned | options)


def column(table, name, *, is_tag=False):
    """The SQL for a field or a tag, in a table that Telegraf has created."""
    return f"{'tags' if is_tag else 'fields'}['{name}']" if table.is_crate else f'"{name}"'


def command(folder, *sections, is_done=None):
    """Without `is_done` it gathers once and ends. With it, it is stopped when that is true."""
    path = folder / f"{new_name()}.conf"
    path.write_text("\n".join(sections))
    once = [] if is_done else ["--once"]
    return Command([binary(), "--config", path, "--quiet", *once], TUNED_GO, is_done)

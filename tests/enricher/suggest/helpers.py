"""`suggest` on documents in memory, through the same code as the command."""

import io
import json
import tomllib

from headrace.settings import Environment
from headrace.suggest import routes_file
from headrace_enricher.suggest.command import suggest


def file_of(content):
    file = io.BytesIO(content if isinstance(content, bytes) else content.encode())
    file.name = "dump.json"
    return file


def printed(documents):
    return routes_file(suggest(Environment({}), [file_of(json.dumps(documents))]))


def routes(documents):
    return tomllib.loads(printed(documents))


def comments(text):
    """As one line, wherever they were wrapped."""
    return " ".join(line[2:] for line in text.splitlines() if line.startswith("# "))


def many(count, start, **fields):
    """Ids count from 1. A field may be a function of that number."""
    return [
        {"_id": f"{start}{n}", **{k: v(n) if callable(v) else v for k, v in fields.items()}}
        for n in range(1, count + 1)
    ]

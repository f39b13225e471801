import json
import tomllib
from itertools import count
from typing import NamedTuple

import pytest

from headrace.settings import Environment
from headrace.suggest import routes_file
from headrace_writer import topics
from headrace_writer.messages import Message, now
from headrace_writer.suggest.command import suggest
from headrace_writer.suggest.sample import Sample


class Suggested(NamedTuple):
    text: str

    @property
    def routes(self):
        return tomllib.loads(self.text)

    @property
    def comments(self):
        return " ".join(line[2:] for line in self.text.splitlines() if line.startswith("# "))

    @property
    def outline(self):
        """Each route's filters, with its format or else whether it is typed."""
        return {
            " ".join(route["mqtt_topics"]): route.get("format")
            or ("readings" if route["columns"] == "readings" else "typed")
            for route in self.routes.values()
        }

    def takers(self, topic):
        return [
            name
            for name, route in self.routes.items()
            if topics.matcher(route["mqtt_topics"])(topic)
            and not topics.matcher(route.get("mqtt_exclude", []))(topic)
        ]


@pytest.fixture
def suggested():
    """The routes for some messages, of which none may reach two of them."""

    def of(messages, retained=False, **variables):
        sample, arrivals = Sample(2**20), count(now())
        for topic, content in messages:
            payload = content if isinstance(content, bytes) else json.dumps(content).encode()
            sample.add(Message(topic, payload, len(payload), retained, next(arrivals), ""))
        environment = Environment({f"WRITER_{k.upper()}": v for k, v in variables.items()})
        result = Suggested(routes_file(suggest(environment, sample)))
        routes = result.routes.values()
        takes = [
            (topics.matcher(r["mqtt_topics"]), topics.matcher(r.get("mqtt_exclude", [])))
            for r in routes
        ]
        for topic in sample.topics:
            assert sum(has(topic) and not lacks(topic) for has, lacks in takes) <= 1, topic
        return result

    return of

"""Metrics that have a series for each route. The task that counts decides which."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

import prometheus_client
from prometheus_client.metrics import MetricWrapperBase

Series = TypeVar("Series", bound=MetricWrapperBase)

_route = ContextVar("route", default="")
_routes: set[str] = set()
_families: "list[Family[Any]]" = []


def current_route() -> str:
    return _route.get()


@contextmanager
def in_route(name: str) -> Iterator[None]:
    """What this block counts and logs, and the tasks that it starts, belong to the route."""
    _routes.add(name)
    for family in _families:
        family.show(name)
    token = _route.set(name)
    try:
        yield
    finally:
        _route.reset(token)


class Family(Generic[Series]):
    kind: Callable[..., Series]

    def __init__(self, name: str, meaning: str, labels: Sequence[str] = (), **options: Any) -> None:
        self.label_names = ("route", *labels)
        self.metric = type(self).kind(name, meaning, self.label_names, **options)
        _families.append(self)
        for route in _routes:
            self.show(route)

    def labels(self, *values: str) -> Series:
        return self.metric.labels(_route.get(), *values)

    def show(self, route: str) -> None:
        """Before its first event, which `increase()` would otherwise miss."""
        if len(self.label_names) == 1:
            self.metric.labels(route)


class Counter(Family[prometheus_client.Counter]):
    kind = prometheus_client.Counter

    def inc(self, amount: float = 1) -> None:
        self.labels().inc(amount)


class Gauge(Family[prometheus_client.Gauge]):
    kind = prometheus_client.Gauge

    def set(self, value: float) -> None:
        self.labels().set(value)

    def set_function(self, read: Callable[[], float]) -> None:
        self.labels().set_function(read)

    def set_to_current_time(self) -> None:
        self.labels().set_to_current_time()


class Histogram(Family[prometheus_client.Histogram]):
    kind = prometheus_client.Histogram

    def observe(self, value: float) -> None:
        self.labels().observe(value)

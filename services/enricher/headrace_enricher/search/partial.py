"""The difference between two documents, as the cluster's `update` takes it."""

from headrace.documents.paths import Document
from headrace_enricher.flow.wire import dumps


def changes(old: Document, new: Document) -> Document:
    """The partial document that turns `old` into `new`. It can only null a field, not drop it."""
    partial: Document = {name: None for name in old if name not in new and old[name] is not None}
    for name, value in new.items():
        before = old.get(name)
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := changes(before, value):
                partial[name] = inner
        elif not same(before, value):
            partial[name] = value
    return partial


def same(one: object, other: object) -> bool:
    if one is other or isinstance(one, str):
        return one == other
    # Python alone takes true for 1.
    return one == other and dumps(one, sort_keys=True) == dumps(other, sort_keys=True)

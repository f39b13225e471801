"""The search cluster: Elasticsearch or OpenSearch, through the requests that they share.

A call waits while the cluster is away, unless it is "one try". `TooLarge` means to ask for less,
`StartOver` that the index is gone, and `Stop` that a command cannot go on.
"""

from headrace_enricher.search.bulk import Bulk, Write, create, delete, replace
from headrace_enricher.search.client import Hit, Search
from headrace_enricher.search.scroll import Page, Paging, scan
from headrace_enricher.search.shape import Shape

__all__ = [
    "Bulk",
    "Hit",
    "Page",
    "Paging",
    "Search",
    "Shape",
    "Write",
    "create",
    "delete",
    "replace",
    "scan",
]

"""The query for documents that may hold a marker, however the index maps their fields."""

from collections.abc import Sequence

from headrace.documents.paths import Document
from headrace_enricher.rules.fills import FillRule
from headrace_enricher.search.shape import (
    EVERYTHING,
    Shape,
    dynamic_mode,
    either,
    fits,
    takes_fields,
)

TEXTS = ("text", "match_only_text")
PLAIN_TYPES = (
    *TEXTS,
    *("keyword", "constant_keyword", "wildcard", "boolean"),
    *("long", "integer", "short", "byte", "unsigned_long"),
    *("double", "float", "half_float", "scaled_float"),
)
_UNMAPPED_PAST_THE_LIMIT = "index.mapping.total_fields.ignore_dynamic_beyond_limit"


def marker_query(shapes: Sequence[Shape], rules: Sequence[FillRule]) -> Document:
    """The indices behind an alias may each need a query of their own."""
    queries = [either([marked(shape, rule) for rule in rules]) for shape in shapes]
    distinct = [query for at, query in enumerate(queries) if query not in queries[:at]]
    if len(distinct) == 1:
        return distinct[0]
    for_some = []
    for query in distinct:
        names = [shape.name for shape, its in zip(shapes, queries, strict=True) if its == query]
        for_some.append({"bool": {"filter": [{"terms": {"_index": names}}, query]}})
    return either(for_some)


def marked(shape: Shape, rule: FillRule) -> Document:
    """A query for all documents that hold the rule's marker. It may find others too."""
    path, exact = rule.field, shape.keyword(rule.field)
    if not _is_searchable(shape, rule):
        return EVERYTHING
    queries = [_match(path, marker) for marker in rule.markers if marker != ""]
    if rule.fills_empty or "" in rule.markers:
        if exact:
            queries.append({"term": {exact[0]: ""}})
        elif shape.fields.get(path, {}).get("type") in (*TEXTS, "wildcard"):
            return EVERYTHING  # an empty text leaves no term to search for
    if rule.fills_empty:
        queries.append({"bool": {"must_not": {"exists": {"field": path}}}})
    query = either(queries or [_match(path, "")])
    for array in reversed(shape.nested_around(path)):
        query = {"nested": {"path": array, "query": query, "ignore_unmapped": True}}
        if rule.fills_empty:  # a document may lack the nested objects altogether
            any_object = {"path": array, "query": EVERYTHING, "ignore_unmapped": True}
            query = either([query, {"bool": {"must_not": {"nested": any_object}}}])
    return query


def _is_searchable(shape: Shape, rule: FillRule) -> bool:
    if not takes_fields(around := shape.around(rule.field)):
        return False
    if (field := shape.fields.get(rule.field)) is None:
        # Then no document has the field, unless the mapping lets fields go unindexed.
        if shape.settings.get(_UNMAPPED_PAST_THE_LIMIT) == "true":
            return False
        return dynamic_mode(around) in ("true", "strict")
    is_text = field["type"] in (*TEXTS, "keyword", "constant_keyword", "wildcard")
    texts = [marker for marker in rule.markers if isinstance(marker, str)]
    return (
        field["type"] in PLAIN_TYPES
        and field.get("index", True)
        and not (rule.fills_empty and "null_value" in field)
        and "search_analyzer" not in field
        and (is_text or not texts)
        and all(fits(text, shape.longest_indexed(field)) for text in texts)
    )


def _match(path: str, value: object) -> Document:
    """Finds the value in a field of any plain type, along with some that only resemble it."""
    options = {"operator": "and", "zero_terms_query": "all", "lenient": True}
    return {"match": {path: {"query": value, **options}}}

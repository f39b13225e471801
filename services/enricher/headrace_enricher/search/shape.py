"""What an index's mapping and settings mean for finding documents and writing them back."""

from collections.abc import Iterator, Sequence
from typing import Any

from headrace.documents.paths import Document
from headrace.errors import Stop

EVERYTHING: Document = {"match_all": {}}
CONTAINERS = ("object", "nested")
# A search may leave these out of `_source`, as Elasticsearch does from 9.2.
HIDDEN_TYPES = ("dense_vector", "sparse_vector", "rank_vectors", "knn_vector", "semantic_text")
NO_SEQUENCE_NUMBERS = (
    "keeps no sequence numbers, so a write could overwrite a newer one:"
    " reindex it with index.disable_sequence_numbers set to false"
)
UNLIMITED = 2**31 - 1
LONGEST_TERM = 32766  # bytes


def either(queries: Sequence[Document]) -> Document:
    return queries[0] if len(queries) == 1 else {"bool": {"should": list(queries)}}


def takes_fields(around: Sequence[Document]) -> bool:
    return all(n.get("enabled", True) and n.get("type", "object") in CONTAINERS for n in around)


def dynamic_mode(around: Sequence[Document]) -> str:
    return next((str(n["dynamic"]).lower() for n in reversed(around) if "dynamic" in n), "true")


def _flatten(node: Document, prefix: str = "") -> Iterator[tuple[str, Document]]:
    for name, field in node.get("properties", {}).items():
        yield prefix + name, {"type": "object", **field}
        yield from _flatten(field, f"{prefix}{name}.")


class Shape:
    """One index, as `GET /<index>?flat_settings` describes it."""

    def __init__(self, name: str, description: Document) -> None:
        self.name = name
        self.mapping: Document = description.get("mappings", {})
        self.settings: dict[str, Any] = description.get("settings", {})
        self.aliases: Document = description.get("aliases", {})
        self.fields = dict(_flatten(self.mapping))
        if "index.uuid" not in self.settings:
            raise Stop(f"the cluster hides the uuid of {name}: serverless ones are not supported")
        self.uuid: str = self.settings["index.uuid"]
        self._hidden = [path for path, each in self.fields.items() if each["type"] in HIDDEN_TYPES]

    @property
    def has_pipeline(self) -> bool:
        pipelines = {self.settings.get(f"index.{kind}_pipeline") for kind in ("default", "final")}
        return not pipelines <= {None, "_none"}

    @property
    def has_vectors(self) -> bool:
        return bool(self._hidden)

    @property
    def may_rewrite(self) -> bool:
        """Whether indexing the `_source` that we read does just what an update would."""
        mode = self.mapping.get("_source", {}).get("mode", "stored")
        return (
            not self.has_pipeline
            and not self._hidden
            and self.settings.get("index.mapping.source.mode", mode).lower() == "stored"
            and self.settings.get("index.mode", "standard") == "standard"
        )

    @property
    def is_read_only(self) -> bool:
        blocks = (self.settings.get(f"index.blocks.{kind}") for kind in ("write", "read_only"))
        return "true" in blocks

    @property
    def largest_page(self) -> int:
        return int(self.settings.get("index.max_result_window", 10_000))

    def covers(self, path: str) -> bool:
        """Whether it is a field, or lies inside one that takes no new ones, such as a point."""
        return path in self.fields or not takes_fields(self.around(path))

    @property
    def most_terms(self) -> int:
        return int(self.settings.get("index.max_terms_count", 65_536))

    def refuses_field(self, path: str) -> bool:
        """Whether a strict mapping turns down each document that has this field."""
        return not self.covers(path) and dynamic_mode(self.around(path)) == "strict"

    def around(self, path: str) -> list[Document]:
        """The mapping and the fields that enclose a path, outermost first."""
        fields = [each for outer, each in self.fields.items() if path.startswith(f"{outer}.")]
        return [self.mapping, *fields]

    def is_routed(self, alias: str) -> bool:
        required = self.mapping.get("_routing", {}).get("required")
        return bool(required or "index_routing" in self.aliases.get(alias, {}))

    def require_safe_writes(self, written_paths: Sequence[str]) -> None:
        """Any write builds on `_source`, and silently loses what that lacks."""
        if self.settings.get("index.disable_sequence_numbers") == "true":
            raise Stop(f"{self.name} {NO_SEQUENCE_NUMBERS}")
        source = self.mapping.get("_source", {})
        if source.get("excludes") or source.get("includes") or source.get("enabled") is False:
            raise Stop(
                f"the mapping of {self.name} excludes fields from _source, and a write would lose"
                " them: reindex into an index that keeps its whole _source"
            )
        for path in written_paths:
            for array in self.nested_around(path):
                if any(hidden.startswith(f"{array}.") for hidden in self._hidden):
                    raise Stop(
                        f"{path} shares the nested field {array} of {self.name} with a vector,"
                        " which a write could lose: keep the two apart"
                    )

    def any_of(self, path: str, values: Sequence[str]) -> Document:
        """A query for all documents with one of these values in a field that `has_keyword`."""
        field, longest = self.keyword(path) or (path, 0)
        short = [value for value in values if fits(value, longest)]
        too_long = [{"match_phrase": {path: value}} for value in set(values) - set(short)]
        # No keyword is longer, and Elasticsearch refuses a query for one.
        terms = [value for value in short if len(value.encode()) <= LONGEST_TERM]
        most = self.most_terms
        lists = [terms[start : start + most] for start in range(0, len(terms) or 1, most)]
        return either([*({"terms": {field: each}} for each in lists), *too_long])

    def has_keyword(self, path: str) -> bool:
        return self.keyword(path) is not None

    def keyword(self, path: str) -> tuple[str, int] | None:
        """The field or subfield that indexes values as they are, and up to what length."""
        field = self.fields.get(path, {})
        subfields = {f"{path}.{name}": each for name, each in field.get("fields", {}).items()}
        for name, each in {path: field, **subfields}.items():
            if each.get("type") == "keyword" and each.get("index", True):
                return name, self.longest_indexed(each)
        return None

    def longest_indexed(self, field: Document) -> int:
        default = self.settings.get("index.mapping.ignore_above", UNLIMITED)
        return int(field.get("ignore_above", default))

    def nested_around(self, path: str) -> list[str]:
        return [
            outer
            for outer, field in self.fields.items()
            if field["type"] == "nested" and path.startswith(f"{outer}.")
        ]


def fits(text: str, ignore_above: int) -> bool:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2 <= ignore_above

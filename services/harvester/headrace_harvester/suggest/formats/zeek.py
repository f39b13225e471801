"""Zeek's logs: fields between tabs, below lines that start with # and give names and types."""

from collections.abc import Sequence

from headrace.csv.names import can_name_a_column
from headrace.suggest import Guess, unique_name
from headrace_harvester.suggest.formats.kind import RESERVED, Kind

HEADER_LINES = 8
_COMMENT = "comment_line"
_TYPES: dict[str, object] = {
    **dict.fromkeys(("count", "int", "port"), "int"),
    **dict.fromkeys(("double", "interval"), "float"),
    "bool": "bool",
    "time": {"type": "timestamp", "format": "s"},
}


def log(lines: Sequence[str]) -> Kind | None:
    """As CSV, the lines with # would be rejects, since they have another number of fields."""
    header = {first: rest for first, *rest in (e.split("\t") for e in lines[:HEADER_LINES])}
    fields, types = header.get("#fields", []), header.get("#types", [])
    if not fields or len(fields) != len(types) or not "".join(fields).isascii():
        return None
    names: dict[str, str] = {}  # each with its type
    for field, type_ in zip(fields, types, strict=True):
        name = unique_name(field, {*RESERVED, _COMMENT, *names}, "field")
        if field == "ts" and type_ == "time" and "timestamp" not in names:
            name = "timestamp"
        elif not (name.isidentifier() and can_name_a_column(name)):
            name = unique_name(f"field {name}", names)
        names[name] = type_
    row = r"\t".join(rf"(?:-|(?<{name}>[^\t]*))" for name in names)
    evidence = "A - is no value. If Zeek gets other fields, run suggest again."
    guesses = [
        Guess("format", "regex", "It is a log of Zeek, whose header gives these fields and types."),
        Guess("pattern", [f"^(?!#){row}$", f"^(?<{_COMMENT}>#.*)"], evidence),
        Guess("skip", {_COMMENT: {"$regex": "^#"}}, "The header and the last line are no rows."),
    ]
    columns = {name: _TYPES[type_] for name, type_ in names.items() if type_ in _TYPES}
    return Kind("zeek", guesses, columns, has_local_time=False)

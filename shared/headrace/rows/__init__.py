"""Column definitions, and the way from raw values to typed rows.

Rows are kept by column, so that a whole column can be checked and spelt in a few library calls.
A cell is the text that a database reads as its value, or None for NULL. An array of numbers stays
a list, and a whole epoch a count of microseconds, since PostgreSQL takes those best in binary.
"""

from headrace.rows.cells import CONVERSION_REASONS, Cell, Cells, Choose, Rows, convert
from headrace.rows.columns import Column, Kind
from headrace.rows.digits import needs_digits
from headrace.rows.display import typed_records
from headrace.rows.jsontext import parse_json, parse_objects
from headrace.rows.notation import NULLS, Notation
from headrace.rows.timestamps import Clock

__all__ = [
    "CONVERSION_REASONS",
    "NULLS",
    "Cell",
    "Cells",
    "Choose",
    "Clock",
    "Column",
    "Kind",
    "Notation",
    "Rows",
    "convert",
    "needs_digits",
    "parse_json",
    "parse_objects",
    "typed_records",
]

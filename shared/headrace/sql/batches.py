"""Rows in the form that a server reads fastest. Each server's forms are in its folder.

A batch is cheap to send between processes, and no form imports the driver, which a parsing
worker has no use for.
"""

from collections.abc import Sequence
from typing import Protocol, Self

from headrace.rows import Cells, Column
from headrace.sql.spelling import Texts


class Batch(Protocol):
    @property
    def count(self) -> int: ...

    @classmethod
    def of(cls, columns: Sequence[Column], cells: Cells) -> Self: ...

    @classmethod
    def join(cls, columns: Sequence[Column], parts: Sequence[Self]) -> Self: ...

    def cells(self) -> Texts: ...


Form = type[Batch]


def join(form: Form, columns: Sequence[Column], parts: Sequence[Batch]) -> Batch:
    """Rows are best encoded a few at a time, while they are in the processor's cache."""
    return form.join(columns, parts)

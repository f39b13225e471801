"""The format `lines`: a record is one text."""

from collections.abc import Sequence

from headrace.documents.records import Table
from headrace.rows import Column
from headrace.rows.mapping import Options
from headrace_harvester.parse.formats.base import Context, Fields, Format, merged, only


class Lines(Format):
    vocabulary = only(["message"])

    def __init__(self, columns: Sequence[Column], options: Options) -> None:
        super().__init__(merged([Column("message", "text")], columns), options)

    def parse(self, texts: Sequence[str], context: Context) -> Fields:
        return Fields(Table({"message": texts}, positions=range(len(texts)), are_texts=True))

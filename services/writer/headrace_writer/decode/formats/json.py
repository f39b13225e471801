"""JSON, as firmware writes it."""

from collections.abc import Sequence
from typing import Any

from headrace.rows import parse_json
from headrace.rows.jsontext import json_text
from headrace_writer.decode.format import Format
from headrace_writer.messages import Message


class Json(Format):
    def __init__(self, *, exact: bool = False) -> None:
        """`exact` is slower, and keeps each number as it was sent."""
        self.exact = exact

    def read(self, message: Message) -> Any:
        return parse_json(message.payload, exact=self.exact)

    def alone(self, message: Message, parts: Sequence[int]) -> list[bytes]:
        elements = parse_json(message.payload, exact=True)
        return [json_text(elements[at]).encode() for at in parts]

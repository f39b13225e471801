"""The `CSV_` settings, which the writer and the harvester share."""

import json
from typing import Annotated

from pydantic import AfterValidator, PlainValidator

from headrace.csv.headers import CsvOptions
from headrace.csv.punctuation import USUAL_DELIMITERS, Punctuation
from headrace.errors import SetAside
from headrace.settings import Settings, WrongSetting, setting
from headrace.settings.fields import Array


def _delimiter(text: str) -> str:
    delimiter = "\t" if text.lower() in ("tab", "\\t") else text
    if len(delimiter) != 1 or delimiter in '"\r\n ':
        raise ValueError("must be tab, or one character other than a quote or a space")
    return delimiter


def _quote(text: str) -> str:
    if text.lower() == "none":
        return ""
    if len(text) != 1 or text.isalnum() or text.isspace() or text in USUAL_DELIMITERS:
        raise ValueError("must be none, or one character such as ' or \\")
    return text


def _names(array: Array) -> list[str]:
    """An empty name keeps its place, so that those after it still fit their fields."""
    names = json.loads(array)
    if not all(isinstance(each, str) for each in names):
        raise ValueError("must be a list of texts")
    return list(names)


def _header(text: str) -> str:
    if isinstance(text, Array):
        text = ",".join('"' + name.replace('"', '""') + '"' for name in _names(text))
    try:
        names = Punctuation(",").cells(text.strip())
    except SetAside:
        names = []
    if not any(names) or (len(names) == 1 and set(names[0]) & set(USUAL_DELIMITERS)):
        raise ValueError("must be names between commas, whatever the files' delimiter is")
    return text.strip()


class CsvSettings(Settings):
    csv_delimiter: Annotated[str, AfterValidator(_delimiter)] | None = setting(
        None, "For csv: the character between fields, or tab; if unset, the header shows it"
    )
    csv_quote: Annotated[str, AfterValidator(_quote)] | None = setting(
        None, 'For csv: the character around a field, or none; if unset, " unless it looks stray'
    )
    csv_escape: Annotated[str, AfterValidator(_quote)] | None = setting(
        None, "For csv: the character that makes the next one plain text, such as a backslash"
    )
    # It is always text once it is read, but a route may give it as an array.
    csv_header: Annotated[str | list[str], PlainValidator(_header)] | None = setting(
        None, "For csv: the names of the fields, between commas, for data that has no header"
    )

    @property
    def csv(self) -> CsvOptions:
        escape, header = self.csv_escape or "", str(self.csv_header or "")
        return CsvOptions(self.csv_delimiter, self.csv_quote, escape, header)

    def check_csv(self, chosen_format: str) -> None:
        """Raises `WrongSetting`."""
        if self.csv_delimiter and self.csv_delimiter in (self.csv_quote, self.csv_escape):
            raise WrongSetting("csv_delimiter", "must differ from CSV_QUOTE and CSV_ESCAPE")
        for name in ("csv_quote", "csv_escape", "csv_header"):
            if getattr(self, name) is not None and chosen_format != "csv":
                raise WrongSetting("format", f"must be csv, or {name.upper()} would be ignored")

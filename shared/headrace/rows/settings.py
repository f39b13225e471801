"""The settings of a mapping that the writer and the harvester share."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from headrace.documents.conditions import parse_condition
from headrace.documents.syntax import Vocabulary
from headrace.rows.mapping import Options
from headrace.rows.notation import NULLS, Notation
from headrace.rows.selection import MATCHED_SKIP, NOT_SELECTED, Filter
from headrace.settings import FromJson, Settings, WrongSetting, items_of, setting


def _condition(definition: object) -> dict[str, Any]:
    if not isinstance(definition, dict):
        raise ValueError('must be a JSON object such as {"type": "order"}')
    return definition


def _words(text: str) -> tuple[str, ...]:
    """As JSON, a word may hold a comma, a stand-in may be a number, and the list may be empty."""
    if not text.lstrip().startswith("["):
        return tuple(items_of(text))
    try:
        words = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}") from None
    if not all(type(each) in (str, int, float) for each in words):
        raise ValueError("must be words between commas, or a JSON list of texts and numbers")
    return tuple(map(str, words))


ConditionSetting = Annotated[dict[str, Any], PlainValidator(_condition), FromJson]


class RowSettings(Settings):
    """A daemon adds its own `COLUMNS`, and compiles the mapping when its settings are checked."""

    select: ConditionSetting | None = setting(
        None, "A condition, as JSON: records that do not meet it are skipped"
    )
    skip: ConditionSetting | None = setting(
        None, "A condition, as JSON: records that meet it are skipped"
    )
    nulls: Annotated[tuple[str, ...], PlainValidator(_words)] = setting(
        ", ".join(NULLS), "Words that mean no value in a number, a boolean, a date or a time"
    )
    decimal: Annotated[Literal[".", ","], BeforeValidator(str.strip)] | None = setting(
        None, "The decimal mark, . or , for text such as 2.500 that has two readings"
    )

    def mapping_options(self, vocabulary: Vocabulary, filters: Sequence[Filter] = ()) -> Options:
        """Raises `WrongSetting`. `filters` are the daemon's own, which come first."""
        given = [("select", self.select, NOT_SELECTED), ("skip", self.skip, MATCHED_SKIP)]
        filters = list(filters)
        for name, definition, reason in given:
            if definition:  # {} lets a route undo the variable
                try:
                    condition = parse_condition(definition, vocabulary)
                except ValueError as error:
                    raise WrongSetting(name, str(error)) from None
                filters.append(Filter(reason, condition, keeps=name == "select"))
        return Options(filters, Notation(self.nulls, self.decimal))

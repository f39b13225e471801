"""The settings of a mapping that the writer and the harvester share."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from headrace.documents.conditions import parse_condition
from headrace.documents.syntax import Vocabulary
from headrace.rows.columns import Column
from headrace.rows.mapping import MATCHED_SKIP, NOT_SELECTED, Filter, Mapping
from headrace.rows.notation import NULLS, Notation
from headrace.settings import FromJson, Settings, WrongSetting, setting


def _condition(definition: object) -> dict[str, Any]:
    if not isinstance(definition, dict):
        raise ValueError('must be a JSON object such as {"type": "order"}')
    return definition


def _words(text: str) -> tuple[str, ...]:
    try:
        words = json.loads(text) if text.lstrip().startswith("[") else text.split(",")
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON: {error}") from None
    if not all(type(each) in (str, int) for each in words):
        raise ValueError("must be words between commas, or a JSON list of texts")
    return tuple(filter(None, (str(each).strip() for each in words)))


ConditionSetting = Annotated[dict[str, Any], PlainValidator(_condition), FromJson]


class RowSettings(Settings):
    """A daemon adds its own `COLUMNS`, and calls `compile` when its settings are checked."""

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
        None, "The decimal mark, . or , for numbers in text that have two readings"
    )

    def compile(
        self, columns: Sequence[Column], vocabulary: Vocabulary, filters: Sequence[Filter] = ()
    ) -> Mapping:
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
        try:
            return Mapping(columns, vocabulary, filters, Notation(self.nulls, self.decimal))
        except ValueError as error:
            raise WrongSetting("columns", str(error)) from None

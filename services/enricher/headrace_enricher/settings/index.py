"""The form of MAPPING."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from headrace.errors import quote
from headrace_enricher.settings.values import STAMP


def _mappings(given: dict[str, Any]) -> dict[str, Any]:
    """The cluster judges the rest. This is what we need in order to add our own part."""
    templates = given.get("dynamic_templates", [])
    listed = templates if isinstance(templates, list) else [None]
    rules = [each.values() if isinstance(each, dict) else [None] for each in listed]
    if not all(isinstance(r, dict) for rs in rules for r in rs):
        raise ValueError("dynamic_templates must be a list of objects, each with one named rule")
    if not isinstance(given.get("_meta", {}), dict):
        raise ValueError("_meta must be an object")
    waiting = [given]
    while waiting:
        fields = waiting.pop().get("properties", {})
        if not isinstance(fields, dict) or not all(isinstance(f, dict) for f in fields.values()):
            raise ValueError('properties must give each field an object, such as {"type": "text"}')
        waiting += fields.values()
    if any(name.partition(".")[0] == STAMP for name in given.get("properties", {})):
        raise ValueError(f"the field {STAMP} is reserved, and sync maps it itself")
    return given


class IndexDefinition(BaseModel):
    """The body of the request that creates an index."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    settings: dict[str, Any] = {}
    mappings: Annotated[dict[str, Any], AfterValidator(_mappings)] = {}

    @model_validator(mode="before")
    @classmethod
    def _has_two_parts(cls, given: object) -> object:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"{quote(name)} must lie inside `settings` or `mappings`")
        return given

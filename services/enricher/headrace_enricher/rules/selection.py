"""Which documents SELECT and SKIP leave out.

CouchDB's own filters are no use here. They would hide the parents, and each document that has
stopped matching, and they order texts and compare types by other rules.
"""

from collections.abc import Sequence
from typing import NamedTuple

from headrace.documents.conditions import parse_condition
from headrace.documents.paths import Document
from headrace.documents.records import Documents
from headrace.errors import SetAside
from headrace_enricher.settings import VOCABULARY, EnricherSettings


class Skipped(NamedTuple):
    """A document that does not belong in the index."""

    reason: str  # under which it is counted
    setting: str  # that decided


NO_KEY = Skipped("no_key", "KEY_FIELD")
NOT_SELECTED = Skipped("not_selected", "SELECT")
MATCHED_SKIP = Skipped("matched_skip", "SKIP")


class Selection:
    def __init__(self, settings: EnricherSettings) -> None:
        given = {NOT_SELECTED: settings.select, MATCHED_SKIP: settings.skip}
        self._conditions = {
            skipped: parse_condition(definition, VOCABULARY)
            for skipped, definition in given.items()
            if definition and settings.is_general
        }

    def left_out(self, documents: Sequence[Document]) -> dict[str, Skipped | SetAside]:
        """By CouchDB id. One in doubt is a reject, unless the other setting is sure to skip it."""
        records = Documents(documents, positions=range(len(documents)), has_types=True)
        verdicts: dict[str, Skipped | SetAside] = {}
        faults: dict[str, Skipped | SetAside] = {}
        for skipped, condition in self._conditions.items():
            met, doubts = condition.verdicts(records, lambda numbers: (numbers, {}))
            unwanted = skipped is MATCHED_SKIP
            for at, answer in enumerate(met):
                if answer == unwanted and at not in doubts:
                    verdicts.setdefault(documents[at]["_id"], skipped)
            for at, why in doubts.items():
                fault = SetAside(why.reason, f"{skipped.setting}: {why}")
                faults.setdefault(documents[at]["_id"], fault)
        return faults | verdicts

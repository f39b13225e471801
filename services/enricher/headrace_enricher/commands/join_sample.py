"""What a sample shows of JOINS. A left join that finds nothing stops no run, so `check` warns."""

from collections.abc import Iterable

from headrace.cli.checks import Report
from headrace.documents.paths import is_blank
from headrace.errors import quote
from headrace_enricher.rules.fields import value_of
from headrace_enricher.settings import EnricherSettings
from headrace_enricher.sync.plans import Plan


class JoinSample:
    def __init__(self, settings: EnricherSettings) -> None:
        self._joins = settings.joins
        self._sought: dict[str, str] = {}  # a parent's id for each join
        self._found: dict[str, str] = {}
        self._empty = set(settings.joined_fields)

    @property
    def is_complete(self) -> bool:
        return not self._empty

    def add(self, plans: Iterable[Plan]) -> None:
        for plan in plans:
            for name, _, parent_ids, missing in plan.joins:
                if parent_ids:
                    self._sought.setdefault(name, parent_ids[0])
                if found := set(parent_ids) - set(missing):
                    self._found.setdefault(name, min(found))
            self._empty -= {f for f in self._empty if _has_value(value_of(plan.source or {}, f))}

    def report(self, report: Report) -> None:
        for name, join in self._joins.items():
            say = report.warn
            if name not in self._sought:
                finding = f"no document that was read has a key in {join.key}: check its key"
            elif name not in self._found:
                sought = f"no parent that was sought, such as {quote(self._sought[name])}"
                finding = f"{sought}, exists: check its template"
            elif empty := ", ".join(filter(self._empty.__contains__, join.fields)):
                finding = f"no parent that was read has a value for {empty}: check its fields"
            else:
                say, finding = report.ok, f"finds parents such as {quote(self._found[name])}"
            say(f"join {name}", finding)


def _has_value(value: object) -> bool:
    return not all(map(is_blank, value if isinstance(value, list) else [value]))

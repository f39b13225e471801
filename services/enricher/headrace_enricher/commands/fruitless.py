"""What `check` says if it has read documents, and none of them would be indexed.

That proves a mistake only if it has read them all, or has seen many rejected. Otherwise the route
may be that of a rare type, and the values that were seen help a person to tell.
"""

from collections.abc import Iterator, Sequence

from headrace.cli.checks import Report
from headrace.documents.conditions import parse_condition
from headrace.documents.paths import Document, Path
from headrace.errors import SetAside
from headrace.suggest import shown
from headrace_enricher.settings import VOCABULARY, EnricherSettings
from headrace_enricher.sync.plans import Plan

MANY_REJECTS = 100
FEW_VALUES = 10
KEY_SETTINGS = "check ENRICHER_KEY_FIELD and ENRICHER_KEY_PATTERN"

_NO_RULES = (
    "the default rules take only a company register's branches, so choose your documents with"
    " ENRICHER_SELECT, where {} takes all"
)


class Fruitless:
    def __init__(self, settings: EnricherSettings) -> None:
        self._settings = settings
        self._read = self._rejects = 0
        self._fault = ""
        paths = parse_condition(settings.select or {}, VOCABULARY).paths
        # What stands at each path of SELECT, for as long as that is a few values.
        self._seen: dict[Path, set[str]] = {path: set() for path in paths}

    def add(self, documents: Sequence[Document], plans: Sequence[Plan]) -> None:
        faults = [plan.reading for plan in plans if isinstance(plan.reading, SetAside)]
        self._read += len(documents)
        self._rejects += len(faults)
        self._fault = self._fault or str(next(iter(faults), ""))
        for path, seen in list(self._seen.items()):
            values = [each for each in map(path.get, documents) if each is not None]
            is_plain = not any(isinstance(each, list | dict) for each in values)
            if is_plain:
                seen.update(shown(str(path), each) for each in set(values))
            if not is_plain or len(seen) > FEW_VALUES:
                del self._seen[path]

    def report(self, report: Report, *, is_whole: bool) -> None:
        if not self._read:
            return
        settings = self._settings
        nothing = f"no document in {settings.couch_db}"
        if not is_whole:
            nothing = f"time ran out after {self._read:,} documents, of which none"
        if settings.is_general and settings.skip and not (settings.select or self._fault):
            # Such a route takes what other routes leave, and that may well be nothing so far.
            report.warn("keys", f"{nothing} gets past ENRICHER_SKIP, so the index may stay empty")
        elif is_whole or self._rejects >= MANY_REJECTS:
            report.fail("keys", f"{nothing} {self._finding()}")
        else:
            report.warn("keys", f"{nothing} {self._finding()}")

    def _finding(self) -> str:
        settings, fault = self._settings, self._fault
        if not settings.is_general:
            remedy = f"{KEY_SETTINGS}, and ENRICHER_ID_FIELD if it is set"
            if not fault and settings.model_fields_set.isdisjoint({"key_field", "key_pattern"}):
                remedy = _NO_RULES
            return f"has a key{unusable(fault)}: {remedy}"
        if fault:
            return f"can be indexed: {fault}"
        seen = "; ".join(self._values())
        return f"is selected{seen and f' ({seen})'}: check ENRICHER_SELECT and ENRICHER_SKIP"

    def _values(self) -> Iterator[str]:
        for path, seen in self._seen.items():
            values = " or ".join(sorted(seen))
            yield f"{path} is {values}" if values else f"none has a value in {path}"


def unusable(fault: str) -> str:
    return fault and f" and an id that can be used ({fault})"

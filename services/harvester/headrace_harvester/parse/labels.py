"""Which of the sources' `labels` a file has, for the columns that read `@labels.NAME`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from headrace.documents.syntax import LABELS
from headrace.rows.mapping import Mapping as ColumnMapping
from headrace_harvester.hosts.globs import ANY_DEPTH, matches_any
from headrace_harvester.hosts.sources import Labelled
from headrace_harvester.identity.names import log_name, originals


def labels_read_by(mapping: ColumnMapping) -> list[str]:
    """The names that a column or a condition reads."""
    paths = [path for source in mapping.sources for path in source.paths]
    paths += [path for each in mapping.filters for path in each.condition.paths]
    parts = ((path.reserved or "").partition(".") for path in paths)
    return list(dict.fromkeys(name for reserved, _, name in parts if reserved == LABELS))


@dataclass(frozen=True)
class Labels:
    sources: Sequence[Labelled] = ()

    @property
    def names(self) -> list[str]:
        return sorted({name for source in self.sources for name in source.labels})

    def of(self, host: str, path: str) -> Mapping[str, str]:
        """A file that no glob leads to has the labels on which the host's sources agree."""
        sources = [each for each in self.sources if each.host == host]
        if not any(each.labels for each in sources):
            return {}
        if matching := _leading_to(path, sources):
            return {name: text for each in reversed(matching) for name, text in each.labels.items()}
        return dict(set.intersection(*(set(each.labels.items()) for each in sources)))

    def of_sample(self, path: str) -> Mapping[str, str]:
        """For a local file, which stands for one of the first source that could have it."""
        sources = _leading_to(path, self.sources) or [each for each in self.sources if each.labels]
        return sources[0].labels if sources else {}


def _leading_to(path: str, sources: Sequence[Labelled]) -> list[Labelled]:
    """A rotated copy may be outside its log's glob, and in another folder."""
    logs = (*originals(path), log_name(path))
    if found := [each for each in sources if matches_any([each.glob], path)]:
        return found
    if found := [e for e in sources if any(matches_any([e.glob], log) for log in logs)]:
        return found
    named = [
        each
        for each in sources
        if any(matches_any([(ANY_DEPTH, *each.glob[-1:])], log) for log in (path, *logs))
    ]
    below = [each for each in named if matches_any([(*each.glob[:-1], ANY_DEPTH, "*")], path)]
    return below or named

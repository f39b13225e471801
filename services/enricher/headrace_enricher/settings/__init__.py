"""The enricher's settings."""

from headrace_enricher.settings.endpoints import CouchEndpoint, SearchEndpoint
from headrace_enricher.settings.model import EnricherSettings, SourceSettings
from headrace_enricher.settings.values import STAMP, VOCABULARY, JoinSetting, path_of, source_of

__all__ = [
    "STAMP",
    "VOCABULARY",
    "CouchEndpoint",
    "EnricherSettings",
    "JoinSetting",
    "SearchEndpoint",
    "SourceSettings",
    "path_of",
    "source_of",
]

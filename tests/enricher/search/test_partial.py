import json

from hypothesis import given

from headrace_enricher.search.partial import changes
from tests.enricher.site import any_document


@given(any_document, any_document)
def test_a_partial_update_turns_the_old_document_into_the_new(old, new):
    def updated(document, partial):
        merged = dict(document)
        for name, value in partial.items():
            both = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = updated(merged[name], value) if both else value
        return {name: value for name, value in merged.items() if value is not None}

    result = updated(old, changes(old, new))
    assert json.dumps(result, sort_keys=True) == json.dumps(new, sort_keys=True)

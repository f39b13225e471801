import json

from hypothesis import given

from headrace_enricher.flow.wire import dumps, loads
from tests.enricher.site import any_document


@given(any_document)
def test_json_keeps_every_value(document):
    assert json.dumps(loads(dumps(document))) == json.dumps(document)
    assert json.dumps(loads(json.dumps(document, indent=1).encode())) == json.dumps(document)

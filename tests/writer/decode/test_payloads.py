import gzip

import pytest

from tests.writer.decode.formats.texts import decoded


@pytest.mark.parametrize("format_", ["json", "influx", "senml", "csv", "cbor", "msgpack"])
def test_a_gzip_payload_that_nobody_unpacks_names_the_setting(format_):
    payload = gzip.compress(b'{"a": 1}', mtime=0)
    [(_, detail, kept)] = decoded(payload, format=format_, columns="readings").rejects
    assert detail.endswith(". It starts as gzip does: set COMPRESSION=gzip")
    assert kept == payload

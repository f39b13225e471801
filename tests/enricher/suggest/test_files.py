import json

import pytest

from headrace.errors import Stop
from headrace_enricher.suggest import files
from headrace_enricher.suggest.files import Files
from tests.enricher.suggest.helpers import comments, file_of, many, printed, routes

DOCUMENTS = [*many(300, "a:", text="x" * 50), {"_id": "_design/x"}]
ROWS = [{"id": each["_id"], "value": {}, "doc": each} for each in DOCUMENTS]
GONE = [{"key": "b", "error": "not_found"}, {"id": "c", "value": {"deleted": True}, "doc": None}]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, DOCUMENTS)),
        "\n".join(map(json.dumps, ROWS)),
        "\ufeff" + json.dumps(DOCUMENTS, indent=2),
        f"{json.dumps(DOCUMENTS[:9])}\n{json.dumps(DOCUMENTS[9:])}\n",
        json.dumps({"total_rows": 301, "offset": 0, "rows": ROWS + GONE}),
        json.dumps({"docs": DOCUMENTS, "bookmark": "x", "execution_stats": {"a": 1}}),
        json.dumps({"results": ROWS, "last_seq": "1-a", "pending": 0}),
    ],
    ids=["lines", "rows", "array", "couchbackup", "all_docs", "find", "changes"],
)
def test_each_form_gives_the_documents(text, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 100)
    assert Files([file_of(text)]).ids == [each["_id"] for each in DOCUMENTS[:-1]]


def test_a_document_may_begin_like_a_reply():
    assert Files([file_of('{"rows": [1], "_id": "a"}')]).ids == ["a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"_id": "a"}\nnope', ", line 2: the file is not JSON: expecting value"),
        ('[{"_id": "a"},', ", line 1: the file is not JSON: expecting value"),
        ("[1]", ", line 1: the file has a value that is no object, and so no document"),
        (
            '{"rows": [{"id": "a"}]}',
            ", line 1: the file lists ids alone: ask CouchDB with include_docs=true",
        ),
        ('{"a":' * 5000, ", line 1: the file is nested too deeply, or has too long a number"),
        (b"\x1f\x8b", " is not UTF-8 text"),
        (
            '{"error": "unauthorized", "reason": "Log in."}',
            ", line 1: the file holds an error from CouchDB: 'Log in.'",
        ),
    ],
    ids=["text", "cut", "number", "ids", "deep", "gzip", "error"],
)
def test_a_file_of_another_kind_is_refused(content, message):
    with pytest.raises(Stop) as raised:
        Files([file_of(content)])
    assert str(raised.value) == f"dump.json{message}"


def test_a_rare_type_outlasts_the_limit_of_memory(monkeypatch):
    monkeypatch.setattr(files, "MOST_HELD", 50_000)
    documents = many(5, "customer:", name="x") + many(
        3000, "order:", customer_id=lambda n: n % 5 + 1
    )

    said = comments(printed(documents + many(2, "shop:", label="y")))

    assert "of the 3,007 documents in dump.json." in said
    assert "5 of 5 keys in customer_id (100%)" in said
    assert "The sample gives 2 documents to index" in said


def test_large_documents_keep_their_shape():
    documents = many(40, "scan:", image="x" * 300_000, size=lambda n: n if n < 40 else "big")
    assert list(routes(documents)["scan"]["mapping"]["mappings"]["properties"]) == ["size"]


def test_the_last_line_of_a_continuous_feed_is_no_document():
    feed = '{"seq": "1", "id": "a", "doc": {"_id": "a"}}\n{"last_seq": "1", "pending": 0}'
    assert Files([file_of(feed)]).ids == ["a"]

import pytest

from headrace_enricher.search.verdicts import judge


@pytest.mark.parametrize(
    ("status", "problem", "verdict"),
    [
        (400, "document_parsing_exception: failed to parse", "refused"),
        (400, "index_closed_exception: closed", "again"),
        (400, "illegal_argument_exception: pipeline with id [p] does not exist", "again"),
        (403, "cluster_block_exception: blocked", "again"),
        (503, "unavailable_shards_exception: primary shard is not active", "again"),
        (429, "cluster_block_exception: disk usage exceeded flood-stage watermark", "busy"),
        (429, "[coordinating_operation_bytes=90, max_coordinating_bytes=100]", "busy"),
        (429, "[coordinating_operation_bytes=101, max_coordinating_bytes=100]", "too_large"),
        (429, "an operation of size [101] bytes, which exceeds the limit of [100]", "too_large"),
        (413, "", "too_large"),
        (500, "fail_processor_exception: no price", "refused"),
        (500, "i_o_exception: No space left on device", "unknown"),
    ],
)
def test_only_the_documents_own_fault_rejects_it(status, problem, verdict):
    assert judge(status, problem, alone=20) == verdict


@pytest.mark.parametrize(
    ("problem", "verdict"),
    [
        ("circuit_breaking_exception: [parent] Data too large", "heavy"),
        (
            "[all_bytes=7000000, primary_operation_bytes=28000000, max_primary_bytes=33554432]",
            "too_large",
        ),
        (
            "[all_bytes=20000000, primary_operation_bytes=28000000, max_primary_bytes=40000000]",
            "heavy",
        ),
        ("es_rejected_execution_exception: queue capacity = 1", "busy"),
        ("cluster_block_exception: disk usage exceeded flood-stage watermark", "busy"),
    ],
)
def test_a_large_document_is_rejected_at_once_only_if_an_idle_node_would_refuse_it(
    problem, verdict
):
    assert judge(429, problem, alone=7_000_000) == verdict
    assert judge(429, problem, alone=None) == "busy"

"""What paths find, what they leave, and the spellings that are refused."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.documents.paths import ABSENT, Blocked, Path, escaped
from headrace.documents.rest import remove, without
from headrace.documents.syntax import Vocabulary, parse_path, parse_source

WRITER = Vocabulary(("@topic", "@received", "@payload"))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def path(text):
    return parse_path(text, WRITER)


@pytest.mark.parametrize(
    ("text", "document", "found"),
    [
        ("a.b", {"a": {"b": 1}, "a.b": 2}, 1),
        ("a.b", {"a": {"c": 1}, "a.b": 2}, 2),
        ("a.b", {"a": [1], "a.b": 2}, 2),
        ("a\\.b", {"a": {"b": 1}}, ABSENT),
        ("a.b.c.d", {"a": {"b.c": {"d": 0}}}, 0),
        ("a.b", {"a": {"b": None}}, None),
        *(("a.b", {"a": nothing}, ABSENT) for nothing in (None, False, "", [], {})),
        ("a.0", {"a": [1, 2]}, 1),
        ("a.-1", {"a": [1, 2]}, 2),
        ("a.-3", {"a": [1, 2]}, ABSENT),
        ("a.-1", {"a": {"-1": 5}}, 5),
        ("a.*", {"a": []}, []),
        ("a.*.id", {"a": [{"id": 1}, {}, {"id": 3}]}, [1, None, 3]),
        ("a.*.id", {"a": [{}]}, ABSENT),
        ("a.*.id", {"a": {"x": {"id": 1}, "count": 1}}, [1]),
        ("a.*.b.*", {"a": [{"b": [1, 2]}, {}, {"b": [3]}]}, [1, 2, 3]),
        ("switch:*.w", {"switch:0": {"w": 1}, "sys": {"w": 9}, "switch:1": {"w": 2}}, [1, 2]),
        ("cpu.*", {"cpu.user": 1, "cpu.idle": 2, "mem": 3}, [1, 2]),
        ("*a*a*a*a*a*b", {"a" * 100_000: 1}, ABSENT),
        ("\\*", {"*": 1, "a": 2}, 1),
        ("@timestamp", {"@timestamp": 1}, 1),
        ("\\@topic", {"@topic": 1}, 1),
        ("$state", {"$state": 1}, 1),
        ("a\\[0]", {"a[0]": 1}, 1),
        ("Power [W]", {"Power [W]": 1}, 1),
        ("C:\\temp", {"C:\\temp": 1}, 1),
    ],
)
def test_a_path_finds(text, document, found):
    assert path(text).find(document) == found


@pytest.mark.parametrize(
    ("text", "document", "detail"),
    [
        (
            "a.v",
            {"a": [{"v": 1}]},
            'a is a list: write "a.0.v" for its first element, or "a.*.v" for all',
        ),
        ("a.*.v", {"a": {"v": 1}}, 'a is one object, not several: write "a.v"'),
        ("a.b.0", {"a": {"b": 45}}, "a.b is 45, which has no 0 inside"),
    ],
)
def test_a_value_in_the_way_is_named(text, document, detail):
    assert path(text).find(document).fault.detail == detail


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("$.a.b", """'$.a.b' is JSONPath: write "a.b", or """),
        ("$['a.b'][*]", """"$['a.b'][*]" is JSONPath: write "a\\\\.b.*", or """),
        ("a[0].v", """'a[0].v' has brackets: write "a.0.v", or """),
        ("a[-1]", """'a[-1]' has brackets: write "a.-1", or "a\\\\[-1]" for a key of that name"""),
        ("[log][level]", """'[log][level]' has brackets: write "log.level", or """),
        (".a.b", """'.a.b' has an empty step: write "a.b", or """),
        ("a.**", "'a.**' has **, and a wildcard stands for one level"),
        ("", "'' has an empty step"),
        ("@recieved", "'@recieved' is no reserved name: write @received; a field of that name"),
        ("@Topic.1", "'@Topic' is no reserved name: write @topic.1; "),
        ("@topic[2]", "'@topic[2]' is no path: write @topic.2 for one level, or @topic.2.. for"),
        ("@topic.1..3", "'@topic.1..3' is no path: "),
        ("@payload.a", """'@payload.a' is no path: paths start at the payload, so write "a"; """),
        ("@path", "'@path' is a reserved name, but here there are @topic, @received, @payload; "),
        ("@hots", "'@hots' looks like @host, which is a reserved name, but here there are "),
        ("{a", "'{a' has a brace that encloses no path"),
        ("{{a}}", "'{{a}}' has a brace that encloses no path"),
        ("{a.*}", "'a.*' finds a list, and a template takes single values"),
        ("x {$.a}", "'$.a' is JSONPath"),
        ("a." * 40 + "a", "'a.a."),
    ],
)
def test_a_spelling_that_would_find_nothing_is_refused(text, start):
    with pytest.raises(ValueError) as refusal:
        parse_source(text, WRITER)
    assert str(refusal.value)[: len(start)] == start


@pytest.mark.parametrize("name", ["No.", "Power[W]", "$", "Temp. [°C]"])
def test_where_fields_do_not_nest_a_name_needs_no_escape(name):
    assert parse_path(name, Vocabulary(is_flat=True)).whole.key == name


def test_escapes_in_a_template():
    assert parse_source('\\{"a": {a}} C:\\\\{ b }', WRITER).form.format(1, 2) == '{"a": 1} C:\\2'


@pytest.mark.parametrize(
    ("text", "document", "left"),
    [
        ("a.b", {"a": {"b": 1}, "c": 2}, {"c": 2}),
        ("a.b", {"a": {"b": 1, "c": 2}, "a.b": 3}, {"a": {"c": 2}, "a.b": 3}),
        ("a.b", {"a": {}, "a.b": 3}, {"a": {}}),
        ("a.0", {"a": [1, 2]}, {"a": [1, 2]}),
        ("a.*.id", {"a": [{"id": 1}, {"id": 2, "n": 3}]}, {"a": [{}, {"n": 3}]}),
        ("a.*.id", {"a": [{"id": 1}, {}]}, {}),
        ("s:*", {"s:0": 1, "s:1": 2, "t": 3}, {"t": 3}),
    ],
)
def test_what_a_path_leaves(text, document, left):
    assert without(document, path(text)) == left


@seeded
@given(st.text(st.sampled_from("a.@*$[]{} 0"), min_size=1, max_size=6))
def test_the_spelling_for_a_key_finds_that_key(key):
    assert parse_path(escaped(key), WRITER) == Path.of(key)


keys = st.sampled_from(["a", "b", "a.b", "b.a", "ab", "0"])
values = st.recursive(
    st.sampled_from([None, 0, 1, False, "", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
steps = st.lists(st.sampled_from(["a", "b", "0", "-1", "*", "a*"]), min_size=1, max_size=3)


@st.composite
def batches(draw):
    """Most documents fit the path, or the quick ways would seldom be tried."""
    chosen = draw(steps)

    def fitting(rest):
        if not rest or draw(st.integers(0, 7)) == 7:
            return draw(values)
        if rest[0] in ("*", "0", "-1") and len(rest) < len(chosen):
            return [fitting(rest[1:]) for _ in range(draw(st.integers(1, 2)))]
        others = draw(st.dictionaries(keys, values, max_size=1))
        return others | {rest[0].replace("*", "b"): fitting(rest[1:])}

    documents = [fitting(chosen) for _ in range(draw(st.integers(1, 3)))]
    return path(".".join(chosen)), documents


@seeded
@given(batches(), st.sampled_from([None, ABSENT]))
def test_a_batch_gives_what_each_document_gives_alone(batch, absent):
    chosen, documents = batch
    alone = list(map(chosen.find, documents))
    found, blocked = chosen.pluck(documents, absent)
    assert blocked == {at: each for at, each in enumerate(alone) if type(each) is Blocked}
    expected = [absent if each is ABSENT or type(each) is Blocked else each for each in alone]
    assert repr(list(found)) == repr(expected)
    for document, value in zip(documents, expected, strict=True):
        if type(document) is dict:
            assert chosen.get(document) == (None if value is ABSENT else value)


@seeded
@given(batches())
def test_a_batch_leaves_what_each_document_leaves_alone(batch):
    chosen, documents = batch
    documents = [each for each in documents if type(each) is dict]
    before, copies = copy.deepcopy(documents), list(map(dict.copy, documents))
    remove(copies, chosen)
    assert copies == [without(each, chosen) for each in documents]
    assert documents == before
    spare = [json.loads(json.dumps(each)) for each in documents]  # so that no two share a part
    remove(spare, chosen, is_shared=False)
    assert spare == copies

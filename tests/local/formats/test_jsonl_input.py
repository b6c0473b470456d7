import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubereduce.columns import to_python
from kubereduce.errors import JobError
from tests.local.formats.harness import blocks, file_of, values

words = st.text('a"\\\n\u2028\x85é', max_size=4)
documents = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats(allow_nan=False) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(documents), st.sampled_from(["\n", "\r\n", "\n \n"]), st.integers(1, 60))
def test_each_line_is_what_json_makes_of_it_wherever_the_cuts_fall(expected, end, split_size):
    text = end.join(json.dumps(each, ensure_ascii=False) for each in expected)
    with file_of(text.encode(), "a.jsonl") as path:
        found = blocks(path, split_size=split_size)
    assert repr([row for block in found for row in block.records()[1]]) == repr(expected)
    assert repr([row for b in found for row in to_python(b.pairs().values)]) == repr(expected)


def test_only_the_lines_that_are_not_json_are_set_aside(tmp_path):
    (tmp_path / "a.ndjson").write_text('"\\ud83d"\n1,2\n[1\n2]\n{"a": 1}\n')
    bad = []
    assert values(tmp_path, set_aside=bad.append) == ["\ud83d", {"a": 1}]
    assert [(record.position, record.text) for record in bad] == [
        (9, "1,2"),
        (13, "[1"),
        (16, "2]"),
    ]


def test_columns_select_and_type_the_fields(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n":"1","t":[1],"z":0}\n{"n":2}\n{"n":2.5}\n[]\n{"t":"x"}')
    bad, columns = [], [{"name": "n", "type": "int"}, {"name": "t"}]
    found = values(tmp_path, columns=columns, set_aside=bad.append)
    assert found == [{"n": 1, "t": [1]}, {"n": 2, "t": None}, {"n": None, "t": "x"}]
    assert [record.text for record in bad] == ['{"n":2.5}', "[]"]


def test_a_batch_keeps_big_integers_and_strings_that_look_like_dates(tmp_path):
    (tmp_path / "a.jsonl").write_text(f'{{"n":{2**70 + 1}}}\n{{"d":"2024-01-02"}}\n')
    batch = blocks(tmp_path)[0].batch().to_pydict()
    assert batch == {"n": [Decimal(2**70 + 1), None], "d": [None, "2024-01-02"]}


def test_a_field_of_two_types_cannot_be_a_batch(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n":1}\n{"n":true}\n')
    with pytest.raises(JobError, match=r"bool beside int.*input\.columns"):
        blocks(tmp_path)[0].batch()


FIELDS = ["1", "-0.5", "1e2", "1e999", "NaN", str(2**63), "true", "null", '"7"', '"\\udc00"', "[1]"]
FIELDS += ["-0", "-0.0"]
LINES = [f'{{"a":{field}}}' for field in FIELDS]
LINES += ["{}", "{}{}", '{"b":{}', "}", '{"a":1,"a":2}', '{"b":01}', '{"b":"\\x"}', '{"b":[1,]}']


@pytest.mark.parametrize("kind", ["string", "int", "float", "bool"])
@pytest.mark.parametrize("line", LINES)
def test_arrows_parser_is_used_only_where_it_agrees_with_pythons(tmp_path, kind, line):
    def outcome(text):
        (tmp_path / "a.jsonl").write_text(text)
        bad = []
        found = values(tmp_path, columns=[{"name": "a", "type": kind}], set_aside=bad.append)
        return repr(found), bad

    # A blank line leaves the block to Python.
    assert outcome(f"{{}}\n{line}\n") == outcome(f"{{}}\n{line}\n\n")
